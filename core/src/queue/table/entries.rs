//! The table's entries, and every change to them.

use std::mem;
use std::sync::Arc;

use super::entry::{Entry, NewEntry, PackedEntry};
use super::groups::Groups;
use super::index::Index;
use super::keys::{Holder, Key, Keys};
use super::notes::Notes;
use super::pages::{Pages, Time};
use crate::clock::Millis;
use crate::collections::{Hashed, Id};
use crate::log::Position;
use crate::queue::rules::{Amount, Phase, Rank, Rules, Seq, Size, State};

#[derive(Default)]
pub(crate) struct Entries {
    pages: Pages,
    pub(super) index: Index,
    groups: Groups,
    pub(super) keys: Keys,
    notes: Notes,
    held: Amount,
}

/// What sleepers have yet to hear of.
#[derive(Default)]
pub(crate) struct News {
    /// How many messages have become deliverable.
    pub(crate) offers: usize,
    pub(crate) ended_leases: usize,
    /// Whether any message has become ready or delayed.
    pub(crate) has_new_waiter: bool,
    pub(crate) has_new_outbound: bool,
}

/// Finding entries.
impl Entries {
    #[inline(always)]
    pub(crate) fn get(&self, seq: Seq) -> Option<Entry> {
        Some(self.unpack(self.pages.get(seq)?))
    }

    /// As `get`, without the note unless the next state needs the error in it.
    #[inline(always)]
    pub(crate) fn get_bare(&self, seq: Seq) -> Option<Entry> {
        let entry = self.pages.get(seq)?;
        Some(if entry.has_error() { self.unpack(entry) } else { entry.unpack(None) })
    }

    /// Hidden entries included.
    #[cfg(test)]
    pub(crate) fn from(&self, seq: Seq) -> impl Iterator<Item = (Seq, Entry)> {
        self.pages.from(seq).map(|(seq, entry)| (seq, self.unpack(entry)))
    }

    /// Bit `i` is set if number `page * 64 + i` has an entry, hidden or not.
    pub(crate) fn present(&self, page: u64) -> u64 {
        self.pages.present(page)
    }

    /// The best rank that may be delivered, of the messages with no tenant.
    #[inline]
    pub(crate) fn first(&self) -> Rank {
        self.index.deliverable.first().map_or(Rank::NONE, |rank| Rank(rank.0))
    }

    pub(super) fn tenant_of(&self, seq: Seq) -> Option<Id> {
        self.pages.get(seq)?.tenant
    }

    /// The first message that has been ready since its enqueue.
    pub(crate) fn first_fresh(&self) -> Option<Seq> {
        self.index.fresh.first()
    }

    pub(crate) fn first_leased(&self) -> Option<Seq> {
        self.index.leased.first()
    }

    /// The first message whose state the clock has changed since its last record.
    pub(crate) fn first_unlogged(&self) -> Option<Seq> {
        self.index.unlogged.first()
    }

    /// The first dead letter from `from` on.
    pub(crate) fn next_dead(&self, from: Seq) -> Option<Seq> {
        self.index.dead.from(from).next()
    }

    pub(crate) fn first_outbound(&self) -> Option<Seq> {
        self.index.outbound.first()
    }

    /// The first ready or delayed message from `from` on.
    pub(crate) fn next_waiting(&self, from: Seq) -> Option<Seq> {
        self.index.oldest_ready(from).into_iter().chain(self.index.delayed.from(from).next()).min()
    }

    /// The first message from `from` on that is neither dead nor hidden.
    pub(crate) fn next_alive(&self, from: Seq) -> Option<Seq> {
        self.next_waiting(from).into_iter().chain(self.index.leased.from(from).next()).min()
    }

    #[inline(always)]
    fn unpack(&self, entry: &PackedEntry) -> Entry {
        entry.unpack(entry.note.and_then(|note| self.notes.text(note)).map(Arc::from))
    }
}

/// Counting them.
impl Entries {
    pub(crate) fn len(&self) -> u64 {
        self.held.messages
    }

    /// How many entries, windows and tenants there are.
    pub(crate) fn items(&self) -> usize {
        self.held.messages as usize + self.keys.windows() + self.index.tenants.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0 && self.keys.is_empty() && self.index.tenants.len() == 0
    }

    /// What all entries take.
    pub(crate) fn held(&self) -> Amount {
        self.held
    }

    /// What the ready and the delayed take.
    pub(crate) fn waiting(&self) -> Amount {
        self.index.waiting
    }

    /// How many messages are delayed, leased and dead.
    pub(crate) fn counts(&self) -> [u64; 3] {
        [self.index.delayed.len(), self.index.leased.len(), self.index.dead.len()]
    }

    #[inline]
    pub(super) fn take_news(&mut self) -> News {
        let Index { offers, ended_leases, has_new_waiter, has_new_outbound, .. } = &mut self.index;
        News {
            offers: mem::take(offers),
            ended_leases: mem::take(ended_leases),
            has_new_waiter: mem::take(has_new_waiter),
            has_new_outbound: mem::take(has_new_outbound),
        }
    }
}

/// Changing them.
impl Entries {
    #[inline(always)]
    pub(crate) fn insert(&mut self, seq: Seq, new: NewEntry) {
        let NewEntry { entry, priority, group, tenant, key } = new;
        let mut packed = PackedEntry::new(&entry, priority);
        packed.note = entry.state.note.map(|note| self.notes.take(note));
        packed.key = key
            .map(|(key, epoch)| self.keys.take(key, Holder { seq, epoch, until: Millis::NEVER }));
        packed.tenant = tenant.map(|name| self.index.tenants.add_message(name));
        let (id, group) = group.map(|name| self.groups.join(name, packed.tenant)).unzip();
        packed.group = id;
        self.index.link(seq, &packed, group);
        self.pages.insert(seq, packed);
        self.held += entry.size;
    }

    /// Looks up the groups of some dozens of messages that are about to come, so that the cache misses overlap.
    #[inline]
    pub(crate) fn prefetch_groups<'a>(&self, names: impl Iterator<Item = Hashed<'a>>) {
        names.for_each(|name| self.groups.prefetch(name));
    }

    pub(crate) fn make_visible(&mut self, seq: Seq) {
        self.pages.update(seq, |entry| {
            if entry.is_hidden() {
                entry.show();
                self.index.link(seq, entry, self.groups.of(entry));
            }
        });
    }

    /// `is_logged` is false for a state that the clock has made, which has no record.
    #[inline(always)]
    pub(crate) fn set_state(&mut self, seq: Seq, state: &State, is_logged: bool) {
        self.pages.update(
            seq,
            #[inline(always)]
            |entry| {
                let mut group = self.groups.of(entry);
                if entry.phase() == Phase::Leased && state.phase != Phase::Leased {
                    self.index.end_lease(entry.tenant);
                }
                self.index.unlink(seq, entry, group.as_deref_mut());
                entry.set_state(state, is_logged);
                let note = state.note.as_deref().map(|note| self.notes.take(note));
                if let Some(old) = mem::replace(&mut entry.note, note) {
                    self.notes.release(old);
                }
                self.index.link(seq, entry, group);
            },
        );
    }

    /// Notes that a message has been written again at `to`, if its record is still the one at `from`.
    pub(crate) fn move_record(&mut self, seq: Seq, from: Position, to: Position) {
        self.pages.update(seq, |entry| {
            if from == { entry.position } {
                entry.position = to;
            }
        });
    }

    /// Frees the entry's group. Its key is freed too, or stays taken until the end of `window`.
    #[inline(always)]
    pub(crate) fn remove(&mut self, seq: Seq, window: Option<Millis>) -> Option<Size> {
        let entry = self.pages.remove(seq)?;
        let mut group = self.groups.of(&entry);
        self.index.unlink(seq, &entry, group.as_deref_mut());
        if let Some(group) = group {
            self.index.offer_from(group, entry.tenant);
            if group.leave() {
                self.groups.remove(&entry);
            }
        }
        if entry.phase() == Phase::Leased {
            self.index.end_lease(entry.tenant);
        }
        if let Some(id) = entry.tenant {
            self.index.tenants.remove_message(id);
        }
        if let Some(key) = entry.key {
            self.keys.release(key, seq, window);
        }
        if let Some(note) = entry.note {
            self.notes.release(note);
        }
        self.held -= entry.size();
        Some(entry.size())
    }
}

/// Their times.
impl Entries {
    /// No entry's timer is earlier, and no tenant's hold ends earlier.
    #[inline]
    pub(super) fn timers_due(&self, rules: &Rules) -> Millis {
        let timer = self.pages.bound(Time::Timer).min(self.index.tenants.due());
        rules
            .dead_age_ms
            .map_or(timer, |age_ms| timer.min(self.pages.bound(Time::Death).plus(age_ms)))
    }

    /// Reads a page in which a timer may be due. Returns its first number, and a bit for each entry that is
    /// due. `None` once no such page is left.
    ///
    /// The table no longer counts those entries as due. So the caller gives each a new state or removes it,
    /// or else calls [`break_off_scan`](Self::break_off_scan).
    pub(crate) fn scan_for_due(&mut self, now: Millis, rules: &Rules) -> Option<(Seq, u64)> {
        if self.pages.bound(Time::Timer) <= now {
            return Some(self.pages.scan_first(Time::Timer, now));
        }
        let died_by = Millis(now.0.checked_sub(rules.dead_age_ms?)?);
        (self.pages.bound(Time::Death) <= died_by)
            .then(|| self.pages.scan_first(Time::Death, died_by))
    }

    /// Has the entries of the page that starts at `first` count as due again, if they are.
    pub(crate) fn break_off_scan(&mut self, first: Seq) {
        self.pages.cover_all(first);
    }

    /// When the first window ends, or the first tenant with no message can be forgotten. It may have passed.
    pub(crate) fn earliest_leftover(&self) -> Option<Millis> {
        self.earliest_window().into_iter().chain(self.index.tenants.earliest_idle()).min()
    }

    /// Forgets one such window or tenant, if its time has come.
    pub(crate) fn forget_leftover(&mut self, now: Millis) {
        _ = self.keys.forget_window(now) || self.index.tenants.forget_first_idle(now);
    }

    /// No message that became ready after its enqueue did so earlier.
    pub(crate) fn earliest_return(&self) -> Option<Millis> {
        Some(self.pages.bound(Time::Return)).filter(|&at| at != Millis::NEVER)
    }

    /// Reads one page. True if it has a message that became ready at `earliest_return`, and otherwise
    /// that may have risen.
    pub(crate) fn confirm_earliest_return(&mut self) -> bool {
        let (first, reached) = self.pages.scan_first(Time::Return, self.pages.bound(Time::Return));
        self.pages.cover_all(first);
        reached != 0
    }
}

/// Their dedupe keys.
impl Entries {
    /// Who has a key. It may be a message that its timer is about to discard.
    #[inline]
    pub(crate) fn key_holder(&mut self, key: Hashed<'_>, now: Millis) -> Option<Holder> {
        self.keys.holder(key, now)
    }

    #[inline(always)]
    pub(crate) fn key_of(&self, seq: Seq) -> Option<Key<'_>> {
        self.keys.held_by(self.pages.get(seq)?.key?, seq)
    }

    /// Keeps the key of a message that was acknowledged in an earlier run taken.
    pub(crate) fn restore_window(&mut self, key: &str, holder: Holder) {
        self.keys.take(Hashed::new(key), holder);
    }

    /// The earliest end among the windows that have not been forgotten. It may have passed.
    pub(crate) fn earliest_window(&self) -> Option<Millis> {
        self.keys.earliest_window()
    }
}
