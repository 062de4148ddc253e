//! The claims that are held, by key and by age. Live calls and replay change it in the same way.

use std::collections::{BTreeSet, HashMap};

use super::key::Key;
use super::record::ClaimRecord;
use crate::clock::Millis;
use crate::log::{Encode, Position};

#[derive(Default)]
pub(crate) struct Ledger {
    by_key: HashMap<Key, Entry>,
    by_age: BTreeSet<(Millis, Key)>,
    /// The space that their records take.
    stored_bytes: u64,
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
                self.by_key.get(key).is_some_and(|entry| entry.time == time)
            }
            ClaimRecord::Claimed { .. } | ClaimRecord::Pruned { .. } => true,
        }
    }

    /// Takes in a replayed record.
    pub(crate) fn apply(&mut self, change: ClaimRecord<'_>, position: Position) {
        match change {
            ClaimRecord::Claimed { key, time, .. } => self.insert(Key::stored(key), time, position),
            ClaimRecord::Pruned { before } => _ = self.prune(before),
        }
    }

    /// Where the record of a claim is, if it is held.
    pub(super) fn position(&self, key: &str) -> Option<Position> {
        self.by_key.get(key).map(|entry| entry.position)
    }

    pub(super) fn floor(&self) -> Millis {
        self.by_age.first().map_or(Millis::NEVER, |it| it.0)
    }

    /// Replaces any entry for the key: replay meets copies, and claims made after a prune that was lost.
    pub(super) fn insert(&mut self, key: Key, time: Millis, position: Position) {
        if let Some((old_key, old)) = self.by_key.remove_entry(&key) {
            self.stored_bytes -= record_bytes(&old_key);
            self.by_age.remove(&(old.time, old_key));
        }
        self.stored_bytes += record_bytes(&key);
        self.time = self.time.max(time);
        self.by_key.insert(key.clone(), Entry { time, position });
        self.by_age.insert((time, key));
    }

    pub(super) fn move_record(&mut self, key: &str, position: Position) {
        if let Some(entry) = self.by_key.get_mut(key) {
            entry.position = position;
        }
    }

    /// The time just after the oldest `count` claims made before `cutoff`. `None` if there are none.
    pub(super) fn end_of_oldest(&self, count: usize, cutoff: Millis) -> Option<Millis> {
        let times = self.by_age.iter().map(|entry| entry.0);
        times.take_while(|&time| time < cutoff).take(count).last().map(|time| time.plus(1))
    }

    /// Removes the claims made before a time, and counts them.
    pub(super) fn prune(&mut self, before: Millis) -> u64 {
        let mut count = 0;
        while self.by_age.first().is_some_and(|oldest| oldest.0 < before)
            && let Some((_, key)) = self.by_age.pop_first()
        {
            self.by_key.remove(&key);
            self.stored_bytes -= record_bytes(&key);
            count += 1;
        }
        if self.by_key.len() < self.by_key.capacity() / 8 {
            self.by_key.shrink_to(self.by_key.len() * 2);
        }
        count
    }
}

fn record_bytes(key: &Key) -> u64 {
    ClaimRecord::Claimed { key: key.as_str(), time: Millis(0), is_copy: false }.framed_bytes()
        as u64
}
