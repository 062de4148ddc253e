//! A queue is rebuilt the same from its records in any order, if messages come before their states.

use super::{SECOND, Site, spec};
use crate::log::{Position, Record};
use crate::queue::Rebuild;
use crate::queue::record::{Decoded, Event, decode};
use crate::sync::shim::pin;
use crate::{Message, Nack, Page, Queue, Receive};

/// Leaves messages in every state, and windows, on both sides of a purge.
fn use_queue(jobs: &Queue) {
    for round in 0..2 {
        for number in 0..200 {
            let message = Message::new("x").priority(number % 3);
            let message = match number % 4 {
                0 => message.dedupe_key(format!("{round}-{number}")),
                1 => message.group((number % 7).to_string()),
                _ => message,
            };
            jobs.enqueue(message).unwrap();
        }
        for (index, lease) in jobs.receive_batch(Receive::up_to(90)).unwrap().iter().enumerate() {
            match index % 5 {
                0 | 1 => jobs.ack(lease.receipt()),
                2 => jobs.nack(lease.receipt(), Nack::After(SECOND)),
                3 => jobs.nack(lease.receipt(), Nack::DeadLetter(format!("reason {}", index % 2))),
                _ => jobs.extend(lease.receipt(), SECOND),
            }
            .unwrap();
        }
        if round == 0 {
            jobs.purge().unwrap();
        }
    }
}

fn contents(queue: &Queue) -> String {
    let (all, stats) = (Page::first(999), queue.stats().unwrap());
    let keys = (0..400).map(|index| queue.key_holder(&format!("{}-{}", index / 200, index % 200)));
    let counts = [stats.ready, stats.delayed, stats.leased, stats.dead, stats.bytes];
    format!("{:?}", (counts, queue.peek(all), queue.dead_letters(all), Vec::from_iter(keys)))
}

fn take(rebuild: &mut Rebuild, record: &Record<'_>) {
    match decode(record) {
        Some(Decoded::Message(stored)) => rebuild.add(&stored, record.position()),
        Some(Decoded::Event(event)) => rebuild.apply(event, record),
        None => {}
    }
}

#[test]
fn order_and_repeats_of_records_change_nothing() {
    let site = Site::new(spec().dedupe_window(SECOND));
    use_queue(&site.jobs);
    let (shared, guard, mut records) = (site.engine.shared(), pin(), Vec::new());
    let (mut position, end) =
        (Position::start_of(shared.log.head()), shared.log.published().unwrap());
    while position < end {
        let record = shared.log.read_unverified(position, &guard).unwrap();
        position = record.after();
        records.extend([record; 2]);
    }
    let needs_its_message = |record: &Record<'_>| {
        use Event::{Changed, Leased, Removed};
        matches!(
            decode(record),
            Some(Decoded::Event(Changed { .. } | Leased { .. } | Removed { .. }))
        )
    };
    for seed in 0..10 {
        fastrand::Rng::with_seed(seed).shuffle(&mut records);
        records.sort_by_key(needs_its_message);
        let mut rebuild = Rebuild::default();
        records.iter().for_each(|record| take(&mut rebuild, record));
        let state = rebuild.finish(site.jobs.state.number, &shared.log, &shared.alarms).unwrap();
        assert!(
            contents(&site.engine.handle(state.unwrap())) == contents(&site.jobs),
            "seed {seed}"
        );
    }

    let mut rebuild = Rebuild::default();
    records.iter().for_each(|record| take(&mut rebuild, record));
    rebuild.apply(Event::Dropped, &records[0]);
    assert!(!rebuild.declare_lost(spec()));
    assert!(rebuild.finish(1, &shared.log, &shared.alarms).unwrap().is_none());
}
