//! Payloads that outlive their segments.

use bytes::Bytes;

use super::{Site, declare, payload};
use crate::Engine;
use crate::reclaim::Urgency;

const SEGMENT_BYTES: u64 = 256 << 10;

/// Passes a segment's worth of messages, and returns the payload of one with `bytes`.
fn keep_one(engine: &Engine, mark: u8, bytes: usize) -> Bytes {
    let jobs = declare(engine, "jobs");
    let mut payloads = [50_001, bytes, 200_000].map(|bytes| {
        jobs.enqueue(vec![mark; bytes]).unwrap();
        let lease = jobs.try_receive().unwrap().unwrap();
        assert!(jobs.ack(lease.receipt()).unwrap());
        lease.payload().clone()
    });
    std::mem::take(&mut payloads[1])
}

fn pinned_bytes(engine: &Engine) -> u64 {
    drop(keep_one(engine, 0, 0));
    drop(keep_one(engine, 0, 0));
    engine.reclaim_manually().unwrap();
    engine.log().await_deleted();
    engine.log_stats().pinned_bytes
}

#[test]
#[cfg(target_os = "linux")]
fn payload_pins_its_own_pages_and_not_its_segment() {
    let site = Site::new();
    let engine = site.open_with(&site.options.clone().segment_bytes(SEGMENT_BYTES)).unwrap();
    let mut kept: Vec<_> =
        (1..=20).map(|mark| keep_one(&engine, mark, 2000 * mark as usize)).collect();
    while !kept.is_empty() {
        let held_bytes: usize = kept.iter().map(Bytes::len).sum();
        let slack_bytes = kept.len() * ((32 << 10) + rustix::param::page_size());
        let pinned_bytes = pinned_bytes(&engine) as usize;
        assert!((held_bytes..held_bytes + slack_bytes).contains(&pinned_bytes), "{pinned_bytes}");
        assert!(kept.iter().zip(1..).all(|(payload, mark)| payload.iter().all(|&it| it == mark)));
        kept.truncate(kept.len() / 2);
    }
    assert_eq!(pinned_bytes(&engine), 0);
}

#[test]
fn payloads_are_copied_once_they_pin_a_share_of_the_limit() {
    const LIMIT: u64 = 32 << 20;
    let site = Site::new();
    let options = site.options.clone().segment_bytes(SEGMENT_BYTES).max_disk_bytes(LIMIT);
    let engine = site.open_with(&options).unwrap();
    let keep = |count| {
        let one = |_| (keep_one(&engine, 7, 40_000), engine.reclaim_manually().unwrap()).0;
        (0..count).map(one).collect::<Vec<_>>()
    };
    let (_first, before) = (keep(60), pinned_bytes(&engine));
    assert!((LIMIT / 16..LIMIT / 8).contains(&before), "{before}");
    let (more, after) = (keep(20), pinned_bytes(&engine));
    assert_eq!(after, before);
    assert!(more.iter().all(|payload| payload[..] == [7; 40_000]));
}

#[test]
fn payload_of_an_earlier_run_outlasts_what_the_next_does_to_its_segment() {
    let site = Site::new();
    let open = || site.open_with(&site.options.clone().segment_bytes(SEGMENT_BYTES)).unwrap();
    let receive = |engine: &Engine| {
        let jobs = declare(engine, "jobs");
        let lease = jobs.try_receive().unwrap().unwrap();
        assert!(jobs.ack(lease.receipt()).unwrap());
        lease.payload().clone()
    };
    let engine = open();
    // So that the next segment holds nothing that outlives the messages.
    drop(keep_one(&engine, 0, 0));
    declare(&engine, "jobs").enqueue_batch([vec![1; 99_000], vec![2; 99_000]]).unwrap();
    let earlier = receive(&engine);
    engine.close().unwrap();

    let engine = open();
    let later = receive(&engine);
    assert!(pinned_bytes(&engine) >= 2 * 99_000);
    assert!(earlier[..] == [1; 99_000] && later[..] == [2; 99_000]);
}

#[test]
fn segment_is_reused_only_if_no_payload_points_into_it() {
    let site = Site::new();
    let engine = site.open_with(&site.options.clone().segment_bytes(SEGMENT_BYTES)).unwrap();
    let jobs = declare(&engine, "jobs");
    let (mut kept, mut most_pooled) = (Vec::new(), 0);
    for number in 0..6000 {
        jobs.enqueue(payload(number)).unwrap();
        let lease = jobs.try_receive().unwrap().unwrap();
        assert!(jobs.ack(lease.receipt()).unwrap());
        kept.extend((number % 1000 == 0).then(|| (number, lease.payload().clone())));
        if number % 500 == 499 {
            engine.reclaim_manually_at(Urgency::Routine).unwrap();
            most_pooled = most_pooled.max(site.files(".free").len());
        }
    }
    assert!((1..5).contains(&most_pooled), "{most_pooled}");
    assert!(kept.iter().all(|(number, kept)| *kept == payload(*number)));
    engine.close().unwrap();
    assert!(site.files(".free").is_empty());
}
