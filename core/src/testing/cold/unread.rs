//! Segments that are freed without being read, and those that must not be.

use std::time::Duration;

use super::{HOUR, SEGMENT_BYTES, Site, ack_next, declare, numbers, payload};
use crate::reclaim::READ_RECORDS;
use crate::sync::shim::{horizon, stamp};
use crate::{Engine, Page, Queue, Upkeep, UpkeepBudget, UpkeepLeft};

const SEGMENT_MESSAGES: u64 = SEGMENT_BYTES / 1100;
/// How many pass during a rest between two cuts.
const REST_MESSAGES: u64 = 750;

fn open(site: &Site) -> Engine {
    site.open_with(&site.options.clone().upkeep(Upkeep::Manual)).unwrap()
}

/// Other tests' threads pin too, and a segment that they may still write to is read.
fn keep_up(engine: &Engine) {
    let now = stamp();
    while horizon() <= now {
        std::thread::yield_now();
    }
    let budget = UpkeepBudget::new(Duration::MAX).may_wait_for_disk(true);
    assert_eq!(engine.run_upkeep(budget).unwrap(), UpkeepLeft::Nothing);
}

/// Passes about `segments` of messages through `queue`, each of which waits for `lag` later ones.
fn pass(site: &Site, engine: &Engine, queue: &Queue, segments: u64, lag: u64) {
    for number in 0..segments * SEGMENT_MESSAGES {
        queue.enqueue(payload(number)).unwrap();
        ack_next(queue, usize::from(number >= lag));
        site.clock.advance(Duration::from_millis(1));
        keep_up(engine);
    }
    ack_next(queue, lag as usize);
}

#[test]
fn segments_whose_messages_have_gone_are_reused_unread_even_if_consumers_lag() {
    for lag in [0, 3 * SEGMENT_MESSAGES] {
        let site = Site::new();
        let engine = open(&site);
        let busy = declare(&engine, "busy");
        pass(&site, &engine, &busy, 10, lag);
        let (head, _) = (engine.log().head(), READ_RECORDS.take());
        pass(&site, &engine, &busy, 100, lag);
        assert!(engine.log().head() > head + 97 - REST_MESSAGES / SEGMENT_MESSAGES);
        // Only compaction reads any: the segment with the declaration, and none with a message alone.
        assert!(READ_RECORDS.get() < 4 * SEGMENT_MESSAGES as usize, "{}", READ_RECORDS.get());
        // The pool holds what the last cut freed.
        let files = site.files(".log").len() + site.files(".free").len();
        assert!((files as u64) < (2 * REST_MESSAGES + lag) / SEGMENT_MESSAGES + 4, "{files} files");
    }
}

#[test]
fn lease_of_an_older_message_keeps_a_segment_whose_own_messages_have_gone() {
    let site = Site::new();
    let engine = open(&site);
    let (slow, busy) = (declare(&engine, "slow"), declare(&engine, "busy"));
    slow.enqueue(payload(7)).unwrap();
    pass(&site, &engine, &busy, 5, 0);
    let receipt = slow.try_receive().unwrap().unwrap().receipt();
    let head = engine.log().segments.active_number();
    pass(&site, &engine, &busy, 120, 0);
    assert!(engine.log().head() > head);
    engine.close().unwrap();

    let slow = open(&site).queue("slow").unwrap();
    assert_eq!((numbers(&slow), slow.peek(Page::first(1)).unwrap()[0].attempts()), (vec![7], 1));
    assert!(slow.try_receive().unwrap().is_none() && slow.extend(receipt, HOUR).unwrap());
}

#[test]
fn more_queues_than_marks_have_room_for_lose_nothing() {
    let site = Site::new();
    let engine = open(&site);
    let queues: Vec<_> = (0..80).map(|number| declare(&engine, &number.to_string())).collect();
    let busy = declare(&engine, "busy");
    pass(&site, &engine, &busy, 2, 0);
    for (number, queue) in queues.iter().enumerate() {
        queue.enqueue("").unwrap();
        ack_next(queue, usize::from(number < 79));
    }
    let head = engine.log().segments.active_number();
    pass(&site, &engine, &busy, 120, 0);
    assert!(engine.log().head() > head);
    engine.close().unwrap();
    assert_eq!(open(&site).queue("79").unwrap().stats().unwrap().ready, 1);
}
