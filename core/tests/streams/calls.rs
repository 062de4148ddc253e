//! Each call's behaviour and limits.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::internal::Pipeline;
use leaseq::{Durability, Engine, ErrorKind, QueueSpec, StreamPosition, StreamSpec, Update};

use crate::rig::{MODES, Rig, drain, fails};

#[test]
fn events_are_numbered_from_one_and_read_in_pages_across_a_reopen() {
    for mode in MODES {
        let mut rig = Rig::new(mode);
        let stream = rig.stream();
        assert_eq!(stream.tip().unwrap(), StreamPosition::START);
        assert_eq!(stream.append("").unwrap().seq(), 1);
        let last = stream.append_batch((2..=700).map(|seq| seq.to_string())).unwrap();
        assert_eq!(stream.append_batch([""; 0]).unwrap(), last);

        let stream = rig.reopen();
        let page = stream.read(1, 600).unwrap();
        assert!(page.iter().map(|event| event.seq()).eq(2..=601));
        assert!(page.iter().all(|event| *event.payload() == event.seq().to_string()));
        assert_eq!(stream.read(page[599].position(), usize::MAX).unwrap().len(), 99);
        assert_eq!(
            stream.read(last.to_string().parse::<StreamPosition>().unwrap(), 1).unwrap(),
            []
        );
        assert_eq!(block_on(stream.append_async("next")).unwrap().seq(), 701);
        let last = block_on(stream.append_batch_async(["a", "b"])).unwrap();
        block_on(stream.commit_position_async("me", last)).unwrap();
        let stats = rig.reopen().stats().unwrap();
        assert_eq!((stats.tip, stats.positions[0].position), (703, last));
    }
}

#[test]
fn follower_catches_up_gets_the_tip_and_goes_live() {
    for mode in MODES {
        let rig = Rig::new(mode);
        let stream = rig.stream();
        stream.append_batch(["a", "b"]).unwrap();
        assert_eq!(stream.emit("unheard").unwrap(), 0);
        let mut follower = stream.follow(1).unwrap();
        assert_eq!(stream.emit("x").unwrap(), 1);
        let last = stream.append("c").unwrap();
        assert_eq!(drain(&mut follower), "2:b tip(2) ~x 3:c");
        assert_eq!(follower.position(), last);
        assert_eq!(follower.receive_timeout(Duration::from_millis(1)).unwrap(), None);
    }
}

#[test]
fn overflow_resets_that_follower_alone_and_ends_its_deltas() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    let (mut slow, mut fast) =
        (stream.follow_with_capacity(0, 2).unwrap(), stream.follow(0).unwrap());
    stream.append("a").unwrap();
    assert_eq!(drain(&mut slow), "tip(0) 1:a");
    for payload in ["b", "c", "d", "e"] {
        stream.append(payload).unwrap();
    }
    assert_eq!(stream.emit("x").unwrap(), 1);
    let stats = stream.stats().unwrap();
    assert_eq!((stats.live_followers, stats.resets), (1, 1));
    assert_eq!(drain(&mut slow), "reset(1,4) 2:b 3:c 4:d 5:e tip(5)");
    assert_eq!(drain(&mut fast), "tip(0) 1:a 2:b 3:c 4:d 5:e ~x");
    drop(fast);
    assert_eq!(stream.emit("y").unwrap(), 1);
    assert_eq!(drain(&mut slow), "~y");
}

#[test]
fn superseded_deltas_go_first_and_never_cause_a_reset() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    let mut follower = stream.follow_with_capacity(0, 2).unwrap();
    stream.emit("x").unwrap();
    stream.emit_keyed("k", "old").unwrap();
    stream.emit_keyed("k", "new").unwrap();
    assert_eq!(drain(&mut follower), "tip(0) ~x ~new");
    stream.append_batch(["a", "b"]).unwrap();
    assert_eq!(stream.emit("dropped").unwrap(), 0);
    assert_eq!(drain(&mut follower), "1:a 2:b");
    assert_eq!(stream.stats().unwrap().evictions, 2);
}

#[test]
fn peeked_event_counts_as_delivered_only_once_it_is_consumed() {
    let rig = Rig::new(Durability::Process);
    let stream = rig.stream();
    let mut follower = stream.follow_with_capacity(0, 1).unwrap();
    assert_eq!(drain(&mut follower), "tip(0)");
    stream.append("a").unwrap();
    let peeked = follower.peek().unwrap().cloned();
    stream.append_batch(["b", "c"]).unwrap();
    assert_eq!((follower.peek().unwrap().cloned(), follower.position().seq()), (peeked, 0));
    follower.consume();
    assert_eq!(drain(&mut follower), "reset(1,3) 2:b 3:c tip(3)");
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn waiting_follower_is_woken_by_an_append_a_drop_and_the_close() {
    let rig = Rig::new(Durability::Disk);
    type Cause = fn(&Engine);
    let causes: [(Cause, _); 3] = [
        (|engine| _ = engine.stream("s").unwrap().append("a").unwrap(), Ok(())),
        (|engine| assert_eq!(engine.drop_stream("s").unwrap(), 1), Err(ErrorKind::NoStream)),
        (|engine| engine.close().unwrap(), Err(ErrorKind::Closed)),
    ];
    for (cause, outcome) in causes {
        let stream = rig.stream();
        let mut follower = stream.follow(stream.tip().unwrap()).unwrap();
        assert!(matches!(block_on(follower.receive_async()).unwrap(), Update::Tip(_)));
        let flag = Arc::new(Flag(false.into()));
        let waker = Waker::from(flag.clone());
        let (mut wait, mut cx) = (pin!(follower.wait_async()), Context::from_waker(&waker));
        assert!(wait.as_mut().poll(&mut cx).is_pending());
        cause(&rig.engine);
        assert!(flag.0.load(SeqCst));
        assert_eq!(wait.poll(&mut cx).map_err(|error| error.kind()), Poll::Ready(outcome));
    }
}

#[test]
fn append_whose_future_was_dropped_still_reaches_followers() {
    let rig = Rig::new(Durability::Disk);
    let stream = rig.stream();
    let mut follower = stream.follow(0).unwrap();
    let _ = pin!(stream.append_async("a")).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(follower.receive().unwrap(), Update::Tip(0));
    assert!(matches!(follower.receive().unwrap(), Update::Event(event) if event.payload() == "a"));
}

#[test]
fn position_past_the_tip_or_of_a_dropped_stream_is_refused() {
    let rig = Rig::new(Durability::Process);
    let old = rig.stream();
    let position = old.append("a").unwrap();
    fails(old.follow(2), ErrorKind::StalePosition, "past the tip");
    fails(old.commit_position("me", 2), ErrorKind::StalePosition, "its tip is 1");
    rig.engine.drop_stream("s").unwrap();
    fails(rig.engine.stream("s"), ErrorKind::NoStream, "\"s\"");

    let new = rig.stream();
    assert_eq!(new.append("b").unwrap().seq(), 1);
    fails(new.read(position, 1), ErrorKind::StalePosition, "another stream");
    fails(old.append("c"), ErrorKind::NoStream, "dropped");
}

#[test]
fn transaction_moves_messages_events_and_positions_together_or_not_at_all() {
    for mode in MODES {
        let mut rig = Rig::new(mode);
        let other = rig.engine.declare_stream(StreamSpec::new("other")).unwrap();
        let (stream, jobs) = (rig.stream(), rig.engine.declare(QueueSpec::new("s")).unwrap());
        let mut follower = stream.follow(0).unwrap();
        let first = stream.append("a").unwrap();
        jobs.enqueue("job").unwrap();
        let receipt = jobs.receive().unwrap().receipt();
        let step = |position: StreamPosition| {
            let mut step = rig.engine.transaction();
            step.append(&stream, "b").append(&other, vec![0]).append(&stream, "c");
            step.ack(&jobs, receipt)
                .enqueue(&jobs, "next")
                .commit_position(&stream, "me", position);
            step.commit()
        };
        fails(step(2.into()), ErrorKind::StalePosition, "stream \"s\"");
        let committed = step(first).unwrap();
        assert!(committed.appended.iter().map(|position| position.seq()).eq([2, 1, 3]));
        assert_eq!(committed.enqueued[0].id(), jobs.receive().unwrap().id());
        fails(step(3.into()), ErrorKind::StaleReceipt, "changed nothing");
        assert_eq!(drain(&mut follower), "tip(0) 1:a 2:b 3:c");

        let stats = rig.reopen().stats().unwrap();
        assert_eq!((stats.tip, stats.positions[0].position, stats.positions[0].lag), (3, first, 2));
        let streams = rig.engine.streams().unwrap();
        assert!(streams.iter().map(|stream| stream.name()).eq(["other", "s"]));
    }
}

#[test]
fn call_past_a_limit_names_it_and_uses_no_sequence() {
    use ErrorKind::{Invalid, TooLarge};
    let rig =
        Rig::with(Engine::options().durability(Durability::Process).max_payload_bytes(1 << 20));
    let (stream, large) = (rig.stream(), vec![0; (1 << 20) + 1]);
    let declare = |spec| rig.engine.declare_stream(spec);
    fails(declare(StreamSpec::new("No")), Invalid, "stream name");
    fails(declare(StreamSpec::new("s").max_bytes(0)), Invalid, "max_bytes");
    fails(declare(StreamSpec::new("s").max_age(Duration::MAX)), TooLarge, "max_age");
    fails(stream.append(&large), TooLarge, "1048577");
    fails(stream.emit(large.clone()), TooLarge, "1048576");
    fails(stream.append_batch([&[][..], &large]), TooLarge, "payload");
    fails(stream.append_batch(std::iter::repeat("endless")), TooLarge, "10000");
    fails(stream.append_batch([&large[1..]; 65]), TooLarge, "67108864");
    fails(stream.read(0, 0), Invalid, "limit");
    fails(stream.follow_with_capacity(0, 0), Invalid, "capacity");
    fails(stream.commit_position("", 0), Invalid, "empty");
    fails(stream.commit_position(&"n".repeat(257), 0), TooLarge, "256");
    for text in ["", "1-", "1-2", "1-0-1", "-1", "1-2-3-4", "18446744073709551616"] {
        fails(text.parse::<StreamPosition>(), Invalid, "not a stream position");
    }
    fails(stream.read(u64::MAX, 1), ErrorKind::StalePosition, "past the tip");

    let mut step = rig.engine.transaction();
    (0..65).for_each(|_| _ = step.append(&stream, &large[1..]));
    fails(step.commit(), TooLarge, "67108864");
    let elsewhere = Rig::new(Durability::Process);
    let mut step = elsewhere.engine.transaction();
    step.append(&stream, "a");
    fails(step.commit(), Invalid, "another engine");
    assert_eq!(stream.append(&large[1..]).unwrap().seq(), 1);
}

#[test]
fn nobody_is_shown_an_event_before_its_sync() {
    let rig = Rig::new(Durability::Disk);
    let stream = rig.stream();
    let mut follower = stream.follow(0).unwrap();
    follower.receive().unwrap();
    // A background flush may overtake one of these, and not all.
    let was_hidden = (0..20).map(|before| {
        let mut pipeline = Pipeline::new(&rig.engine);
        block_on(pipeline.append(&stream, &[b"a"])).unwrap();
        let is_hidden = stream.read(before, 1).unwrap().is_empty()
            && stream.stats().unwrap().tip == before
            && follower.peek().unwrap().is_none();
        block_on(pipeline.durable()).unwrap();
        assert_eq!(drain(&mut follower), format!("{}:a", before + 1));
        is_hidden
    });
    assert!(was_hidden.filter(|&is_hidden| is_hidden).count() > 0);
}

#[test]
fn streams_and_queues_share_one_limit() {
    let rig = Rig::with(Engine::options().durability(Durability::Process));
    let declare = |name: usize| rig.engine.declare_stream(StreamSpec::new(name.to_string()));
    rig.engine.declare(QueueSpec::new("one")).unwrap();
    (1..100_000).for_each(|name| drop(declare(name).unwrap()));
    fails(declare(0), ErrorKind::TooLarge, "100000 queues and streams");
    fails(rig.engine.declare(QueueSpec::new("two")), ErrorKind::TooLarge, "100001");
    rig.engine.drop_stream("1").unwrap();
    declare(0).unwrap();
}

#[test]
fn missing_queue_or_stream_says_when_the_other_kind_has_its_name() {
    let rig = Rig::new(leaseq::Durability::Process);
    rig.stream();
    rig.engine.declare(leaseq::QueueSpec::new("q")).unwrap();
    fails(rig.engine.queue("s"), leaseq::ErrorKind::NoQueue, "a stream has this name");
    fails(rig.engine.stream("q"), leaseq::ErrorKind::NoStream, "a queue has this name");
    assert!(!rig.engine.queue("x").unwrap_err().to_string().contains("has this name"));
}

#[test]
fn of_two_followers_with_one_name_only_one_commits_its_step() {
    let rig = Rig::new(Durability::Process);
    let signups = rig.engine.declare_stream(StreamSpec::new("signups")).unwrap();
    let mail = rig.engine.declare(leaseq::QueueSpec::new("mail")).unwrap();
    let positions = ["ann", "bob"].map(|name| signups.append(name).unwrap());
    let step = |position: leaseq::StreamPosition| {
        let mut step = rig.engine.transaction();
        step.enqueue(&mail, "welcome").commit_position(&signups, "mailer", position);
        step.commit()
    };
    for position in positions {
        step(position).unwrap();
        fails(step(position), ErrorKind::StalePosition, "changed nothing");
    }
    fails(step(positions[0]), ErrorKind::StalePosition, "is at 2 already");
    assert_eq!(mail.stats().unwrap().ready, 2);

    signups.commit_position("mailer", positions[0]).unwrap();
    step(positions[1]).unwrap();
}
