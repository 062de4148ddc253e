//! The events that one look at the index has found.

use std::collections::VecDeque;

use super::index::{Found, Index, Walk};
use crate::log::{Log, Place, Position};
use crate::sync::shim::Guard;

/// How many events are looked up under the lock at once. Their records are read outside it.
pub(super) const PAGE_EVENTS: usize = 256;

/// Only a hint once the stream is unlocked, since compaction may move the records.
#[derive(Default)]
pub(super) struct Page {
    walks: VecDeque<Walk>,
    last_seq: u64,
}

impl Page {
    /// Takes the events after `after` up to `last_seq`.
    pub(super) fn fill(&mut self, index: &Index, after: u64, last_seq: u64) {
        self.clear();
        self.last_seq = last_seq;
        for walk in index.after(after).take(if last_seq > after { usize::MAX } else { 0 }) {
            let is_last = walk.last_seq >= last_seq;
            self.walks.push_back(walk);
            if is_last {
                break;
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.walks.clear();
    }

    /// The sequence and the position of the record that is read next.
    pub(super) fn front(&self) -> Option<(u64, Position)> {
        self.walks.front().map(|walk| (walk.seq, walk.position))
    }

    /// The last sequence of the first run.
    pub(super) fn end_of_run(&self) -> Option<u64> {
        self.walks.front().map(|walk| walk.last_seq)
    }

    /// Steps to the event `seq` of the first run, whose segment is that of `place`.
    pub(super) fn peek<'g>(&mut self, seq: u64, place: Place<'g>) -> Option<Found<'g>> {
        self.walks.front_mut()?.pass_while(place, |point| point.seq < seq)
    }

    /// The event `seq`, which follows those that were taken before.
    #[inline]
    pub(super) fn take<'g>(
        &mut self,
        seq: u64,
        log: &'g Log,
        guard: &'g Guard,
    ) -> Option<Found<'g>> {
        while self.walks.front().is_some_and(|walk| walk.last_seq < seq) {
            self.walks.pop_front();
        }
        let walk =
            self.walks.front_mut().filter(|walk| (walk.seq..=self.last_seq).contains(&seq))?;
        let found = walk.pass_while(log.locate(walk.position, guard)?, |point| point.seq < seq)?;
        walk.pass(&found.entry);
        Some(found)
    }
}
