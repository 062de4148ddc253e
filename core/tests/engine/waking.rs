//! Calls that wait: what wakes them, and what cancelling them leaves.

use std::pin::pin;
use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use leaseq::{Durability, Engine, ErrorKind, Lease, Message, Queue, QueueSpec, Receive, Result};

use crate::rig::{MODES, Rig, eventually, secs};

/// What a blocked receiver, and then an async one, gets once `wake` has run, in each mode.
fn woken(prepare: impl Fn(&Queue), wake: impl Fn(&Rig, &Engine, &Queue)) -> Vec<Result<Lease>> {
    let ways: [fn(&Queue) -> Result<Lease>; 2] = [Queue::receive, |q| block_on(q.receive_async())];
    let outcome = |(mode, receive): (Durability, fn(&Queue) -> Result<Lease>)| {
        let rig = Rig::with(|options| options.durability(mode));
        let (engine, jobs) = rig.jobs();
        prepare(&jobs);
        let queue = jobs.clone();
        let receiver = thread::spawn(move || receive(&queue));
        thread::sleep(Duration::from_millis(20));
        assert!(!receiver.is_finished());
        wake(&rig, &engine, &jobs);
        eventually(|| receiver.is_finished());
        receiver.join().unwrap()
    };
    MODES.into_iter().flat_map(|mode| ways.map(|way| (mode, way))).map(outcome).collect()
}

fn assert_attempt(outcomes: Vec<Result<Lease>>, attempt: u32) {
    outcomes.into_iter().for_each(|lease| assert_eq!(lease.unwrap().attempt(), attempt));
}

fn put<'a>(jobs: &Queue, message: impl Into<Message<'a>>) {
    jobs.enqueue(message).unwrap();
}

#[test]
fn an_enqueue_wakes_a_receiver() {
    assert_attempt(woken(|_| {}, |_, _, jobs| put(jobs, "x")), 1);
    assert_attempt(woken(|_| {}, |_, _, jobs| put(jobs, Message::new("x").group("g"))), 1);
}

#[test]
fn the_clock_wakes_a_receiver() {
    let advance = |rig: &Rig, _: &Engine, _: &Queue| rig.clock.advance(secs(30));
    assert_attempt(woken(|jobs| put(jobs, Message::new("x").delay(secs(30))), advance), 1);
    let lease = |jobs: &Queue| drop(jobs.enqueue("x").and_then(|_| jobs.receive()).unwrap());
    assert_attempt(woken(lease, advance), 2);
}

#[test]
fn a_resume_wakes_a_receiver() {
    let pause = |jobs: &Queue| jobs.pause().map(|()| put(jobs, "x")).unwrap();
    assert_attempt(woken(pause, |_, _, jobs| jobs.resume().unwrap()), 1);
}

#[test]
fn a_close_or_a_drop_wakes_a_receiver() {
    for outcome in woken(|_| {}, |_, engine, _| engine.close().unwrap()) {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Closed);
    }
    for outcome in woken(|_| {}, |_, engine, _| _ = engine.drop_queue("jobs").unwrap()) {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::NoQueue);
    }
}

#[test]
fn real_time_wakes_a_receiver() {
    let dir = tempfile::tempdir().unwrap();
    let soon = Duration::from_millis(20);
    let jobs =
        Engine::open(&dir).unwrap().declare(QueueSpec::new("jobs").visibility(soon)).unwrap();
    put(&jobs, Message::new("x").delay(soon));
    let receiver = thread::spawn(move || [(); 2].map(|()| jobs.receive().unwrap().attempt()));
    eventually(|| receiver.is_finished());
    assert_eq!(receiver.join().unwrap(), [1, 2]);
}

#[test]
fn a_cancelled_receive_takes_nothing_and_hands_its_wake_up_on() {
    let rig = Rig::new();
    let (_engine, jobs) = rig.jobs();
    let mut cancelled = Box::pin(jobs.receive_async());
    assert!(block_on(poll_once(&mut cancelled)).is_none());
    let queue = jobs.clone();
    let receiver = thread::spawn(move || queue.receive().unwrap().attempt());
    thread::sleep(Duration::from_millis(20));
    put(&jobs, "x");
    drop(cancelled);
    eventually(|| receiver.is_finished());
    assert_eq!(receiver.join().unwrap(), 1);
}

#[test]
fn a_dropped_enqueue_completes_without_its_caller() {
    let rig = Rig::with(|options| options.durability(Durability::Disk).flush_interval(secs(3600)));
    let (_engine, jobs) = rig.jobs();
    put(&jobs, "makes the first segment");
    jobs.purge().unwrap();
    for message in [Message::new("plain"), Message::new("keyed").dedupe_key("k")] {
        block_on(poll_once(pin!(jobs.enqueue_batch_async([message, "second".into()]))));
        (0..2).for_each(|_| eventually(|| jobs.try_receive().unwrap().is_some()));
    }
}

#[test]
fn futures_are_send() {
    fn run<T>(future: impl Future<Output = Result<T>> + Send) -> T {
        block_on(future).unwrap()
    }
    let rig = Rig::with(|options| options.durability(Durability::Disk));
    let engine = run(rig.options.open_async(rig.dir.path()));
    let jobs = run(engine.declare_async(QueueSpec::new("jobs")));
    run(jobs.enqueue_async("a"));
    run(jobs.enqueue_batch_async(["b", "c"]));
    let first = run(jobs.receive_async()).receipt();
    let rest = run(jobs.receive_batch_async(Receive::up_to(2)));
    assert!(run(jobs.extend_async(first, secs(1))) && run(jobs.ack_async(first)));
    assert!(run(jobs.release_async(rest[0].receipt())));
    let mut step = engine.transaction();
    step.ack(&jobs, rest[1].receipt());
    run(step.commit_async());
    assert_eq!((run(jobs.stats_async()).ready, run(jobs.purge_async())), (1, 1));
    run(engine.sync_async());
    run(engine.close_async());
}
