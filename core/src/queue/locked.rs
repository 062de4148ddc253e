//! A queue with its table locked, and the steps that all locking calls share.

use std::sync::Arc;

use super::QueueState;
use super::block::Slot;
use super::drive::Step;
use super::entry::{Entry, Key};
use super::key_map::Hashed;
use super::keys::Holder;
use super::order::Seq;
use super::record::message::New;
use super::record::{About, Event};
use super::rules::Rules;
use super::state::State;
use super::table::Table;
use super::word::{Stage, Word};
use crate::clock::{Millis, Moment};
use crate::log::{Need, Position, Writer};
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{Backoff, Guard, MODEL, MutexGuard};

/// Dropping it tells the lock-free calls what has changed, and wakes whoever that concerns.
pub(super) struct Locked<'g> {
    pub(super) queue: &'g QueueState,
    pub(super) table: MutexGuard<'g, Table>,
    pub(super) rules: &'g Rules,
    pub(super) guard: &'g Guard,
}

/// The end of a dedupe window that has been written.
pub(super) type Window = Option<Millis>;

/// What the log says of an ack in the table: a removal, and the window of a key.
pub(super) struct Ack<'a> {
    queue: u32,
    seq: Seq,
    window: Option<(&'a Key, Millis)>,
}

impl Ack<'_> {
    #[inline(always)]
    pub(super) fn write(&self, writer: &mut Writer<'_>) -> Window {
        let Self { queue, seq, .. } = *self;
        writer.add(&About(queue, Event::Removed { first: seq, count: 1 }));
        let (Key { name, epoch }, until) = self.window?;
        writer.add(&About(queue, Event::Window { seq, epoch: *epoch, until, key: &name.text }));
        Some(until)
    }
}

impl QueueState {
    /// Locks the table of a queue that can still be used.
    #[inline(always)]
    pub(super) fn lock<'g>(&'g self, guard: &'g Guard) -> Step<Locked<'g>> {
        let table = self.table.lock();
        Ok(Locked { queue: self, table, rules: self.check(guard)?, guard })
    }

    /// As `lock`, for background work. It rather yields than sleeps, so that callers need not wake it.
    pub(super) fn lock_politely<'g>(&'g self, guard: &'g Guard) -> Step<Locked<'g>> {
        let backoff = Backoff::new();
        for _ in 0..if MODEL { 1 } else { 256 } {
            if let Some(table) = self.table.try_lock() {
                return Ok(Locked { queue: self, table, rules: self.check(guard)?, guard });
            }
            backoff.snooze();
        }
        self.lock(guard)
    }

    /// Locks the table, and applies whatever the clock has brought.
    #[inline(always)]
    pub(super) fn lock_now<'g>(&'g self, guard: &'g Guard) -> Step<(Locked<'g>, Moment)> {
        let mut locked = self.lock(guard)?;
        let now = self.log.time.now();
        locked.catch_up(now.millis())?;
        Ok((locked, now))
    }
}

impl Locked<'_> {
    /// Puts a new message into the table. In `Disk` mode it is hidden until its sync.
    #[inline(always)]
    pub(super) fn insert(&mut self, new: &New<'_>, key: Option<Hashed<&str>>, position: Position) {
        let Self { queue, guard, rules, .. } = *self;
        let attributes = new.attributes();
        let state = State::new(attributes.deliver_at, attributes.expires_at);
        let mut entry = self.table.entry(position, new.size(), new.priority(), state);
        self.table.enrol(new.seq, queue.log.epoch, &mut entry, attributes.group, key);
        entry.is_hidden = queue.log.waits_for_disk();
        self.table.insert(new.seq, entry, rules);
        if let Some(slot) = queue.ring.taken_slot(new.seq, guard) {
            queue.ring.vacate(slot, Word::UNPUBLISHED, guard);
        }
    }

    /// Moves a message from the ring to the table, if its word is still `word`.
    pub(super) fn adopt(&mut self, slot: Slot<'_>, word: Word) -> bool {
        let queue = self.queue;
        if word.is(Stage::Ready) {
            // First, so that a receiver who finds the slot gone knows to look here.
            queue.table_first.fetch_min(slot.rank(word).0, SeqCst);
        }
        if !queue.ring.vacate(slot, word, self.guard) {
            return false;
        }
        let stored = word.expires().then(|| queue.glance(slot.position(), self.guard)).flatten();
        let mut state = State::new(None, stored.and_then(|stored| stored.attributes.expires_at()));
        if word.is(Stage::Leased) {
            queue.tally.unlease();
            state = State { expires_at: state.expires_at, ..queue.ring_lease(word, self.guard) };
        }
        let entry = self.table.entry(slot.position(), slot.size(), word.priority(), state);
        self.table.insert(slot.seq, entry, self.rules);
        true
    }

    /// The entry of a message, after moving it here if it is in the ring at `stage`.
    pub(super) fn find(&mut self, seq: Seq, stage: Stage) -> Option<&Entry> {
        if let Some(slot) = self.queue.ring.slot(seq, self.guard) {
            while let Some(word) = Some(slot.word()).filter(|word| word.is(stage)) {
                self.adopt(slot, word);
            }
        }
        self.table.get(seq).filter(|entry| !entry.is_hidden)
    }

    /// Stores and applies a new state.
    #[inline]
    pub(super) fn change(&mut self, seq: Seq, state: State, need: Need) -> Step<()> {
        let record = self.about(Event::Changed { seq, state: &state });
        self.queue.log.append(
            need,
            self.guard,
            #[inline(always)]
            |writer| writer.add(&record),
        )?;
        self.table.set_state(seq, state, true, self.rules);
        Ok(())
    }

    /// Adds the records that acknowledge a message.
    pub(super) fn write_ack(&self, seq: Seq, now: Moment, writer: &mut Writer<'_>) -> Window {
        let key = self.table.get(seq).and_then(|entry| entry.key.as_ref());
        self.ack_records(seq, key, || now).write(writer)
    }

    /// The records that acknowledge a message, whose entry has `key`.
    #[inline(always)]
    pub(super) fn ack_records<'a>(
        &self,
        seq: Seq,
        key: Option<&'a Key>,
        now: impl FnOnce() -> Moment,
    ) -> Ack<'a> {
        let window = key.filter(|_| self.rules.window_ms > 0);
        let window = window.map(|key| (key, now().after(self.rules.window_ms)));
        Ack { queue: self.queue.number, seq, window }
    }

    /// Adds the records that discard messages.
    pub(super) fn write_discards(&self, seqs: &[Seq], writer: &mut Writer<'_>) {
        for &first in seqs {
            writer.add(&self.about(Event::Removed { first, count: 1 }));
        }
        if !seqs.is_empty() {
            let total = self.table.discarded.saturating_add(seqs.len() as u64);
            writer.add(&self.about(Event::Discarded { total }));
        }
    }

    /// Removes a message after its [`Ack`] has been published, and frees what it held.
    pub(super) fn remove(&mut self, seq: Seq, window: Window) {
        self.table.passed.acked += 1;
        self.take_out(seq, window);
    }

    fn take_out(&mut self, seq: Seq, window: Window) {
        let Some((size, key)) = self.table.remove(seq, self.rules) else { return };
        match (key, window) {
            (Some(Key { name, epoch }), Some(until)) => {
                self.table.keys.open_window(name, Holder { seq, epoch, until });
            }
            (Some(key), None) => self.table.keys.free(key.name.borrowed(), seq),
            (None, _) => {}
        }
        self.queue.count_out(size.into());
    }

    /// As `remove`, after `write_discards`.
    pub(super) fn remove_discarded(&mut self, seqs: &[Seq]) {
        seqs.iter().for_each(|&seq| self.take_out(seq, None));
        self.table.discarded = self.table.discarded.saturating_add(seqs.len() as u64);
    }

    pub(super) fn discard(&mut self, seq: Seq) -> Step<()> {
        self.queue
            .log
            .append(Need::Free, self.guard, |writer| self.write_discards(&[seq], writer))?;
        self.remove_discarded(&[seq]);
        Ok(())
    }

    pub(super) fn about<'a>(&self, event: Event<'a>) -> About<'a> {
        About(self.queue.number, event)
    }

    /// Lets receivers see the table's first message before the lock is let go.
    #[inline]
    pub(super) fn show_first(&self) {
        let first = self.table.first();
        if self.queue.table_first() != first {
            self.queue.table_first.store(first.0, SeqCst);
        }
    }

    /// As `show_first`, for the next timer.
    #[inline]
    pub(super) fn show_due(&self) {
        let due = self.table.due();
        if self.queue.table_due.load(SeqCst) != due.0 {
            self.queue.table_due.store(due.0, SeqCst);
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.show_first();
        self.show_due();
        match std::mem::take(&mut self.table.index.offers) {
            0 => {}
            offers => self.queue.deliverable.notify(offers),
        }
        if std::mem::take(&mut self.table.index.has_new_waiter) {
            self.queue.offer_victim(self.guard);
        }
        self.queue.set_alarm();
    }
}

impl QueueState {
    /// The state of a lease in the ring, with its expiry left as enqueued.
    pub(super) fn ring_lease(&self, word: Word, guard: &Guard) -> State {
        let place = usize::from(word.consumer()).checked_sub(1);
        let consumer = place.and_then(|place| self.consumers.load(guard).get(place));
        let state =
            State::first_lease(self.log.epoch, word.due(), consumer.map(|&n| Arc::clone(n)));
        State { version: word.version(), ..state }
    }
}
