//! The relay for an outside journal.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::delivery::EnvelopeError;
use leaseq::{Bytes, ErrorKind, Relay, RelayFollower, Update};

use crate::rig::{describe, fails};

pub(crate) fn envelope(tenant: &str, session: &str, seq: u64) -> Bytes {
    let ids = format!(r#""tenant_id":"{tenant}","session_id":"{session}","event_id":"e""#);
    let seqs = format!(r#""journal_seq":{seq}, "covered_through":{seq}"#);
    format!(r#"{{"type":"enduring_publication",{ids},{seqs},"body":1.50}}"#).into()
}

fn publish(relay: &Relay, seqs: impl IntoIterator<Item = u64>) {
    seqs.into_iter().for_each(|seq| assert!(relay.publish(envelope("t", "s", seq), seq).unwrap()));
    relay.pump();
}

fn drain(follower: &mut RelayFollower) -> String {
    let updates = std::iter::from_fn(|| follower.try_receive().unwrap());
    let describe = |update| match update {
        Update::Event(event) => event.seq().to_string(),
        other => describe(&other),
    };
    updates.map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
fn checked_bytes_reach_their_own_tenant_and_session_uncopied() {
    let relay = Relay::new(8).unwrap();
    let routes = [("a", "bc"), ("ab", "c"), ("a", "c")];
    let [mut own, others @ ..] =
        routes.map(|(tenant, session)| relay.follow(tenant, session, 0, 4).unwrap());
    let bytes = envelope("a", "bc", 1);
    assert_eq!(relay.publish(bytes.clone(), 0), Err(EnvelopeError::WatermarkAboveCommitted));
    assert_eq!(relay.publish(bytes.clone(), 1), Ok(true));
    assert!(relay.emit_keyed("a", "bc", "key", "x"));
    assert_eq!(relay.pump(), 2);
    let Some(Update::Event(event)) = own.peek().unwrap() else { panic!("no event") };
    assert_eq!(event.payload().as_ptr_range(), bytes.as_ptr_range());
    assert_eq!(drain(&mut own), "1 ~x");
    assert_eq!(others.map(|mut other| drain(&mut other)), ["", ""]);
}

#[test]
fn overflow_or_a_skipped_sequence_resets_and_a_repeat_is_dropped() {
    let relay = Relay::new(8).unwrap();
    let [mut slow, mut fast] = [2, 8].map(|capacity| relay.follow("t", "s", 0, capacity).unwrap());
    publish(&relay, 1..=4);
    assert_eq!((drain(&mut slow), drain(&mut fast)), ("reset(0,3)".into(), "1 2 3 4".into()));
    slow.resume(5);
    publish(&relay, [5, 6]);
    assert_eq!(drain(&mut slow), "6");
    publish(&relay, [6, 8]);
    assert_eq!(drain(&mut fast), "5 6 reset(6,8)");
}

#[test]
fn lost_input_clears_the_queue_and_resets_every_follower() {
    let relay = Relay::new(2).unwrap();
    let [mut one, mut other] =
        ["s", "quiet"].map(|session| relay.follow("t", session, 0, 8).unwrap());
    assert_eq!([(); 2].map(|()| relay.emit("t", "s", "x")), [true, false]);
    let taken = [1, 2].map(|seq| relay.publish(envelope("t", "s", seq), seq).unwrap());
    assert_eq!((taken, relay.pump()), ([true, false], 1));
    assert_eq!([drain(&mut one), drain(&mut other)], ["reset(0,0)"; 2]);

    one.resume(2);
    publish(&relay, [3]);
    assert_eq!(drain(&mut one), "3");
    relay.publish(envelope("t", "s", 4), 4).unwrap();
    relay.lose_input();
    relay.pump();
    assert_eq!([drain(&mut one), drain(&mut other)], ["reset(3,3)", "reset(0,0)"]);
    drop(relay);
    fails(one.wait(), ErrorKind::Closed, "relay");
}

#[test]
fn followers_that_reread_after_each_reset_get_every_event_once() {
    const EVENTS: u64 = 3000;
    let (relay, journal_tip) = (&Relay::new(64).unwrap(), &AtomicU64::new(0));
    let listen = |mut follower: RelayFollower| {
        let mut had = 0;
        while had < EVENTS {
            let update = block_on(follower.receive_timeout_async(Duration::from_secs(60)));
            match update.unwrap().expect("an update") {
                Update::Event(event) => {
                    had += 1;
                    assert_eq!(*event.payload(), envelope("t", "s", had));
                }
                Update::Reset { delivered, .. } => {
                    assert_eq!(delivered, had);
                    had = journal_tip.load(SeqCst);
                    follower.resume(had);
                }
                other => panic!("{other:?}"),
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| relay.run());
        scope.spawn(|| block_on(relay.run_async()));
        let followers =
            [1, 4, 32, 4096].map(|capacity| relay.follow("t", "s", 0, capacity).unwrap());
        let listeners = followers.map(|follower| scope.spawn(move || listen(follower)));
        for seq in 1..=EVENTS {
            journal_tip.store(seq, SeqCst);
            match seq % 100 {
                1 => {}
                50 => relay.lose_input(),
                _ => _ = relay.publish(envelope("t", "s", seq), seq).unwrap(),
            }
            thread::yield_now();
        }
        let outcomes = listeners.map(|listener| listener.join().is_ok());
        relay.close();
        assert_eq!(outcomes, [true; 4]);
    });
    fails(relay.follow("t", "s", 0, 1), ErrorKind::Closed, "relay");
}
