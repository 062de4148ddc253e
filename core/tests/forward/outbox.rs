//! The outbox's rules, one by one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::forward::{Backoff, Outbox, QueueSink, Sent, SinkError, SinkErrorKind};
use leaseq::{Engine, Error, ErrorKind, Message, QueueSpec};

use crate::rig::Fate::{Corrupt, Exists, Fail, Panic, Take, TimeOut};
use crate::rig::{Rig, SECOND};

#[test]
fn healthy_send_goes_straight_through_and_stores_nothing() {
    let rig = Rig::new();
    let outbox = rig.outbox();
    assert_eq!(outbox.send("1").unwrap(), Sent::Delivered);
    assert_eq!(block_on(outbox.send_async("2")).unwrap(), Sent::Delivered);
    assert_eq!(rig.sinks[0].taken(), ["1", "2"]);
    assert_eq!(outbox.stats().unwrap().sent, 2);
    for queue in rig.engine.queues().unwrap() {
        assert_eq!(queue.stats().unwrap().enqueued, 0, "{queue:?}");
    }
    // Every call that locks a queue or writes fails on a closed engine.
    rig.engine.close().unwrap();
    assert_eq!(outbox.send("3").unwrap(), Sent::Delivered);
}

#[test]
fn outage_is_kept_and_resent_in_order_without_calls_in_between() {
    let rig = Rig::new();
    let (outbox, sink) = (rig.outbox(), &rig.sinks[0]);
    sink.will(&[Fail]);
    for (text, key, priority) in [("1", "x", 0), ("2", "y", 9), ("3", "x", 5)] {
        let message = Message::new(text).group(key).priority(priority);
        assert_eq!(outbox.send(message).unwrap(), Sent::Deferred);
    }
    outbox.process().unwrap();
    let stats = outbox.stats().unwrap();
    assert_eq!((sink.calls(), stats.backlog, stats.is_down), (1, 3, true));
    assert_eq!(stats.last_failure.unwrap().grpc_code(), Some(14));
    assert!(!outbox.wait_until_empty(Duration::ZERO).unwrap());

    rig.clock.advance(SECOND);
    block_on(outbox.process_async()).unwrap();
    assert_eq!(outbox.send("4").unwrap(), Sent::Delivered);
    assert_eq!(sink.taken(), ["1", "2", "3", "4"]);
    let stats = outbox.stats().unwrap();
    assert_eq!((stats.kept, stats.resent, stats.failures, stats.backlog), (3, 3, 1, 0));
    assert!(!stats.is_down && stats.last_failure.is_none());
}

#[test]
fn backoff_doubles_and_starts_afresh_after_a_success() {
    let mut rig = Rig::new();
    rig.options = rig.options.backoff(Backoff::exponential(SECOND * 8, SECOND * 1000));
    let (outbox, sink) = (rig.outbox(), &rig.sinks[0]);
    sink.will(&[Fail, Fail, Fail, Take, Fail]);
    outbox.send("1").unwrap();
    outbox.send("2").unwrap();
    for longest in [8, 16, 32, 8] {
        let calls = sink.calls();
        rig.clock.advance(SECOND * (longest / 2 - 1));
        outbox.process().unwrap();
        assert_eq!(sink.calls(), calls, "before half of {longest} s");
        rig.clock.advance(SECOND * (longest / 2 + 1));
        outbox.process().unwrap();
        assert!(sink.calls() > calls, "after {longest} s");
    }
    assert_eq!(sink.taken(), ["1", "2"]);
}

#[test]
fn attempts_have_no_limit_whatever_the_queue_says() {
    let rig = Rig::new();
    rig.engine.declare(QueueSpec::new("a").max_attempts(1).visibility(SECOND)).unwrap();
    let outbox = rig.outbox();
    rig.sinks[0].will(&[Fail, TimeOut, Panic].repeat(30));
    outbox.send("1").unwrap();
    for _ in 0..90 {
        rig.clock.advance(SECOND);
        outbox.process().unwrap();
    }
    assert_eq!((rig.sinks[0].taken(), rig.reports()), (vec!["1".to_owned()], vec![]));
    assert_eq!(outbox.stats().unwrap().failures, 90);
}

#[test]
fn only_the_same_key_waits_while_the_sink_catches_up() {
    let rig = Rig::new();
    rig.sinks[0].will(&[Fail]);
    let outbox = rig.outbox();
    outbox.send(Message::new("x1").group("x")).unwrap();
    outbox.send("plain 1").unwrap();
    drop(outbox);

    let outbox = rig.outbox();
    assert_eq!(outbox.send(Message::new("x2").group("x")).unwrap(), Sent::Deferred);
    assert_eq!(outbox.send("plain 2").unwrap(), Sent::Deferred);
    assert_eq!(outbox.send(Message::new("y1").group("y")).unwrap(), Sent::Delivered);
    outbox.process().unwrap();
    assert_eq!(rig.sinks[0].taken(), ["y1", "x1", "plain 1", "x2", "plain 2"]);
}

#[test]
fn permanent_failure_is_never_kept_or_retried() {
    let rig = Rig::new();
    let (outbox, sink) = (rig.outbox(), &rig.sinks[0]);
    sink.will(&[Exists, Corrupt, Fail, Corrupt, Exists]);
    assert_eq!(outbox.send("1").unwrap(), Sent::Duplicate);
    let error = outbox.send("2").unwrap_err();
    assert!(error.sinks()[0].failure.as_ref().unwrap().is_permanent());
    assert!(error.to_string().contains("nothing was kept"), "{error}");
    for text in ["3", "4", "5"] {
        outbox.send(text).unwrap();
    }
    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    assert_eq!(sink.taken(), ["5"]);
    let expected = ["a AlreadyExists: 1", "a Rejected: 2", "a Rejected: 3", "a AlreadyExists: 4"];
    assert_eq!(rig.reports(), expected);
    let stats = outbox.stats().unwrap();
    assert_eq!((stats.permanent_failures, stats.duplicates), (4, 2));
}

#[test]
fn of_the_grpc_codes_only_6_and_15_are_permanent() {
    let permanent = (-1..20).filter(|&code| SinkError::grpc(code, "").is_permanent());
    assert_eq!(permanent.collect::<Vec<_>>(), [6, 15]);
}

#[test]
fn users_rule_makes_more_failures_permanent() {
    let mut rig = Rig::new();
    rig.options = rig.options.permanent_if(|error| error.grpc_code() == Some(4));
    let outbox = rig.outbox();
    rig.sinks[0].will(&[TimeOut, Fail, TimeOut]);
    outbox.send("1").unwrap_err();
    assert_eq!(outbox.send("2").unwrap(), Sent::Deferred);
    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    assert_eq!(rig.reports(), ["a Rejected: 1", "a Rejected: 2"]);
    assert_eq!(outbox.stats().unwrap().backlog, 0);
}

#[test]
fn panics_of_sink_rule_and_listener_lose_nothing() {
    let mut rig = Rig::new();
    let options = rig.options.permanent_if(|_| Panic.answer().is_ok());
    rig.options = options.on_report(|_| drop(Panic.answer()));
    let outbox = rig.outbox();
    rig.sinks[0].will(&[Panic, Panic, Fail, Take, Corrupt]);
    for text in ["1", "2", "3"] {
        assert_eq!(outbox.send(text).unwrap(), Sent::Deferred);
        rig.clock.advance(SECOND);
        outbox.process().unwrap();
    }
    assert_eq!(rig.sinks[0].taken(), ["1", "3"]);
    assert_eq!(outbox.stats().unwrap().permanent_failures, 1);
}

#[test]
fn message_past_a_limit_is_refused_even_by_a_healthy_outbox() {
    let rig = Rig::new();
    let error = rig.outbox().send(Message::new("1").priority(10)).unwrap_err();
    assert_eq!(error.local().map(Error::kind), Some(ErrorKind::Invalid));
    assert_eq!(rig.sinks[0].calls(), 0);
}

#[test]
fn any_store_is_a_sink_and_gets_the_whole_message() {
    let (rig, far) = (Rig::new(), Rig::with(Engine::options().max_payload_bytes(8)));
    let sink = QueueSink::new(far.engine.clone(), "jobs");
    let outbox = Outbox::open_with(&rig.engine, "a", sink, &rig.options).unwrap();
    let message = Message::new("1").priority(7).group("x").dedupe_key("k").header("trace", "a1");
    assert_eq!(outbox.send(message.clone()).unwrap(), Sent::Deferred);

    let jobs = far.engine.declare(QueueSpec::new("jobs")).unwrap();
    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    let got = jobs.try_receive().unwrap().unwrap();
    assert_eq!((got.priority(), got.group(), got.dedupe_key()), (7, Some("x"), Some("k")));
    assert_eq!((&got.payload()[..], got.header("trace")), (&b"1"[..], Some(&b"a1"[..])));

    assert_eq!(outbox.send(message).unwrap(), Sent::Duplicate);
    outbox.send("much too long").unwrap_err();
    assert_eq!(rig.reports(), ["a AlreadyExists: 1", "a Rejected: much too long"]);
}

#[test]
fn store_errors_that_an_operator_can_mend_are_not_permanent() {
    let kind = |error: Error| SinkError::from(error).kind();
    for mendable in [ErrorKind::Invalid, ErrorKind::NoQueue, ErrorKind::Full, ErrorKind::Closed] {
        assert_eq!(kind(Error::new(mendable, "")), SinkErrorKind::Unavailable);
    }
    let lost_answer = Error::new(ErrorKind::Unavailable, "").with_unknown_outcome();
    assert_eq!(kind(lost_answer), SinkErrorKind::Uncertain);
}

#[test]
fn constructors_give_their_kinds() {
    use SinkErrorKind::{Rejected, Unavailable, Uncertain};
    let cause = || std::io::Error::other("no");
    let errors =
        [SinkError::unavailable(cause()), SinkError::uncertain(cause()), SinkError::rejected("no")];
    assert_eq!(errors.map(|error| error.kind()), [Unavailable, Uncertain, Rejected]);
}

#[test]
fn message_that_never_fits_the_target_blocks_no_other() {
    let (rig, far) = (Rig::new(), Rig::new());
    let sink = QueueSink::new(far.engine.clone(), "jobs");
    let outbox = Outbox::open_with(&rig.engine, "a", sink, &rig.options).unwrap();
    for text in ["much too long", "1"] {
        assert_eq!(outbox.send(text).unwrap(), Sent::Deferred);
    }
    let jobs = far.engine.declare(QueueSpec::new("jobs").max_bytes(8)).unwrap();
    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    assert_eq!(jobs.try_receive().unwrap().unwrap().payload(), "1");
    assert_eq!(rig.reports(), ["a Rejected: much too long"]);
}

#[test]
fn lazy_sink_is_down_until_its_store_opens_whatever_the_error() {
    let (rig, far, opens) = (Rig::new(), Rig::new(), Arc::new(AtomicU32::new(0)));
    let jobs = far.engine.declare(QueueSpec::new("jobs")).unwrap();
    let (engine, count) = (far.engine.clone(), opens.clone());
    let open = move || match count.fetch_add(1, SeqCst) {
        0 => Err(Error::new(ErrorKind::Unsupported, "no such scheme")),
        _ => Ok(engine.clone()),
    };
    let sink = QueueSink::lazy(open, "jobs");
    let outbox = Outbox::open_with(&rig.engine, "a", sink, &rig.options).unwrap();
    assert_eq!(outbox.send("1").unwrap(), Sent::Deferred);
    assert_eq!(outbox.stats().unwrap().last_failure.unwrap().to_string(), "no such scheme");

    rig.clock.advance(SECOND);
    outbox.process().unwrap();
    assert_eq!(outbox.send("2").unwrap(), Sent::Delivered);
    assert_eq!((jobs.stats().unwrap().ready, opens.load(SeqCst)), (2, 2));
}
