//! Payloads that the caller writes into the log.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::{Durability, Error, ErrorKind, Queue, QueueSpec, Stream, StreamSpec};

use crate::{Rig, SECOND};

#[derive(Debug, PartialEq)]
enum Failure {
    Own,
    Engine(ErrorKind),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Engine(error.kind())
    }
}

fn writing(text: &str) -> impl FnOnce(&mut [u8]) -> Result<(), Failure> {
    move |payload| {
        assert!(payload.iter().all(|&byte| byte == 0), "an earlier record shows");
        payload.copy_from_slice(text.as_bytes());
        Ok(())
    }
}

fn failing(payload: &mut [u8]) -> Result<(), Failure> {
    payload.fill(0xff);
    Err(Failure::Own)
}

fn panicking(payload: &mut [u8]) -> Result<(), Failure> {
    payload.fill(0xff);
    std::panic::resume_unwind(Box::new(()))
}

fn drain(queue: &Queue) -> Vec<String> {
    let leases = std::iter::from_fn(|| queue.try_receive().unwrap());
    leases.map(|lease| String::from_utf8(lease.payload().to_vec()).unwrap()).collect()
}

fn events(stream: &Stream) -> Vec<String> {
    let events = stream.read(0, 100).unwrap().into_iter();
    events.map(|event| String::from_utf8(event.payload().to_vec()).unwrap()).collect()
}

#[test]
fn fill_that_fails_or_panics_stores_nothing_and_takes_no_room() {
    for mode in [Durability::Process, Durability::Disk] {
        let mut rig = Rig::with(|options| options.durability(mode));
        let jobs = rig.engine.declare(QueueSpec::new("jobs").max_messages(3)).unwrap();
        let log = rig.engine.declare_stream(StreamSpec::new("log")).unwrap();
        jobs.enqueue_with(1, writing("a")).unwrap();
        assert_eq!(log.append_with(1, writing("a")).unwrap().seq(), 1);
        assert_eq!(jobs.enqueue_with(5000, failing), Err(Failure::Own));
        assert_eq!(log.append_with(5000, failing), Err(Failure::Own));
        assert!(catch_unwind(AssertUnwindSafe(|| jobs.enqueue_with(99, panicking))).is_err());
        assert!(catch_unwind(AssertUnwindSafe(|| log.append_with(99, panicking))).is_err());
        jobs.enqueue_with(0, writing("")).unwrap();
        block_on(jobs.enqueue_with_async(2, writing("bc"))).unwrap();
        assert_eq!(block_on(log.append_with_async(2, writing("bc"))).unwrap().seq(), 2);
        let stats = jobs.stats().unwrap();
        assert_eq!((stats.ready, stats.bytes, stats.enqueued), (3, 3, 3));

        rig.reopen();
        assert_eq!(rig.engine.open_report().torn_bytes, 0);
        assert_eq!(drain(&rig.jobs), ["a", "", "bc"]);
        assert_eq!(events(&rig.engine.stream("log").unwrap()), ["a", "bc"]);
    }
}

#[test]
fn refusal_comes_before_the_fill() {
    let rig = Rig::with(|options| options.max_payload_bytes(100));
    let jobs = rig.engine.declare(QueueSpec::new("jobs").max_messages(1)).unwrap();
    let log = rig.engine.declare_stream(StreamSpec::new("log")).unwrap();
    for len in [101, usize::MAX] {
        assert_eq!(jobs.enqueue_with(len, failing), Err(Failure::Engine(ErrorKind::TooLarge)));
        assert_eq!(log.append_with(len, failing), Err(Failure::Engine(ErrorKind::TooLarge)));
    }
    jobs.enqueue("a").unwrap();
    assert_eq!(jobs.enqueue_with(1, failing), Err(Failure::Engine(ErrorKind::Full)));
}

#[test]
fn settings_of_the_queue_apply() {
    let rig = Rig::new();
    let spec = QueueSpec::new("jobs").max_messages(2).discard_oldest_when_full(true).ttl(SECOND);
    let jobs = rig.engine.declare(spec).unwrap();
    ["a", "b", "c"].into_iter().for_each(|text| _ = jobs.enqueue_with(1, writing(text)).unwrap());
    assert_eq!(jobs.enqueue_with(1, failing), Err(Failure::Own));
    assert_eq!(jobs.try_receive().unwrap().unwrap().payload(), "b");
    rig.clock.advance(SECOND + Duration::from_millis(1));
    assert_eq!((drain(&jobs).len(), jobs.stats().unwrap().dead), (0, 1));
}

#[test]
fn fill_holds_no_lock_and_calls_made_in_it_come_first() {
    let mut rig = Rig::new();
    let log = rig.engine.declare_stream(StreamSpec::new("log")).unwrap();
    let outer = |payload: &mut [u8]| {
        rig.jobs.enqueue_with(5, writing("inner"))?;
        log.append_with(5, writing("inner"))?;
        rig.engine.sync()?;
        writing("outer")(payload)
    };
    rig.jobs.enqueue_with(5, outer).unwrap();
    assert_eq!(log.append_with(5, outer).unwrap().seq(), 3);
    rig.reopen();
    assert_eq!(drain(&rig.jobs), ["inner", "outer", "inner"]);
    assert_eq!(events(&rig.engine.stream("log").unwrap()), ["inner", "inner", "outer"]);
}

#[test]
fn queue_or_stream_that_is_dropped_during_the_fill_refuses() {
    let rig = Rig::new();
    let log = rig.engine.declare_stream(StreamSpec::new("log")).unwrap();
    let refusal = rig.jobs.enqueue_with(1, |_| rig.engine.drop_queue("jobs").map(drop));
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::NoQueue);
    let refusal = log.append_with(1, |_| rig.engine.drop_stream("log").map(drop));
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::NoStream);
}

#[test]
fn reused_segments_show_no_earlier_record_and_change_no_payload_that_is_held() {
    for mode in [Durability::Process, Durability::Disk] {
        let rig = Rig::with(|options| options.durability(mode).segment_bytes(64 << 10));
        let mut held = Vec::new();
        for number in 0..300 {
            let text = format!("{number:>10}").repeat(700);
            rig.jobs.enqueue_with(text.len(), writing(&text)).unwrap();
            let lease = rig.jobs.try_receive().unwrap().unwrap();
            assert!(rig.jobs.ack(lease.receipt()).unwrap());
            held.extend((number % 40 == 0).then(|| (text, lease.payload().clone())));
            drop(lease);
            rig.clock.advance(Duration::from_millis(50));
            rig.keep_up();
        }
        assert!(held.iter().all(|(text, payload)| payload == text));
        assert!(rig.engine.log_stats().segments < 8);
    }
}
