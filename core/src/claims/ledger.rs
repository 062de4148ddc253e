//! The claims that are held, by key and by age. Live calls and replay change it in the same way.
//!
//! Any number of claims may share one time, and a prune's record removes them all at once. So a prune
//! raises `floor`, which hides them, and then sweeps them out of memory in slices.

use std::collections::BTreeSet;

use super::record::ClaimRecord;
use crate::clock::Millis;
use crate::collections::{Hashed, Id, StringMap};
use crate::log::Position;

/// How many claims one sweep frees.
const SWEPT_CLAIMS: u64 = 512;

#[derive(Default)]
pub(crate) struct Ledger {
    by_key: StringMap<Entry>,
    by_age: BTreeSet<(Millis, Id)>,
    floor: Millis,
    /// How many claims below the floor have left memory since [`take_pruned`](Self::take_pruned).
    pruned: u64,
    /// The time of the latest claim, even if it has been pruned.
    pub(crate) time: Millis,
}

#[derive(Clone, Copy)]
struct Entry {
    time: Millis,
    position: Position,
}

impl Ledger {
    /// Whether all that an unsynced record depends on has survived.
    pub(crate) fn supports(&self, change: ClaimRecord<'_>) -> bool {
        match change {
            // A copy of a claim whose transaction was lost would have its work skipped for good.
            ClaimRecord::Claimed { key, time, is_copy: true } => {
                self.entry(key).is_some_and(|entry| entry.time == time)
            }
            ClaimRecord::Claimed { .. } | ClaimRecord::Pruned { .. } => true,
        }
    }

    /// Takes in a record of the log. It replaces whatever earlier records have said.
    pub(crate) fn apply(&mut self, change: ClaimRecord<'_>, position: Position) {
        match change {
            ClaimRecord::Claimed { key, time, .. } => {
                // A prune removes only the claims before it in the log. Version 0.1.0 could make one
                // with an earlier time after a restart.
                self.floor = self.floor.min(time);
                self.insert(key, time, position);
            }
            ClaimRecord::Pruned { before } => {
                self.raise_floor(before);
                while !self.is_swept() {
                    self.sweep();
                }
                self.pruned = 0;
            }
        }
    }

    /// Takes in a cold record. Those come in any order, so their times alone decide.
    pub(crate) fn apply_cold(&mut self, change: ClaimRecord<'_>, position: Position) {
        if let ClaimRecord::Claimed { key, time, .. } = change
            && time < self.entry(key).map_or(self.floor, |entry| entry.time)
        {
            return self.time = self.time.max(time);
        }
        self.apply(change, position);
    }

    /// Every claim with an earlier time is gone, and every claim that is held has this time or a later
    /// one. It is never above what a record in the log has said.
    pub(crate) fn floor(&self) -> Millis {
        self.floor
    }

    /// Where the record of a claim is, if it is held.
    pub(crate) fn position(&self, key: &str) -> Option<Position> {
        self.entry(key).filter(|entry| entry.time >= self.floor).map(|entry| entry.position)
    }

    /// It counts the claims that have yet to be swept too.
    #[cfg(feature = "testing")]
    pub(super) fn len(&self) -> usize {
        self.by_age.len()
    }

    /// Replaces any entry for the key: one that has yet to be swept, or in replay a copy's original or a
    /// claim whose prune was lost.
    pub(super) fn insert(&mut self, key: &str, time: Millis, position: Position) {
        let (new, mut is_new) = (Entry { time, position }, false);
        let (id, entry) = self.by_key.find_or_insert_with(Hashed::new(key), || {
            is_new = true;
            new
        });
        let old = std::mem::replace(entry, new);
        if !is_new {
            self.pruned += u64::from(old.time < self.floor);
            self.by_age.remove(&(old.time, id));
        }
        self.time = self.time.max(time);
        self.by_age.insert((time, id));
    }

    /// Points a claim at its copy, if it is held and its record is still the one at `from`.
    pub(crate) fn move_record(&mut self, key: &str, from: Position, to: Position) -> bool {
        let found = self.by_key.find(Hashed::new(key));
        let entry = found.and_then(|id| self.by_key.get_mut(id)).map(|(_, entry)| entry);
        let entry = entry.filter(|entry| entry.position == from && entry.time >= self.floor);
        entry.map(|entry| entry.position = to).is_some()
    }

    /// The time just after the oldest `count` claims made before `cutoff`. `None` if there are none.
    pub(super) fn end_of_oldest(&self, count: usize, cutoff: Millis) -> Option<Millis> {
        let times = self.by_age.iter().map(|entry| entry.0);
        times.take_while(|&time| time < cutoff).take(count).last().map(|time| time.plus(1))
    }

    /// Removes the claims made before a time, and leaves their memory to [`sweep`](Self::sweep).
    pub(super) fn raise_floor(&mut self, before: Millis) {
        self.floor = self.floor.max(before);
    }

    pub(super) fn is_swept(&self) -> bool {
        self.by_age.first().is_none_or(|oldest| oldest.0 >= self.floor)
    }

    /// Frees a slice of the claims below the floor.
    pub(super) fn sweep(&mut self) {
        let end = self.pruned + SWEPT_CLAIMS;
        while self.pruned < end
            && !self.is_swept()
            && let Some((_, id)) = self.by_age.pop_first()
        {
            self.by_key.remove(id);
            self.pruned += 1;
        }
    }

    pub(super) fn take_pruned(&mut self) -> u64 {
        std::mem::take(&mut self.pruned)
    }

    /// Even one that has yet to be swept.
    fn entry(&self, key: &str) -> Option<&Entry> {
        self.by_key.get(self.by_key.find(Hashed::new(key))?).map(|(_, entry)| entry)
    }
}
