//! Which events a stream holds, and from which epochs.

use std::collections::VecDeque;

use super::index::{Entry, Index};
use super::record::EventId;
use crate::clock::Millis;

/// How many events a trim steps over one by one, as after an append, before it searches instead.
const WALKED_EVENTS: usize = 32;

/// A point between two events.
#[derive(Clone, Copy, Default)]
pub(super) struct Edge {
    /// The event before it.
    pub(super) seq: u64,
    /// A running total of the payloads before it. Only differences mean anything.
    pub(super) bytes: u64,
}

/// Holds the events after `floor` up to `written`. Those after `visible` still wait for their sync.
#[derive(Default)]
pub(super) struct History {
    pub(super) index: Index,
    pub(super) floor: Edge,
    pub(super) visible: Edge,
    pub(super) written: Edge,
    /// The first known event of each epoch, in order, from the floor's epoch on.
    pub(super) epochs: VecDeque<EventId>,
    /// Times never fall along a stream, so that the expired events are a prefix.
    pub(super) newest_time: Millis,
    /// No event held is older.
    pub(super) oldest_time: Millis,
}

impl History {
    /// Adds the event after `written`.
    #[inline]
    pub(super) fn push(&mut self, epoch: u32, entry: Entry) {
        let seq = self.written.seq + 1;
        self.index.set(seq, entry, self.written.bytes);
        self.written = Edge { seq, bytes: self.written.bytes + u64::from(entry.payload_bytes) };
        if self.epochs.back().is_none_or(|last| last.epoch != epoch) {
            self.epochs.push_back(EventId { seq, epoch });
        }
    }

    /// The event with this sequence. Below the floor its epoch is unknown.
    pub(super) fn id_of(&self, seq: u64) -> EventId {
        let run = self.epochs.partition_point(|first| first.seq <= seq).checked_sub(1);
        let run = run.filter(|_| seq >= self.floor.seq);
        EventId { seq, epoch: run.map_or(0, |run| self.epochs[run].epoch) }
    }

    /// The point just after `seq`, which is from the floor to `written`.
    #[inline]
    pub(super) fn edge(&self, seq: u64) -> Edge {
        let total = (seq < self.written.seq).then(|| self.index.total_through(seq)).flatten();
        Edge { seq, bytes: total.unwrap_or(self.written.bytes) }
    }

    /// The lowest floor at which the visible events fit, or only the newest is left. `None` if they fit
    /// already.
    #[inline]
    pub(super) fn floor_within(&self, max_bytes: u64) -> Option<Edge> {
        let (mut floor, visible) = (self.floor, self.visible);
        let is_enough = |floor: Edge| visible.bytes - floor.bytes <= max_bytes;
        if is_enough(floor) {
            return None;
        }
        let older = self.index.after(floor.seq).take_while(|event| event.0 < visible.seq);
        for (seq, entry) in older.take(WALKED_EVENTS) {
            floor = Edge { seq, bytes: floor.bytes + u64::from(entry.payload_bytes) };
            if is_enough(floor) {
                return Some(floor);
            }
        }
        // `floor` is too low, and `high` is enough or is the highest that leaves the newest event.
        let mut high = self.edge(visible.seq - 1);
        while high.seq - floor.seq > 1 {
            let middle = self.edge(floor.seq.midpoint(high.seq));
            *(if is_enough(middle) { &mut high } else { &mut floor }) = middle;
        }
        Some(high)
    }

    /// Removes the events before `floor`. Returns what [`Index::release_through`] does.
    #[inline]
    #[must_use]
    pub(super) fn raise_floor(&mut self, floor: Edge) -> Option<Index> {
        debug_assert!((self.floor.seq..=self.visible.seq).contains(&floor.seq));
        self.floor = floor;
        while self.epochs.get(1).is_some_and(|next| next.seq <= floor.seq) {
            self.epochs.pop_front();
        }
        self.index.release_through(floor.seq)
    }
}
