//! Schedules that several handles tick.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use leaseq::{Message, Missed, QueueSpec, QueueStore, Schedule, When};

use crate::rig::{JOBS, Site, Verdict, drain, secs, take};

fn every(seconds: u64, missed: Missed) -> Schedule {
    Schedule::new("beat", When::Every(secs(seconds)), JOBS, "tick").missed(missed)
}

#[test]
fn tick_is_stored_once_whichever_call_of_its_handle_is_overtaken_or_fails() {
    for verdict in [Verdict::Pass, Verdict::FailBefore, Verdict::FailAfter] {
        for fatal in 0..12 {
            let (site, calls) = (Site::new(|spec| spec), AtomicUsize::new(0));
            let other = site.handle();
            other.schedule(every(10, Missed::All)).unwrap();
            site.pass(30);
            let slow = site.watched(|_| match calls.fetch_add(1, SeqCst) == fatal {
                true if verdict == Verdict::Pass => {
                    other.tick_schedules().map(|()| verdict).unwrap()
                }
                true => verdict,
                false => Verdict::Pass,
            });
            assert!(slow.tick_schedules().is_ok() || verdict != Verdict::Pass);
            let leases = take(&other, 9);
            let mut ticks: Vec<_> =
                leases.iter().map(|it| it.header(Schedule::TICK_HEADER).unwrap()).collect();
            ticks.dedup();
            assert_eq!((leases.len(), ticks.len()), (3, 3), "{verdict:?} at call {fatal}");
        }
    }
}

#[test]
fn ticks_that_nobody_looked_at_for_a_minute_are_missed() {
    for (missed, expected) in [(Missed::All, 1000), (Missed::One, 1), (Missed::Skip, 1)] {
        let site = Site::new(|spec| spec);
        let queues = site.handle();
        queues.schedule(every(100, missed)).unwrap();
        site.pass(100_000);
        assert_eq!(drain(&queues).len(), expected, "{missed:?}");
    }
}

#[test]
fn tick_that_a_cap_refuses_is_shown_and_tried_again() {
    let site = Site::new(|spec| spec.max_messages(1));
    let queues = site.handle();
    queues.schedule(every(10, Missed::All)).unwrap();
    site.pass(20);
    queues.tick_schedules().unwrap();
    let error = || queues.schedules().unwrap().remove(0).error;
    assert!(error().is_some_and(|error| error.contains("is full")));
    assert_eq!(drain(&queues), ["tick"]);
    site.pass(1);
    assert_eq!((drain(&queues).len(), error()), (1, None));
}

#[test]
fn schedule_moves_to_another_queue_outlasts_a_purge_and_leaves_nothing_behind() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    queues.declare(QueueSpec::new("other")).unwrap();
    queues.schedule(Schedule::new("beat", When::Every(secs(10)), "other", "old")).unwrap();
    queues.schedule(every(10, Missed::One)).unwrap();
    queues.purge(JOBS).unwrap();
    site.pass(10);
    assert_eq!(
        (queues.stats("other").unwrap().ready, drain(&queues)),
        (0, vec!["tick".to_owned()])
    );
    assert!(queues.unschedule("beat").unwrap() && site.keys().is_empty());
}

#[test]
fn damaged_schedule_stops_and_holds_up_nothing_until_it_is_set_again() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    queues.schedule(every(10, Missed::One)).unwrap();
    site.set_head(&site.keys()[0], Vec::clear);
    queues.enqueue(JOBS, "plain".into()).unwrap();
    site.pass(10);
    assert_eq!(drain(&queues), ["plain"]);
    assert!(queues.schedules().unwrap().is_empty());
    queues.schedule(every(10, Missed::One)).unwrap();
    site.pass(10);
    assert_eq!((drain(&queues).len(), site.keys().len()), (1, 1));
}

#[test]
fn schedule_whose_name_is_damaged_is_still_replaced_and_removed() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    for seconds in [10, 20] {
        queues.schedule(every(seconds, Missed::One)).unwrap();
        site.set_head("/schedules/beat", Vec::clear);
    }
    assert_eq!(site.keys().len(), 1);
    assert!(queues.unschedule("beat").unwrap() && site.keys().is_empty());
}

#[test]
fn tick_is_no_duplicate_of_an_expired_one_and_is_stored_in_a_group_and_in_a_pause() {
    let site = Site::new(|spec| spec.discard_expired(true));
    let (queues, message) =
        (site.handle(), Message::new("tick").dedupe_key("k").ttl(secs(5)).group("g"));
    queues.schedule(Schedule::new("beat", When::Every(secs(10)), JOBS, message)).unwrap();
    let listed = || queues.peek(JOBS, leaseq::Page::first(9)).unwrap().len();
    for _ in 0..2 {
        site.pass(10);
        queues.tick_schedules().unwrap();
        assert_eq!(listed(), 1);
    }
    queues.pause(JOBS).unwrap();
    queues.purge(JOBS).unwrap();
    site.pass(10);
    assert_eq!((take(&queues, 1).len(), listed()), (0, 1));
    queues.resume(JOBS).unwrap();
    site.pass(10);
    assert_eq!(take(&queues, 1).len(), 1);
}
