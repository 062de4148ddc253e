//! A store that takes long over a call, or refuses a large write.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use leaseq::{DocumentQueue, Message, QueueStore};

use crate::rig::{JOBS, Site, Verdict, Watched, secs, take};

/// Once `is_armed`, its next change waits for `stall`.
fn stalling<'a>(
    site: &Site,
    is_armed: &'a AtomicBool,
    stall: impl Fn() + Send + Sync + 'a,
) -> DocumentQueue<Watched<'a>> {
    site.watched(move |may_change| {
        if may_change && is_armed.swap(false, SeqCst) {
            stall();
        }
        Verdict::Pass
    })
}

#[test]
fn slow_take_or_extension_still_grants_the_whole_time() {
    let (site, is_armed) = (Site::new(|spec| spec.max_attempts(2)), AtomicBool::new(false));
    let other = site.handle();
    // Each change is slow in turn, so the take is one of them, whether or not a prune comes first.
    for skipped in 0..2 {
        other.enqueue(JOBS, "a".into()).unwrap();
        let changes = Mutex::new(0..);
        let slow = site.watched(|may_change| {
            if may_change && changes.lock().unwrap().next() == Some(skipped) {
                site.pass(40);
            }
            Verdict::Pass
        });
        let lease = take(&slow, 1).remove(0);
        site.pass(29);
        assert!(take(&other, 1).is_empty());

        let slow = stalling(&site, &is_armed, || site.pass(40));
        is_armed.store(true, SeqCst);
        assert!(slow.extend(JOBS, lease.receipt(), secs(10)).unwrap());
        site.pass(9);
        assert!(take(&other, 1).is_empty());
        assert!(slow.ack(JOBS, lease.receipt()).unwrap());
    }
}

#[test]
fn slow_take_leaves_out_what_another_has_leased_since() {
    let site = Site::new(|spec| spec);
    let (other, changes) = (site.handle(), Mutex::new(0..));
    other.enqueue(JOBS, Message::new("a").group("g")).unwrap();
    other.stats(JOBS).unwrap();
    let slow = site.watched(|may_change| {
        // The changes are a prune, the take and the renewal.
        match may_change.then(|| changes.lock().unwrap().next()).flatten() {
            Some(1) => site.pass(40),
            Some(2) => assert_eq!(take(&other, 1)[0].attempt(), 2),
            _ => {}
        }
        Verdict::Pass
    });
    assert!(take(&slow, 1).is_empty());
    assert_eq!(other.stats(JOBS).unwrap().leased, 1);
}

#[test]
fn messages_that_came_one_by_one_are_swept_settled_and_purged_in_writes_that_fit() {
    let site = Site::new(|spec| spec);
    let queues = site.handle();
    queues.store().most_changes.store(5, SeqCst);
    for number in 0..40 {
        let message = Message::new("a").dedupe_key(number.to_string()).delay(secs(1));
        queues.enqueue(JOBS, message).unwrap();
    }
    site.pass(1);
    let receipts = Vec::from_iter(take(&queues, 20).iter().map(|lease| lease.receipt()));
    assert_eq!(queues.ack_batch(JOBS, &receipts).unwrap(), 20);
    assert_eq!(queues.purge(JOBS).unwrap(), 20);
}
