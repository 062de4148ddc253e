//! The table's entries, and every change to them.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::entry::{Entry, Key};
use super::index::Index;
use super::key_map::Hashed;
use super::keys::{Holder, Keys};
use super::seq_set::SeqSet;
use crate::clock::Millis;
use crate::log::Position;
use crate::queue::rules::{Amount, Rank, Rules, Seq, Size, State, Totals};

/// How many boxes of removed entries are kept for new ones.
const SPARE_ENTRIES: usize = 1024;

#[derive(Default)]
pub(crate) struct Table {
    /// The queue chooses the numbers, so the hash needs no secret.
    entries: HashMap<Seq, Box<Entry>, FixedState>,
    #[allow(clippy::vec_box, reason = "the boxes are what is kept")]
    spare: Vec<Box<Entry>>,
    /// The entries' numbers, hidden ones included.
    order: SeqSet,
    index: Index,
    keys: Keys,
    /// Where the queue's declaration is.
    pub(crate) declared_at: Position,
    pub(crate) discarded: u64,
    /// The deliveries and acks that went through the table.
    passed: Totals,
    /// The totals last reported. Calls in flight blur a reading, and a counter must never fall.
    reported: Totals,
}

impl Table {
    #[inline]
    pub(crate) fn get(&self, seq: Seq) -> Option<&Entry> {
        self.entries.get(&seq).map(|entry| &**entry)
    }

    /// Hidden entries included.
    pub(crate) fn from(&self, seq: Seq) -> impl Iterator<Item = (Seq, &Entry)> {
        self.order.from(seq).filter_map(|seq| Some((seq, self.get(seq)?)))
    }

    pub(crate) fn dead_from(&self, seq: Seq) -> impl Iterator<Item = (Seq, &Entry)> {
        self.index.dead.from(seq).filter_map(|seq| Some((seq, self.get(seq)?)))
    }

    /// The first message that has been ready since its enqueue, and when the first of the others became so.
    pub(crate) fn longest_ready(&self) -> (Option<&Entry>, Option<Millis>) {
        let fresh = self.index.ready.first().filter(|first| first.0 == Millis(0));
        (fresh.and_then(|first| self.get(first.1)), self.index.ready.first_prefix_from(Millis(1)))
    }

    /// The first ready or delayed message from `from` on.
    pub(crate) fn oldest_waiting(&self, from: Seq) -> Option<Seq> {
        self.index.oldest_ready(from).into_iter().chain(self.index.delayed.from(from).next()).min()
    }

    /// How many messages are delayed, leased and dead.
    pub(crate) fn counts(&self) -> [u64; 3] {
        [self.index.delayed.len(), self.index.leased, self.index.dead.len()]
    }

    pub(crate) fn count_delivery(&mut self) {
        self.passed.delivered += 1;
    }

    pub(crate) fn count_ack(&mut self) {
        self.passed.acked += 1;
    }

    /// Adds the table's own totals to those of the ring.
    pub(crate) fn totals(&mut self, ring: Totals) -> Totals {
        let Self { passed, reported, .. } = self;
        *reported = Totals {
            enqueued: ring.enqueued.max(reported.enqueued),
            delivered: (ring.delivered + passed.delivered).max(reported.delivered),
            acked: (ring.acked + passed.acked).max(reported.acked),
        };
        *reported
    }

    /// Since the last call: how many messages have become deliverable, and whether any has become
    /// ready or delayed.
    #[inline]
    pub(crate) fn take_news(&mut self) -> (usize, bool) {
        (mem::take(&mut self.index.offers), mem::take(&mut self.index.has_new_waiter))
    }

    #[inline]
    pub(crate) fn hashed<'k>(&self, key: &'k str) -> Hashed<&'k str> {
        self.keys.hashed(key)
    }

    /// Who has a dedupe key.
    #[inline]
    pub(crate) fn key_holder(&mut self, key: Hashed<&str>, now: Millis) -> Option<Holder> {
        self.keys.holder(key, now)
    }

    /// Keeps the key of a message that was acknowledged in an earlier run taken.
    pub(crate) fn restore_window(&mut self, key: Arc<str>, holder: Holder) {
        self.keys.open_window(self.keys.hashed(key), holder);
    }

    /// Forgets up to `most` windows that have ended. True if more are left.
    pub(crate) fn prune_windows(&mut self, now: Millis, most: usize) -> bool {
        self.keys.prune(now, most)
    }

    /// An entry that is not in the table yet.
    #[inline]
    pub(crate) fn entry(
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
    pub(crate) fn register_group_and_key(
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

    pub(crate) fn insert(&mut self, seq: Seq, entry: Box<Entry>, rules: &Rules) {
        if !entry.is_hidden {
            self.index.link(seq, &entry, rules);
        }
        self.order.insert((), seq);
        self.entries.insert(seq, entry);
    }

    pub(crate) fn make_visible(&mut self, seq: Seq, rules: &Rules) {
        if let Some(entry) = self.entries.get_mut(&seq).filter(|entry| entry.is_hidden) {
            entry.is_hidden = false;
            self.index.link(seq, entry, rules);
        }
    }

    pub(crate) fn set_state(&mut self, seq: Seq, state: State, is_logged: bool, rules: &Rules) {
        if let Some(entry) = self.entries.get_mut(&seq) {
            self.index.unlink(seq, entry, rules);
            (entry.state, entry.is_logged) = (state, is_logged);
            self.index.link(seq, entry, rules);
        }
    }

    /// Notes that the message and its state have been written again.
    pub(crate) fn present(&self, page: u64) -> u64 {
        self.from(Seq(page * 64))
            .take_while(|it| it.0.0 / 64 == page)
            .fold(0, |bits, it| bits | 1 << (it.0.0 % 64))
    }

    pub(crate) fn earliest_window(&self) -> Option<Millis> {
        self.keys.earliest()
    }

    pub(crate) fn move_record(&mut self, seq: Seq, from: Position, to: Position) {
        if self.get(seq).is_none_or(|it| it.position != from) {
            return;
        }
        if let Some(entry) = self.entries.get_mut(&seq) {
            entry.position = to;
        }
    }

    /// Frees the entry's group. Its key is freed too, or stays taken until the end of `window`.
    pub(crate) fn remove(
        &mut self,
        seq: Seq,
        window: Option<Millis>,
        rules: &Rules,
    ) -> Option<Size> {
        let mut entry = self.entries.remove(&seq)?;
        self.order.remove((), seq);
        self.index.unlink(seq, &entry, rules);
        if let Some(group) = entry.group {
            self.index.offer_from(group);
            self.index.groups.leave(group);
        }
        match (entry.key.take(), window) {
            (Some(Key { name, epoch }), Some(until)) => {
                self.keys.open_window(name, Holder { seq, epoch, until });
            }
            (Some(key), None) => self.keys.free(key.name.borrowed(), seq),
            (None, _) => {}
        }
        let size = entry.size;
        if self.spare.len() < SPARE_ENTRIES {
            self.spare.push(entry);
        }
        Some(size)
    }

    /// Removes every entry, key and window, and returns what the entries took.
    pub(crate) fn clear(&mut self) -> Amount {
        (self.order, self.index, self.keys) = Default::default();
        mem::take(&mut self.entries).into_values().map(|entry| entry.size).sum()
    }

    /// Sets the timers again for other rules.
    pub(crate) fn retime(&mut self, rules: &Rules) {
        let visible = self.entries.iter().filter(|(_, entry)| !entry.is_hidden);
        self.index.retime(visible.map(|(&seq, entry)| (seq, &entry.state)), rules);
    }

    /// Gives memory back after a burst.
    pub(crate) fn shrink(&mut self) {
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to(self.entries.len() * 2);
        }
        self.spare = Vec::new();
        self.keys.shrink();
    }

    /// The best rank that may be delivered.
    #[inline]
    pub(crate) fn first(&self) -> Rank {
        self.index.deliverable.first().map_or(Rank::NONE, |((), rank)| Rank(rank.0))
    }

    #[inline]
    pub(crate) fn next_timer(&self) -> Option<(Millis, Seq)> {
        self.index.timers.first()
    }

    #[inline]
    pub(crate) fn due(&self) -> Millis {
        self.next_timer().map_or(Millis::NEVER, |timer| timer.0)
    }

    pub(crate) fn len(&self) -> u64 {
        self.entries.len() as u64
    }

    /// The space that a fresh copy of the states and the windows would take.
    pub(crate) fn stored_bytes(&self) -> u64 {
        self.len() * 80 + self.index.note_bytes + self.keys.stored_bytes()
    }
}
