//! Calls on a connection that holds.

use std::thread;
use std::time::Duration;

use leaseq::conformance::Suite;
use leaseq::{ErrorKind, Message, Page, QueueSpec, QueueStore, Receive};
use leaseq_io::Server;

use crate::rig::{PATIENCE, Rig, wait_until};

#[test]
fn client_passes_the_conformance_suite() {
    let rig = Rig::new();
    let report = Suite::new(&rig.client(), &rig.clock).run();
    report.assert_passed();
    assert_eq!(report.skipped().count(), 0);
}

#[test]
fn blocked_receive_holds_up_no_other_call() {
    let rig = Rig::new();
    let (proxy, client) = rig.proxied();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| client.receive("jobs", Receive::up_to(1).wait(PATIENCE)));
        wait_until(|| proxy.seen("Q.GET") == 1);
        client.enqueue("jobs", Message::new("wake")).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap()[0].payload(), "wake");
    });
}

#[test]
fn every_setting_crosses_the_wire_both_ways() {
    let (rig, ms) = (Rig::new(), Duration::from_millis);
    let full = QueueSpec::new("full").description("d").owner("o").max_attempts(3).visibility(ms(4));
    let full = full.dedupe_window(ms(5)).ttl(ms(6)).max_messages(7).max_bytes(u64::MAX);
    let full = full.discard_expired(true).discard_dead_after(ms(8)).discard_oldest_when_full(true);
    let client = rig.client();
    for spec in [full, QueueSpec::new("bare").unlimited_attempts()] {
        client.declare(spec.clone()).unwrap();
        assert_eq!(rig.engine.queue(spec.name()).unwrap().spec(), spec);
        assert_eq!(client.spec(spec.name()).unwrap(), Some(spec));
    }
    assert_eq!(client.drop_queue("jobs").unwrap(), 0);
    assert_eq!(client.queues().unwrap(), ["bare", "full"]);
}

#[test]
fn operator_sees_and_changes_what_the_engine_holds() {
    let rig = Rig::new();
    let client = rig.client();
    let later = Message::new("later").delay(PATIENCE).group("g").header("h", [0, 255]);
    let sent =
        client.enqueue_batch("jobs", &[Message::new("a"), later, Message::new("b")]).unwrap();
    client.receive("jobs", Receive::up_to(1).consumer("me")).unwrap();
    let (remote, local) = (client.peek("jobs", Page::first(9)), rig.jobs.peek(Page::first(9)));
    assert_eq!(format!("{remote:?}"), format!("{local:?}"));
    assert_eq!(remote.unwrap()[1].header("h"), Some(&[0, 255][..]));

    client.pause("jobs").unwrap();
    assert!(rig.jobs.stats().unwrap().is_paused);
    assert_eq!(client.stats("jobs").unwrap(), rig.jobs.stats().unwrap());
    client.resume("jobs").unwrap();
    assert!(!client.discard("jobs", sent[0].id()).unwrap());
    assert!(client.discard("jobs", sent[1].id()).unwrap());
    assert_eq!(rig.jobs.try_receive().unwrap().unwrap().payload(), "b");
    client.sync().unwrap();
}

#[test]
fn page_may_be_longer_than_one_reply() {
    let rig = Rig::new();
    (0..2).for_each(|_| _ = rig.jobs.enqueue_batch(vec![""; 6000]).unwrap());
    for (asked, expected) in [(0, 0), (10_001, 10_001), (usize::MAX, 12_000)] {
        let listed = rig.client().peek("jobs", Page::first(asked)).unwrap();
        assert_eq!(listed.len(), expected);
        assert!(listed.is_sorted_by(|a, b| a.id() < b.id()));
    }
}

#[test]
fn request_past_the_servers_limit_is_refused_and_the_client_goes_on() {
    let rig = Rig::with(Server::options().max_request_bytes(1024));
    let client = rig.client();
    for bytes in [2000, 15 << 20] {
        let error = client.enqueue("jobs", Message::owned(vec![0; bytes])).unwrap_err();
        assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::TooLarge, false));
        client.enqueue("jobs", Message::new("small")).unwrap();
    }
    assert_eq!(rig.jobs.stats().unwrap().ready, 2);
}
