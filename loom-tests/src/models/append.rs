//! Extents, side chunks, segment changes and the published prefix.

use std::sync::Arc;

use super::{check, spawn};
use crate::api::Durability;
use crate::log::{Encode, Log, Position, SpaceClass};
use crate::memory::Memory;
use crate::shim::pin;

/// A record of 32 bytes, filled with its own number.
pub(super) struct Note(pub(super) u8);

impl Encode for Note {
    fn tag(&self) -> (u8, u8, u32) {
        (16, 0, self.0.into())
    }

    fn body_bytes(&self) -> usize {
        16
    }

    fn encode(&self, body: &mut [u8]) {
        body.fill(self.0);
    }
}

/// `SpaceClass::Grow` goes to the tail, and `SpaceClass::Free` to the side chunk.
pub(super) fn append(log: &Log, class: SpaceClass, notes: &[u8]) -> Position {
    loop {
        let add_all = |writer: &mut crate::log::Writer<'_>| {
            notes.iter().fold(Position::default(), |_, &note| writer.add(&Note(note)))
        };
        match log.append(class, &pin(), add_all) {
            Ok(position) => return position,
            Err(demand) => log.allocator().grow(demand).unwrap(),
        }
    }
}

/// The notes in the published prefix, sorted. Every record there must be whole.
fn published_notes(log: &Log) -> Vec<u8> {
    let (mut position, end, guard) =
        (Position::start_of(log.head()), log.published().unwrap(), pin());
    let mut notes = Vec::new();
    while position < end {
        let record = log.read_unverified(position, &guard).unwrap();
        assert!(record.is_intact());
        notes.extend(record.body().first());
        position = record.after();
    }
    notes.sort_unstable();
    notes
}

fn race(log: &Arc<Log>, class: SpaceClass, notes: &'static [u8]) -> loom::thread::JoinHandle<()> {
    let log = log.clone();
    spawn(move || {
        for &note in notes {
            append(&log, class, &[note]);
        }
    })
}

#[test]
fn appends_across_a_segment_change_are_all_there_once() {
    check(2, || {
        // Room for two notes in the first segment.
        let (log, _) = Memory::default().open(Durability::Process, 160);
        let writers =
            [race(&log, SpaceClass::Grow, &[1, 2]), race(&log, SpaceClass::Grow, &[3, 4])];
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        assert_eq!(published_notes(&log), [1, 2, 3, 4]);
        assert_eq!(log.published().unwrap(), log.segments.tail(&pin()));
    });
}

#[test]
fn published_prefix_never_passes_an_unfinished_batch() {
    check(3, || {
        let (log, _) = Memory::default().open(Durability::Process, 512);
        let single = race(&log, SpaceClass::Grow, &[1]);
        let batch = spawn({
            let log = log.clone();
            move || append(&log, SpaceClass::Grow, &[2, 3])
        });
        let notes = published_notes(&log);
        assert_eq!(notes.contains(&2), notes.contains(&3));
        single.join().unwrap();
        batch.join().unwrap();
    });
}

#[test]
fn closing_the_side_chunk_under_its_writers_loses_no_record_and_leaves_no_gap() {
    check(2, || {
        let (log, _) = Memory::default().open(Durability::Process, 288);
        let writers = [race(&log, SpaceClass::Free, &[1, 2]), race(&log, SpaceClass::Free, &[3])];
        published_notes(&log);
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        assert_eq!(published_notes(&log), [1, 2, 3]);
        assert_eq!(log.published().unwrap(), log.segments.tail(&pin()));
    });
}
