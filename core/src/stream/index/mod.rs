//! Where a stream's events lie in the log, in about a hundred bytes for each [`Run`] of them.
//!
//! The index knows where each run starts, and what holds at its end. The rest is in the events' own records,
//! which a [`Walk`] reads with the stream unlocked.

mod gaps;
mod run;
mod walk;

use std::collections::BTreeMap;
use std::mem;

pub(super) use run::{Entry, Point};
pub(super) use walk::{Found, Walk};

use crate::log::Position;
use run::Run;

/// How many runs are freed at once.
const FREED_RUNS: usize = 128;

/// Runs never overlap. Only skipped damage leaves holes between them.
#[derive(Default)]
pub(super) struct Index {
    /// By the sequence of their first events.
    runs: BTreeMap<u64, Box<Run>>,
}

impl Index {
    /// Adds an event, unless it is there already. Replay does not know the running totals, and calls
    /// [`add_up`](Self::add_up) at its end.
    #[inline]
    pub(super) fn add(&mut self, entry: Entry) {
        let seq = entry.point.seq;
        let before = match self.runs.last_entry().filter(|last| *last.key() <= seq) {
            Some(last) => Some(last.into_mut()),
            None => self.runs.range_mut(..=seq).next_back().map(|(_, run)| run),
        };
        if !before.is_some_and(|run| seq <= run.end.seq || run.extend(&entry)) {
            self.runs.insert(seq, Run::new(&entry).into());
        }
    }

    /// Works out the running totals from 0, and returns the last.
    pub(super) fn add_up(&mut self) -> u64 {
        self.runs.values_mut().fold(0, |bytes_before, run| run.count_from(bytes_before))
    }

    pub(super) fn first_seq(&self) -> Option<u64> {
        self.runs.keys().next().copied()
    }

    /// A walk of each run that has an event after `seq`. The first may begin before that.
    pub(super) fn after(&self, seq: u64) -> impl Iterator<Item = Walk> {
        let around = self.runs.range(..=seq).next_back().filter(|(_, run)| run.end.seq > seq);
        around.into_iter().chain(self.runs.range(seq + 1..)).map(|(_, run)| run.walk())
    }

    /// A walk of the run that begins with the event `seq`, if the record of that is at `position`.
    pub(super) fn starting_at(&self, seq: u64, position: Position) -> Option<Walk> {
        self.runs.get(&seq).filter(|run| run.start == position).map(|run| run.walk())
    }

    /// The [end](Run::end) of the last run for which `is_passed`. That holds of all before it, and of none after.
    pub(super) fn last_passed(&self, is_passed: impl Fn(Point) -> bool) -> Option<Point> {
        let is_passed = |run: &&Run| {
            #[cfg(test)]
            super::tests::touch(1);
            is_passed(run.end)
        };
        let mut passed = self.runs.values().next().map(Box::as_ref).filter(is_passed)?.end;
        // No run that begins here or later has passed.
        let mut limit = self.runs.keys().next_back()? + 1;
        while passed.seq + 1 < limit {
            let middle = (passed.seq + 1).midpoint(limit);
            let run = self.runs.range(middle..limit).next().map(|(_, run)| &**run);
            match run.filter(is_passed) {
                Some(run) => passed = run.end,
                None => limit = middle,
            }
        }
        Some(passed)
    }

    /// Takes the events that `walk` has passed off the front of its run. False, with nothing done, if that run has
    /// been cut or moved since the walk began.
    pub(super) fn cut(&mut self, walk: &Walk) -> bool {
        let (first, start) = walk.origin;
        if self.runs.get(&first).is_none_or(|run| run.start != start) {
            return false;
        }
        if walk.seq > first
            && let Some(mut run) = self.runs.remove(&first).filter(|run| walk.seq <= run.end.seq)
        {
            run.cut(walk);
            self.runs.insert(walk.seq, run);
        }
        true
    }

    /// Lets go of the runs that hold nothing after `seq`. If those are many, it returns most of them,
    /// for the caller to have freed outside the lock.
    #[inline]
    #[must_use]
    pub(super) fn release_through(&mut self, seq: u64) -> Option<Self> {
        for _ in 0..FREED_RUNS {
            self.runs.first_entry().filter(|first| first.get().end.seq <= seq)?.remove();
        }
        // It makes no walk, since replay calls it before the running totals are known.
        let around = self.runs.range(..=seq).next_back().filter(|(_, run)| run.end.seq > seq);
        let rest = self.runs.split_off(&around.map_or(seq + 1, |(&first, _)| first));
        Some(Self { runs: mem::replace(&mut self.runs, rest) })
    }
}
