//! What a follower needs to read a new event without the stream's lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::clock::Millis;
use crate::log::Position;
use crate::stream::history::Edge;

/// As many as a follower of the default capacity can be behind while it is live.
const EVENTS: u64 = 1024;

/// Written under the stream's lock. All of it is `Relaxed`, and pairs with nothing of its own: a follower
/// reads it after the `Tip`, which is raised after these writes.
///
/// A position is a hint. A later event may have taken its slot, or compaction may have moved the record,
/// so the reader checks the record that it finds, and asks under the lock if that is not the one.
pub(crate) struct Recent {
    positions: Box<[AtomicU64]>,
    /// The two fields of an [`Edge`]. Padded, since each append to a full stream raises the second.
    floor: CachePadded<[AtomicU64; 2]>,
    /// 0 for no limit.
    max_age_ms: AtomicU64,
}

impl Recent {
    pub(crate) fn new() -> Self {
        let positions = (0..EVENTS).map(|_| AtomicU64::new(0)).collect();
        Self { positions, floor: Default::default(), max_age_ms: AtomicU64::new(0) }
    }

    #[inline]
    pub(crate) fn add(&self, seq: u64, position: Position) {
        self.positions[(seq % EVENTS) as usize].store(position.0, Relaxed);
    }

    #[inline]
    pub(in crate::stream) fn set_floor(&self, Edge { seq, bytes }: Edge) {
        for (cell, value) in self.floor.iter().zip([seq, bytes]) {
            // A store would take the line from every follower, even if it changed nothing.
            if cell.load(Relaxed) != value {
                cell.store(value, Relaxed);
            }
        }
    }

    pub(crate) fn set_max_age(&self, max_age_ms: Option<u64>) {
        self.max_age_ms.store(max_age_ms.unwrap_or(0), Relaxed);
    }

    /// Where the event `seq` may be. It is at or before `tip`.
    #[inline]
    pub(super) fn hint(&self, seq: u64, tip: u64) -> Option<Position> {
        let position = Position(self.positions[(seq % EVENTS) as usize].load(Relaxed));
        (tip - seq < EVENTS && position != Position::default()).then_some(position)
    }

    /// Whether retention may have removed the event `seq`, which follows a running total of `bytes`.
    #[inline]
    pub(super) fn may_be_trimmed(&self, seq: u64, bytes: u64) -> bool {
        seq <= self.floor[0].load(Relaxed) || bytes < self.floor[1].load(Relaxed)
    }

    /// Whether an event of this `time` has reached its age, which the floor may not show yet.
    #[inline]
    pub(super) fn is_expired(&self, time: Millis, now: impl FnOnce() -> Millis) -> bool {
        let max_age_ms = self.max_age_ms.load(Relaxed);
        max_age_ms != 0 && time.plus(max_age_ms) <= now()
    }
}
