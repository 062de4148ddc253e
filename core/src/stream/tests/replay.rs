//! Cold records, which replay meets in any order, and moving records.

use super::touched;
use crate::clock::Millis;
use crate::log::Position;
use crate::stream::record::{EventId, StoredEvent, StreamRecord};
use crate::stream::{Contents, Rebuild};

const DECLARED: StreamRecord<'_> =
    StreamRecord::Declared { name: "s", max_bytes: 0, max_age_ms: 0, window_ms: 0 };

/// Each hundred events are of one epoch.
fn id(seq: u64) -> EventId {
    EventId { seq, epoch: 1 + seq as u32 / 100 }
}

fn event(seq: u64) -> StreamRecord<'static> {
    let payload = &[0; 7][..seq as usize % 7];
    StreamRecord::Event(StoredEvent {
        id: id(seq),
        time: Millis(seq),
        payload,
        ..Default::default()
    })
}

fn trimmed(seq: u64) -> StreamRecord<'static> {
    StreamRecord::Trimmed { id: id(seq), wall_time: Millis(0) }
}

fn committed(seq: u64, version: u64) -> StreamRecord<'static> {
    StreamRecord::Committed { name: "me", id: id(seq), version, is_copy: false }
}

/// Above every position of the log, as those of cold files are.
fn cold(number: u64) -> Position {
    Position(1 << 63 | number << 4)
}

/// Each event that is held, and the size of the payloads from there on.
fn held(contents: &Contents) -> Vec<(EventId, u64)> {
    let history = &contents.history;
    let events = history.index.after(0).flat_map(|walk| {
        let bytes_before = move |seq| walk.bytes + (walk.seq..seq).map(|seq| seq % 7).sum::<u64>();
        (walk.seq..=walk.last_seq).map(move |seq| (seq, bytes_before(seq)))
    });
    // Retention cuts a run that begins before the floor.
    let events = events.filter(|&(seq, _)| seq > contents.logged_floor.0);
    events.map(|(seq, bytes)| (history.id_of(seq), history.visible.bytes - bytes)).collect()
}

#[test]
fn cold_records_in_any_order_and_twice_give_the_same_stream() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (floor, tip) = (random.u64(1..400), random.u64(400..700));
        let mut records: Vec<_> = (random.u64(1..=floor)..=tip).map(event).collect();
        records.extend([DECLARED, committed(5, 1), committed(9, 3), committed(300, 2)]);
        records.extend([floor / 2, floor].map(trimmed));
        records.extend(random.choose_multiple(records.clone(), 100));
        random.shuffle(&mut records);

        let mut rebuild = Rebuild::default();
        records.into_iter().zip(0..).for_each(|(one, at)| rebuild.apply_cold(one, cold(at)));
        for (one, at) in [trimmed(floor), event(tip + 1)].into_iter().zip(1..) {
            assert!(rebuild.supports(one, 0), "seed {seed}");
            rebuild.apply(one, Position(at));
        }
        assert!(rebuild.supports(committed(10, 4), 0) && rebuild.time == Millis(tip + 1));

        let contents = rebuild.into_contents().unwrap();
        let from = |first| (id(first), (first..=tip + 1).map(|seq| seq % 7).sum());
        assert_eq!(held(&contents), (floor + 1..=tip + 1).map(from).collect::<Vec<_>>());
        assert_eq!(contents.history.id_of(floor), id(floor));
        assert_eq!(contents.logged_floor, (floor, Position(1)));
        assert_eq!(contents.named.get("me").unwrap().id, id(9));
        let kept = contents.history.index.after(0).map(|walk| walk.last_seq).min();
        assert!(kept > Some(floor), "seed {seed}");
    }
}

#[test]
fn dropped_stream_keeps_nothing() {
    let mut rebuild = Rebuild::default();
    for one in [DECLARED, event(1), committed(1, 1)] {
        rebuild.apply_cold(one, cold(1));
    }
    assert_eq!(touched(|| rebuild.apply(StreamRecord::Dropped, Position(1))).1, 1);
    assert!(rebuild.time == Millis(1) && rebuild.into_contents().is_none());
}

#[test]
fn one_trim_may_release_very_many_runs() {
    for floor in [400, 401] {
        let mut rebuild = Rebuild::default();
        rebuild.apply(DECLARED, Position(1));
        // Each pair lies before the last, so it is a run of its own.
        (1..=410).for_each(|seq: u64| {
            rebuild
                .apply_cold(event(seq), cold(100_000 - seq.div_ceil(2) * 100 + (1 - seq % 2) * 50))
        });
        rebuild.apply(trimmed(floor), Position(2));
        let contents = rebuild.into_contents().unwrap();
        assert_eq!(contents.history.index.first_seq(), Some(401));
        assert!(held(&contents).iter().map(|event| event.0.seq).eq(floor + 1..=410));
    }
}
