//! What cold data costs in writes, files and visits.

use std::time::Duration;

use super::{HOUR, SEGMENT_BYTES, Site, ack_next, declare, numbers, pass_traffic, payload};
use crate::sync::shim::pin;
use crate::{Engine, ErrorKind, Message, Nack, Page, Receive, StreamSpec};

/// Passes traffic, and returns how many bytes compaction has copied meanwhile.
fn copied_bytes_beside_traffic(site: &Site, engine: &Engine, mut each: impl FnMut()) -> u64 {
    let (before, mut cold) = (site.files(".cold"), site.files(".cold"));
    for _ in 0..30 {
        pass_traffic(engine, 100);
        each();
        engine.reclaim_manually().unwrap();
        cold.extend(site.files(".cold"));
    }
    cold.values().sum::<u64>() - before.values().sum::<u64>()
}

/// All that would show if the engine wrote anything.
fn traces(site: &Site, engine: &Engine) -> impl PartialEq + std::fmt::Debug + use<> {
    (engine.log().segments.tail(&pin()), engine.log_stats().syncs, site.files(""))
}

#[test]
fn idle_backlog_and_retained_events_are_never_copied_and_hold_nothing_else_back() {
    let site = Site::new();
    let engine = site.open();
    let (idle, events) =
        (declare(&engine, "idle"), engine.declare_stream(StreamSpec::new("e")).unwrap());
    for number in 0..500 {
        idle.enqueue(payload(number)).unwrap();
        events.append(payload(number)).unwrap();
    }
    let copied_bytes = copied_bytes_beside_traffic(&site, &engine, || {});
    assert!(copied_bytes < SEGMENT_BYTES, "{copied_bytes}");
    let log_bytes: u64 = site.files(".log").values().sum();
    assert!(log_bytes < 1_100_000 + 3 * SEGMENT_BYTES, "{log_bytes}");
    engine.close().unwrap();

    let engine = site.open();
    assert!(numbers(&engine.queue("idle").unwrap()).into_iter().eq(0..500));
    assert_eq!(engine.stream("e").unwrap().stats().unwrap().bytes, 500_000);
}

#[test]
fn backlog_that_arrives_thinly_mixed_and_drains_in_order_is_copied_at_most_once() {
    let site = Site::new();
    let engine = site.open();
    let (slow, mut next) = (declare(&engine, "slow"), 0);
    let copied_bytes = copied_bytes_beside_traffic(&site, &engine, || {
        for _ in 0..20 {
            slow.enqueue(payload(next)).unwrap();
            pass_traffic(&engine, 4);
            next += 1;
        }
        if next > 300 {
            ack_next(&slow, 20);
        }
    });
    assert!((100_000..600 * 1100).contains(&copied_bytes), "{copied_bytes}");
    engine.close().unwrap();
    assert!(numbers(&site.open().queue("slow").unwrap()).into_iter().eq(300..600));
}

#[test]
fn idle_engine_with_dedupe_windows_writes_nothing_until_they_end() {
    let site = Site::new();
    let engine = site.open();
    let jobs = declare(&engine, "jobs");
    let keyed = |key: u32| Message::new("").dedupe_key(key.to_string());
    for keys in (0..5000).collect::<Vec<_>>().chunks(100) {
        jobs.enqueue_batch(keys.iter().map(|&key| keyed(key))).unwrap();
        ack_next(&jobs, 100);
    }
    let rest = |rounds| {
        for _ in 0..rounds {
            site.clock.advance(Duration::from_secs(1));
            engine.reclaim_manually().and(engine.flush_manually()).unwrap();
        }
    };
    rest(3);
    let before = traces(&site, &engine);
    rest(100);
    assert_eq!(traces(&site, &engine), before);
    assert!(jobs.enqueue(keyed(7)).unwrap().is_duplicate());

    site.clock.advance(HOUR);
    rest(1);
    assert!(engine.log_stats().segments <= 4, "{:?}", site.files(""));
}

#[test]
fn refusal_on_a_full_directory_touches_no_file() {
    let site = Site::new();
    let engine = site.open_with(&site.options.clone().max_disk_bytes(1 << 20)).unwrap();
    let jobs = declare(&engine, "jobs");
    while jobs.enqueue(payload(0)).is_ok() {}
    let before = traces(&site, &engine);
    (0..100)
        .for_each(|_| assert_eq!(jobs.enqueue(payload(0)).unwrap_err().kind(), ErrorKind::Full));
    assert_eq!(traces(&site, &engine), before);
}

#[test]
fn segments_grow_with_the_log_so_that_their_count_does_not() {
    let site = Site::new();
    let engine = site.open_with(&site.options.clone().segment_bytes(4096)).unwrap();
    let jobs = declare(&engine, "jobs");
    (0..16_000).for_each(|number| _ = jobs.enqueue(payload(number)).unwrap());
    // Three fit into 4 KiB.
    assert!(engine.log_stats().segments < 16_000 / 3 / 2, "{}", engine.log_stats().segments);
}

#[test]
fn states_counts_and_receipts_outlast_the_segments_and_the_run_that_wrote_them() {
    let site = Site::new();
    let engine = site.open();
    let jobs = declare(&engine, "jobs");
    jobs.enqueue(Message::new("purged").dedupe_key("purged")).unwrap();
    ack_next(&jobs, 1);
    jobs.enqueue("purged too").unwrap();
    jobs.purge().unwrap();
    jobs.enqueue(Message::new("acked").dedupe_key("acked")).unwrap();
    ack_next(&jobs, 1);
    let [.., last] = [0, 1, 2].map(|number| jobs.enqueue(payload(number)).unwrap().id());
    let leases = jobs.receive_batch(Receive::up_to(3)).unwrap();
    let receipts: Vec<_> = leases.into_iter().map(|lease| lease.receipt()).collect();
    jobs.nack(receipts[0], Nack::DeadLetter("why".into())).unwrap();
    engine.close().unwrap();

    let first = site.files(".log").into_keys().next().unwrap();
    for acked in [None, Some(receipts[2])] {
        let engine = site.open();
        acked.inspect(|&receipt| assert!(engine.queue("jobs").unwrap().ack(receipt).unwrap()));
        copied_bytes_beside_traffic(&site, &engine, || {});
        for _ in 0..2 {
            engine.reclaim_manually_at(crate::reclaim::Urgency::Desperate).unwrap();
        }
        assert!(!site.files(".log").contains_key(&first));
        engine.close().unwrap();
    }

    let jobs = site.open().queue("jobs").unwrap();
    assert_eq!((numbers(&jobs), jobs.stats().unwrap().discarded), (vec![1], 1));
    assert_eq!(jobs.dead_letters(Page::first(9)).unwrap()[0].reason(), "why");
    assert!(jobs.ack(receipts[1]).unwrap());
    let again = |key| jobs.enqueue(Message::new("again").dedupe_key(key)).unwrap();
    assert!(again("acked").is_duplicate() && !again("purged").is_duplicate());
    assert!(again("new").id().seq > last.seq);
}

#[test]
fn compaction_brings_a_directory_down_to_a_limit_that_has_been_lowered() {
    const LIMIT: u64 = 3 << 20;
    let site = Site::new();
    let engine = site.open();
    let idle = declare(&engine, "idle");
    for number in 0..2000 {
        idle.enqueue(payload(number)).unwrap();
        pass_traffic(&engine, number % 5 / 4 * 3);
    }
    engine.close().unwrap();
    assert!(site.files("").values().sum::<u64>() > LIMIT);

    let engine = site.open_with(&site.options.clone().max_disk_bytes(LIMIT)).unwrap();
    engine.queue("idle").unwrap().enqueue(payload(2000)).unwrap();
    assert!(engine.log_stats().disk_bytes <= LIMIT);
}
