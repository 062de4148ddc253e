//! A target or a source that is away, full, silent or unwilling.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use leaseq::{Page, QueueStore};
use leaseq_io::Client;
use rustix::process::Signal;

use super::{Far, holding, numbers, start};
use crate::rig::{Rig, Running, eventually};

/// Stands before `far`, and gives its URL. `meddle` sees each request that has a put, and may change
/// it. If it says false, the put arrives and its answer is lost.
pub(super) fn relay(
    far: &Far,
    meddle: impl Fn(&mut [u8]) -> bool + Clone + Send + 'static,
) -> String {
    let (listener, addr) = (TcpListener::bind("127.0.0.1:0").unwrap(), far.addr.clone());
    let url = format!("leaseq://{}", listener.local_addr().unwrap());
    let serve = move |mut near: TcpStream| -> io::Result<()> {
        let (mut far, mut buffer) = (TcpStream::connect(addr)?, [0; 4096]);
        let (mut from, mut to) = (far.try_clone()?, near.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        while let length @ 1.. = near.read(&mut buffer)? {
            let request = &mut buffer[..length];
            let put = request.windows(5).position(|word| word == b"Q.PUT");
            if put.is_some_and(|at| !meddle(&mut request[at..])) {
                near.shutdown(Shutdown::Both)?;
                // A server runs no put of a client that has hung up. The copying thread ends the connection, once
                // it has failed to pass the answer on.
                return far.write_all(request);
            }
            far.write_all(request)?;
        }
        far.shutdown(Shutdown::Write)
    };
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(near));
        }
    });
    url
}

#[test]
fn target_that_reads_but_refuses_every_write_kills_no_message() {
    let (rig, far) = (holding(["a", "b"]), Far::serving(""));
    let is_mended = Arc::new(AtomicBool::new(false));
    let may_write = is_mended.clone();
    let url = relay(&far, move |put| {
        if !may_write.load(SeqCst) {
            put[..5].copy_from_slice(b"Q.NOT");
        }
        true
    });
    let mut forward = start(&rig, &url, "--until-empty");
    forward.await_log("failures=4");
    is_mended.store(true, SeqCst);
    assert_eq!(forward.wait(), Some(0));
    assert_eq!(rig.counts(), [0; 4]);
    assert_eq!(far.payloads(), ["a", "b"]);
}

#[test]
fn lost_answer_is_sent_again_and_a_made_key_drops_the_repeat() {
    for (options, copies) in [("", 1), ("--dedupe-prefix edge/", 1), ("--no-new-keys", 2)] {
        let (rig, far) = (holding(["a"]), Far::serving(""));
        let has_lost_one = Arc::new(AtomicBool::new(false));
        let url = relay(&far, move |_| has_lost_one.swap(true, SeqCst));
        assert_eq!(start(&rig, &url, &format!("--until-empty {options}")).wait(), Some(0));
        assert_eq!(rig.counts(), [0; 4]);
        eventually("the copies arrived", || far.payloads() == vec!["a"; copies]);
    }
}

#[test]
fn rides_out_a_target_that_is_down_at_the_start_and_then_killed_again_and_again() {
    let (texts, mut far) = (numbers(3000), Far::serving(""));
    let rig = holding(&texts);
    far.kill();
    let mut forward = start(&rig, &far.url(), "--until-empty --batch 8 --dedupe-prefix edge/");
    forward.await_log("failures=16");
    for round in 1..=3 {
        far.restart("");
        let client = far.client();
        eventually("more arrived", || client.stats("jobs").unwrap().ready >= round * 100);
        far.kill();
    }
    far.restart("");
    assert_eq!(forward.wait(), Some(0));
    assert_eq!(rig.counts(), [0; 4]);
    assert_eq!(far.payloads(), texts);
}

#[test]
fn rides_out_a_restart_of_the_source_and_stops_on_a_signal() {
    let (mut near, far) = (Far::serving(""), Far::serving(""));
    let mut forward = start(&near.rig, &far.url(), "--json --visibility 1s");
    for count in 1..=2 {
        near.rig.run(&format!("put jobs {count}")).text();
        eventually("it was acknowledged", || near.rig.counts() == [0; 4]);
        if count == 1 {
            near.kill();
            near.restart("");
        }
    }
    forward.signal(Signal::TERM);
    assert!(forward.rest().contains(r#""forwarded":2"#));
    assert_eq!(forward.wait(), Some(0));
    assert_eq!(far.payloads(), ["1", "2"]);
}

#[test]
fn full_target_is_waited_for_and_spends_no_attempt() {
    let (texts, far) = (numbers(6), Far::serving(""));
    let rig = holding(&texts);
    far.rig.run("declare jobs --max-messages 4").text();
    // A script must not take the queue for empty.
    for (options, code) in [("", 0), ("--until-empty", 1)] {
        let mut forward = start(&rig, &far.url(), options);
        forward.await_log("failures=8");
        assert_eq!(forward.stop(Signal::INT), Some(code));
    }
    assert_eq!((rig.counts(), &far.payloads()[..]), ([2, 0, 0, 0], &texts[..4]));
}

#[test]
fn silent_target_keeps_the_lease_alive_until_a_second_signal_gives_it_back() {
    let (rig, far) = (Rig::serving(""), Far::serving(""));
    rig.run("declare jobs --max-attempts 1").text();
    let mut forward = start(&rig, &far.url(), "--visibility 3s");
    forward.await_log("forwarding to");
    far.rig.server.as_ref().unwrap().signal(Signal::STOP);
    rig.run("put jobs a").text();
    let source = Client::connect(rig.place.replace("--addr ", "")).unwrap();
    let state = || source.peek("jobs", Page::first(1)).unwrap()[0].state().clone();
    eventually("it was leased", || rig.counts() == [0, 0, 1, 0]);
    let first = state();
    eventually("the lease was extended", || state() != first);

    forward.signal(Signal::TERM);
    forward.await_log("signal again");
    assert_eq!(forward.stop(Signal::TERM), Some(0));
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
}

#[test]
fn messages_of_a_killed_forwarder_are_not_overtaken() {
    let (rig, far) = (Rig::new(), Far::serving(""));
    rig.run("declare jobs").text();
    rig.feed("put jobs", b"a\nb\nc\n").text();
    rig.run("get jobs --visibility 2s").text();
    rig.run(&format!("forward jobs --to {} --until-empty", far.url())).text();
    assert_eq!(far.payloads(), ["a", "b", "c"]);
}

#[test]
fn signal_ends_the_wait_for_a_target_that_never_greets() {
    let (rig, mute) = (holding(["a"]), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command =
        rig.command(&format!("forward jobs --to leaseq://{}", mute.local_addr().unwrap()));
    command.stderr(Stdio::null());
    let forward = Running::start(command);
    let (mut socket, _) = mute.accept().unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.read_exact(&mut [0]).unwrap();
    assert_eq!(forward.stop(Signal::TERM), Some(0));
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
}

#[test]
fn lost_answer_at_a_second_hop_is_not_taken_for_a_loop() {
    let (middle, far) = (Far::serving(""), Far::serving(""));
    let first = holding([leaseq::Message::new("a").dedupe_key("k")]);
    assert_eq!(start(&first, &middle.url(), "--until-empty --dedupe-prefix 1/").wait(), Some(0));
    let has_lost_one = Arc::new(AtomicBool::new(false));
    let url = relay(&far, move |_| has_lost_one.swap(true, SeqCst));
    assert_eq!(start(&middle.rig, &url, "--until-empty --dedupe-prefix 2/").wait(), Some(0));
    assert_eq!((middle.rig.counts(), far.payloads()), ([0; 4], vec!["a".into()]));
}
