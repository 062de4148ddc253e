//! Receivers that wait at a limit or on a set, and limits across a restart.

use std::pin::pin;
use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use leaseq::{ErrorKind, Message, QueueSet, QueueSpec, Rate, Receive, Setting};

use crate::rig::{PATIENCE, Rig, eventually, secs};

#[test]
fn each_turn_of_a_rate_wakes_one_blocked_receiver() {
    for is_per_tenant in [false, true] {
        let rig = Rig::new();
        let limit =
            if is_per_tenant { QueueSpec::rate_limit_per_tenant } else { QueueSpec::rate_limit };
        let (_engine, jobs) = rig.jobs_with(|spec| limit(spec, 2, secs(2)));
        jobs.enqueue_batch((0..9).map(|_| Message::new("call").tenant("t"))).unwrap();
        thread::scope(|scope| {
            let receivers = [(); 5].map(|()| scope.spawn(|| jobs.receive().unwrap().attempt()));
            for (delivered, then_wait) in [(2, 1), (3, 2), (5, 0)] {
                eventually(|| receivers.iter().filter(|it| it.is_finished()).count() == delivered);
                assert_eq!(jobs.stats().unwrap().delivered, delivered as u64);
                rig.clock.advance(secs(then_wait));
            }
            assert_eq!(receivers.map(|receiver| receiver.join().unwrap()), [1; 5]);
        });
    }
}

#[test]
fn restart_keeps_limits_and_their_leases_and_gives_one_fresh_burst() {
    let rig = Rig::new();
    let (engine, jobs) =
        rig.jobs_with(|spec| spec.max_leased_per_tenant(3).rate_limit(2, secs(3600)));
    jobs.enqueue_batch((0..9).map(|_| Message::new("").tenant("t"))).unwrap();
    assert_eq!(jobs.receive_batch(Receive::up_to(9)).unwrap().len(), 2);
    engine.close().unwrap();
    let engine = rig.open();
    let jobs = engine.queue("jobs").unwrap();
    assert_eq!(jobs.receive_batch(Receive::up_to(9)).unwrap().len(), 1);
    jobs.alter(&[Setting::MaxLeasedPerTenant(None)]).unwrap();
    assert_eq!(jobs.receive_batch(Receive::up_to(9)).unwrap().len(), 1);
}

#[test]
fn faster_rate_does_not_wait_out_the_debt_of_a_slower_one() {
    let rig = Rig::new();
    let (_engine, jobs) = rig.jobs_with(|spec| spec.rate_limit(1, secs(3600)));
    jobs.enqueue_batch(["a", "b"]).unwrap();
    jobs.receive().unwrap();
    jobs.alter(&[Setting::RateLimit(Some(Rate::per_second(1)))]).unwrap();
    assert!(jobs.try_receive().unwrap().is_none());
    rig.clock.advance(secs(1));
    assert!(jobs.try_receive().unwrap().is_some());
}

#[test]
fn wait_on_a_set_ends_with_a_message_a_timer_a_drop_or_the_close() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs();
    engine.declare(QueueSpec::new("other")).unwrap();
    let set = QueueSet::new(["other", "jobs"]).unwrap();
    let after = |cause: &dyn Fn()| {
        let mut wait = pin!(engine.receive_any_async(&set, Receive::up_to(1).wait(PATIENCE)));
        assert!(block_on(poll_once(&mut wait)).is_none());
        cause();
        block_on(wait)
            .map(|leases| (leases[0].0, leases[0].1.attempt()))
            .map_err(|error| error.kind())
    };
    assert_eq!(after(&|| _ = jobs.enqueue("a").unwrap()), Ok(("jobs", 1)));
    assert_eq!(after(&|| rig.clock.advance(secs(30))), Ok(("jobs", 2)));
    assert_eq!(after(&|| _ = engine.drop_queue("other").unwrap()), Err(ErrorKind::NoQueue));
    let other = engine.declare(QueueSpec::new("other")).unwrap();
    let delayed = || {
        other.enqueue(Message::new("b").delay(Duration::from_millis(5))).unwrap();
        rig.clock.advance(Duration::from_millis(5));
    };
    assert_eq!(after(&delayed), Ok(("other", 1)));
    assert_eq!(after(&|| engine.close().unwrap()), Err(ErrorKind::Closed));
}

#[test]
fn backlog_of_one_member_does_not_hide_that_another_is_gone() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs();
    engine.declare(QueueSpec::new("other")).unwrap();
    jobs.enqueue_batch(["job"; 99]).unwrap();
    let set = QueueSet::new(["jobs", "other"]).unwrap();
    let receive = || engine.receive_any(&set, Receive::up_to(9));
    receive().and(engine.drop_queue("other")).unwrap();
    assert_eq!(receive().and_then(|_| receive()).unwrap_err().kind(), ErrorKind::NoQueue);
}

#[test]
fn lapsed_lease_is_extended_if_the_others_have_lapsed_too() {
    let rig = Rig::new();
    let (_engine, jobs) = rig.jobs();
    jobs.enqueue_batch([
        Message::new("a").group("g"),
        Message::new("b"),
        Message::new("c").group("h"),
    ])
    .unwrap();
    let leases = jobs.receive_batch(Receive::up_to(3)).unwrap();
    jobs.alter(&[Setting::MaxLeased(Some(1))]).unwrap();
    rig.clock.advance(secs(30));
    assert_eq!(
        [0, 1].map(|index| jobs.extend(leases[index].receipt(), secs(30)).unwrap()),
        [true, false]
    );
}
