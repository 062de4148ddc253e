//! Which events a stream holds, and from which epochs.

use std::collections::VecDeque;

use super::index::{Entry, Index};
use super::record::{EventId, StoredEvent};
use crate::clock::Millis;
use crate::log::Position;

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
    /// It has no event at or below the floor.
    pub(super) index: Index,
    pub(super) floor: Edge,
    pub(super) visible: Edge,
    pub(super) written: Edge,
    /// Where each append after `visible` ends.
    pub(super) unsynced: VecDeque<Edge>,
    /// The first known event of each epoch, in order, from the floor's epoch on.
    pub(super) epochs: VecDeque<EventId>,
    /// Times never fall along a stream, so that the expired events are a prefix.
    pub(super) newest_time: Millis,
    /// Nor do those that readers see, whatever the wall clock does.
    pub(super) newest_wall_time: Millis,
    /// No event held is older.
    pub(super) oldest_time: Millis,
}

impl History {
    /// Adds the event after `written`, whose record is at `position`.
    #[inline]
    pub(super) fn push(&mut self, event: &StoredEvent<'_>, position: Position) {
        self.index.add(Entry::new(event, position, self.written.bytes));
        let bytes = self.written.bytes + event.payload.len() as u64;
        self.written = Edge { seq: event.id.seq, bytes };
        (self.newest_time, self.newest_wall_time) = (event.time, event.wall_time);
        if self.epochs.back().is_none_or(|last| last.epoch != event.id.epoch) {
            self.epochs.push_back(event.id);
        }
    }

    /// Makes the appends up to the event `tip` visible.
    pub(super) fn show_through(&mut self, tip: u64) {
        while let Some(&edge) = self.unsynced.front().filter(|edge| edge.seq <= tip) {
            self.visible = edge;
            self.unsynced.pop_front();
        }
    }

    /// The event with this sequence. Below the floor its epoch is unknown.
    pub(super) fn id_of(&self, seq: u64) -> EventId {
        let run = self.epochs.partition_point(|first| first.seq <= seq).checked_sub(1);
        let run = run.filter(|_| seq >= self.floor.seq);
        EventId { seq, epoch: run.map_or(0, |run| self.epochs[run].epoch) }
    }

    /// Removes the events before `floor`, at which a run ends or has been cut. Returns what
    /// [`Index::release_through`] does.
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
