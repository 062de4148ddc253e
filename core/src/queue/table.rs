//! The table: every message that is not plain or not on its first delivery. It is a plain,
//! single-threaded structure, which each queue keeps behind a lock.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::entry::{Entry, Key};
use super::index::Index;
use super::key_map::Hashed;
use super::keys::{Holder, Keys};
use super::order::{Rank, Seq};
use super::rules::Rules;
use super::seq_set::SeqSet;
use super::state::State;
use super::tally::{Size, Totals};
use crate::clock::Millis;
use crate::log::Position;

/// How many boxes of removed entries are kept for new ones.
const SPARE_ENTRIES: usize = 1024;

#[derive(Default)]
pub(super) struct Table {
    entries: HashMap<Seq, Box<Entry>, BuildHasherDefault<SeqHasher>>,
    #[allow(clippy::vec_box, reason = "the boxes are what is kept")]
    spare: Vec<Box<Entry>>,
    /// The entries' numbers, hidden ones included.
    order: SeqSet,
    pub(super) index: Index,
    pub(super) keys: Keys,
    /// Where the queue's declaration is.
    pub(super) declared_at: Position,
    pub(super) discarded: u64,
    /// The deliveries and acks that went through the table.
    pub(super) passed: Totals,
    /// The totals last reported. Calls in flight blur a reading, and a counter must never fall.
    pub(super) reported: Totals,
}

impl Table {
    #[inline]
    pub(super) fn get(&self, seq: Seq) -> Option<&Entry> {
        self.entries.get(&seq).map(|entry| &**entry)
    }

    /// Hidden entries included.
    pub(super) fn from(&self, seq: Seq) -> impl Iterator<Item = (Seq, &Entry)> {
        self.order.from(seq).filter_map(|seq| Some((seq, self.get(seq)?)))
    }

    /// An entry that is not in the table yet.
    #[inline(always)]
    pub(super) fn entry(
        &mut self,
        position: Position,
        size: Size,
        priority: u8,
        state: State,
    ) -> Box<Entry> {
        let (group, key, is_hidden, is_logged) = (None, None, false, true);
        let entry = Entry { position, size, priority, state, group, key, is_hidden, is_logged };
        let Some(mut spare) = self.spare.pop() else { return Box::new(entry) };
        *spare = entry;
        spare
    }

    /// Gives a new entry its place in its group, and its dedupe key.
    #[inline]
    pub(super) fn enrol(
        &mut self,
        seq: Seq,
        epoch: u32,
        entry: &mut Entry,
        group: Option<&str>,
        key: Option<Hashed<&str>>,
    ) {
        if let Some(name) = key.map(Hashed::shared) {
            self.keys.take(&name, Holder { seq, epoch, until: Millis::NEVER });
            entry.key = Some(Key { name, epoch });
        }
        entry.group = group.map(|name| self.index.groups.join(name));
    }

    pub(super) fn insert(&mut self, seq: Seq, entry: Box<Entry>, rules: &Rules) {
        if !entry.is_hidden {
            self.index.link(seq, &entry, rules);
        }
        self.order.insert((), seq);
        self.entries.insert(seq, entry);
    }

    pub(super) fn reveal(&mut self, seq: Seq, rules: &Rules) {
        if let Some(entry) = self.entries.get_mut(&seq).filter(|entry| entry.is_hidden) {
            entry.is_hidden = false;
            self.index.link(seq, entry, rules);
        }
    }

    pub(super) fn set_state(&mut self, seq: Seq, state: State, is_logged: bool, rules: &Rules) {
        if let Some(entry) = self.entries.get_mut(&seq) {
            self.index.unlink(seq, entry, rules);
            (entry.state, entry.is_logged) = (state, is_logged);
            self.index.link(seq, entry, rules);
        }
    }

    /// Notes that the message and its state have been written again.
    pub(super) fn move_record(&mut self, seq: Seq, to: Position) {
        if let Some(entry) = self.entries.get_mut(&seq) {
            (entry.position, entry.is_logged) = (to, true);
        }
    }

    /// Frees the entry's group. Its key is the caller's to free, or to keep for a window.
    pub(super) fn remove(&mut self, seq: Seq, rules: &Rules) -> Option<(Size, Option<Key>)> {
        let mut entry = self.entries.remove(&seq)?;
        self.order.remove((), seq);
        self.index.unlink(seq, &entry, rules);
        if let Some(group) = entry.group {
            self.index.offer_from(group);
            self.index.groups.leave(group);
        }
        let left = (entry.size, entry.key.take());
        if self.spare.len() < SPARE_ENTRIES {
            self.spare.push(entry);
        }
        Some(left)
    }

    /// Removes every entry, key and window, and returns the entries.
    pub(super) fn clear(&mut self) -> impl Iterator<Item = Box<Entry>> + use<> {
        (self.order, self.index, self.keys) = Default::default();
        std::mem::take(&mut self.entries).into_values()
    }

    /// Sets the timers again for other rules.
    pub(super) fn retime(&mut self, rules: &Rules) {
        let shown = self.entries.iter().filter(|(_, entry)| !entry.is_hidden);
        self.index.retime(shown.map(|(&seq, entry)| (seq, &entry.state)), rules);
    }

    /// Gives memory back after a burst.
    pub(super) fn shrink(&mut self) {
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to(self.entries.len() * 2);
        }
        self.spare = Vec::new();
        self.keys.shrink();
    }

    /// The best rank that may be delivered.
    #[inline]
    pub(super) fn first(&self) -> Rank {
        self.index.deliverable.first().map_or(Rank::NONE, |((), rank)| Rank(rank.0))
    }

    #[inline]
    pub(super) fn next_timer(&self) -> Option<(Millis, Seq)> {
        self.index.timers.first()
    }

    #[inline]
    pub(super) fn due(&self) -> Millis {
        self.next_timer().map_or(Millis::NEVER, |timer| timer.0)
    }

    pub(super) fn len(&self) -> u64 {
        self.entries.len() as u64
    }

    /// The space that a fresh copy of the states and the windows would take.
    pub(super) fn stored_bytes(&self) -> u64 {
        self.len() * 80 + self.index.note_bytes + self.keys.stored_bytes()
    }
}

/// The queue chooses the numbers, so one multiplication spreads them well enough.
#[derive(Default)]
struct SeqHasher(u64);

impl Hasher for SeqHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(self.0 ^ u64::from(byte)));
    }

    fn write_u64(&mut self, number: u64) {
        let product = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = product ^ product >> 32;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
