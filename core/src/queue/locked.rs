//! A queue with its table locked, and the steps that all locking calls share.

use super::record::{Event, NewMessage, QueueRecord};
use super::ring::{Slot, Stage, Word};
use super::rules::{Rank, Rules, Seq, State};
use super::state::QueueState;
use super::table::{Entry, GroupName, Holder, Key, NewEntry, TableGuard};
use crate::call::driver::Waitable;
use crate::call::{Slice, Step};
use crate::clock::{Millis, Moment};
use crate::collections::Hashed;
use crate::log::{Encode, Position, SpaceClass, Writer};
use crate::sync::shim::{Backoff, Guard, MODEL};

/// Dropping it tells the lock-free calls what has changed, and wakes whoever that concerns.
pub(super) struct Locked<'g> {
    pub(super) queue: &'g QueueState,
    pub(super) table: TableGuard<'g>,
    pub(super) rules: &'g Rules,
    pub(super) guard: &'g Guard,
    /// The work that this hold may still do.
    pub(super) slice: Slice,
}

/// The end of a dedupe window that has been written.
pub(super) type Window = Option<Millis>;

/// What the log says of an ack in the table: a removal, and the window of a key.
pub(super) struct Ack<'a> {
    queue: u32,
    seq: Seq,
    window: Option<(Key<'a>, Millis)>,
}

impl Ack<'_> {
    #[inline(always)]
    pub(super) fn write(&self, writer: &mut Writer<'_>) -> Window {
        let Self { queue, seq, .. } = *self;
        writer.add(&QueueRecord(queue, Event::Removed { first: seq, count: 1 }));
        let (Key { name, epoch }, until) = self.window?;
        writer.add(&QueueRecord(queue, Event::Window { seq, epoch, until, key: name }));
        Some(until)
    }
}

impl<'g> Locked<'g> {
    /// Locks the table of a queue that can still be used.
    #[inline(always)]
    pub(super) fn new(queue: &'g QueueState, guard: &'g Guard) -> Step<Self> {
        Self::holding(queue, queue.table.lock(), guard)
    }

    /// As `new`, if that needs no wait.
    pub(super) fn if_free(queue: &'g QueueState, guard: &'g Guard) -> Option<Step<Self>> {
        queue.table.try_lock().map(|table| Self::holding(queue, table, guard))
    }

    #[inline(always)]
    fn holding(queue: &'g QueueState, mut table: TableGuard<'g>, guard: &'g Guard) -> Step<Self> {
        let rules = queue.check(guard)?;
        if queue.table.has_synced() {
            queue.table.show_synced(&mut table, rules);
        }
        Ok(Self { queue, table, rules, guard, slice: Slice::new() })
    }

    /// As `new`, for background work. It yields rather than sleeps, so that callers need not wake it.
    pub(super) fn yielding(queue: &'g QueueState, guard: &'g Guard) -> Step<Self> {
        let backoff = Backoff::new();
        for _ in 0..if MODEL { 1 } else { 256 } {
            if let Some(locked) = Self::if_free(queue, guard) {
                return locked;
            }
            backoff.snooze();
        }
        Self::new(queue, guard)
    }

    /// As `new`, with the time once the lock is held. No timer has been applied.
    #[inline(always)]
    pub(super) fn with_time(queue: &'g QueueState, guard: &'g Guard) -> Step<(Self, Moment)> {
        Ok((Self::new(queue, guard)?, queue.log.time.now()))
    }

    /// Who has a dedupe key at `now`.
    #[inline(always)]
    pub(super) fn key_holder(&mut self, key: Hashed<'_>, now: Millis) -> Step<Option<Holder>> {
        let holder = self.table.key_holder(key, now);
        match holder.filter(|_| self.rules.discards_by_time()) {
            Some(Holder { seq, .. }) => {
                self.run_timer(seq, now).map(|_| self.table.key_holder(key, now))
            }
            None => Ok(holder),
        }
    }

    /// Puts a new message into the table. In `Disk` mode it is hidden until its sync.
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        new: &NewMessage<'_>,
        key: Option<Hashed<'_>>,
        position: Position,
    ) {
        let Self { queue, guard, .. } = *self;
        let attributes = new.attributes();
        let state = State::new(attributes.deliver_at, attributes.expires_at);
        let entry = Entry {
            position,
            size: new.size(),
            state: state.borrowed(),
            is_hidden: queue.log.waits_for_disk(),
        };
        let (group, key) =
            (attributes.group.map(GroupName::Text), key.map(|key| (key, queue.log.epoch)));
        let tenant = attributes.tenant.map(Hashed::new);
        self.table
            .insert(new.seq, NewEntry { entry, priority: new.priority(), group, tenant, key });
        if let Some(slot) = queue.ring.taken_slot(new.seq, guard) {
            queue.ring.vacate(slot, Word::UNPUBLISHED, guard);
        }
    }

    /// Moves a message from the ring to the table, if its word is still `word`.
    pub(super) fn move_to_table(&mut self, slot: Slot<'_>, word: Word) -> bool {
        let queue = self.queue;
        // Before the slot goes. A receiver who finds it gone, or finds the ring's bound tightened, then takes
        // the lock. It does not overtake this message with a later one from the ring.
        let is_ready = word.is(Stage::Ready);
        queue.table.expect(if is_ready { slot.rank(word) } else { Rank::NONE }, word.due());
        if !queue.ring.vacate(slot, word, self.guard) {
            return false;
        }
        let position = slot.position();
        let state = if is_ready {
            State::new(None, Some(word.due()))
        } else {
            queue.counters.unlease(1);
            let stored = word.expires().then(|| queue.read_unverified(position, self.guard));
            let expires_at = stored.flatten().and_then(|stored| stored.attributes.expires_at());
            State {
                expires_at: expires_at.unwrap_or(Millis::NEVER),
                ..queue.ring_lease(slot, word)
            }
        };
        let entry =
            Entry { position, size: slot.size(), state: state.borrowed(), is_hidden: false };
        self.table.insert(
            slot.seq,
            NewEntry { entry, priority: word.priority(), group: None, tenant: None, key: None },
        );
        true
    }

    /// Moves a message to the table if its word `is_wanted`, which is true only of live words.
    #[inline]
    pub(super) fn move_if(&mut self, slot: Slot<'_>, is_wanted: impl Fn(Word) -> bool) -> bool {
        while let Some(word) = Some(slot.word()).filter(|&word| is_wanted(word)) {
            if self.move_to_table(slot, word) {
                return true;
            }
        }
        false
    }

    /// As `move_if`, for a message that may not be in the ring.
    #[inline]
    pub(super) fn fetch(&mut self, seq: Seq, is_wanted: impl Fn(Word) -> bool) {
        if let Some(slot) = self.queue.ring.slot(seq, self.guard) {
            self.move_if(slot, is_wanted);
        }
    }

    /// Stores and applies a new state.
    pub(super) fn change(&mut self, seq: Seq, state: &State, class: SpaceClass) -> Step<()> {
        if let Some(note) = state.note.as_deref().filter(|_| state.has_error)
            && let cut = self.queue.affordable_note(note)
            && cut.len() < note.len()
        {
            return self.change(seq, &state.with_note(Some(cut.into())), class);
        }
        let record = self.record(Event::Changed { seq, state });
        let log = &self.queue.log;
        log.append(
            class,
            self.guard,
            #[inline(always)]
            |writer| writer.add(&record),
        )?;
        self.table.set_state(seq, state, true);
        Ok(())
    }

    /// The records that acknowledge a message.
    #[inline(always)]
    pub(super) fn ack_records(&self, seq: Seq, now: impl FnOnce() -> Moment) -> Ack<'_> {
        let window = (self.rules.window_ms > 0).then(|| self.table.key_of(seq)).flatten();
        let window = window.map(|key| (key, now().after(self.rules.window_ms)));
        Ack { queue: self.queue.number, seq, window }
    }

    /// Adds the records that discard messages.
    pub(super) fn write_discards(&self, seqs: &[Seq], writer: &mut Writer<'_>) {
        for &first in seqs {
            writer.add(&self.record(Event::Removed { first, count: 1 }));
        }
        if !seqs.is_empty() {
            let total = self.table.discarded.saturating_add(seqs.len() as u64);
            writer.add(&self.record(Event::Discarded { total }));
        }
    }

    /// Removes a message after its [`Ack`] has been published, and frees what it held.
    #[inline]
    pub(super) fn remove(&mut self, seq: Seq, window: Window) {
        self.table.count_ack();
        self.take_out(seq, window);
    }

    pub(super) fn take_out(&mut self, seq: Seq, window: Window) {
        if let Some(size) = self.table.remove(seq, window) {
            self.queue.count_out(size.into());
        }
    }

    /// As `remove`, after `write_discards`.
    pub(super) fn remove_discarded(&mut self, seqs: &[Seq]) {
        seqs.iter().for_each(|&seq| self.take_out(seq, None));
        self.table.discarded = self.table.discarded.saturating_add(seqs.len() as u64);
    }

    pub(super) fn discard(&mut self, seq: Seq) -> Step<()> {
        self.queue
            .log
            .append(SpaceClass::Free, self.guard, |writer| self.write_discards(&[seq], writer))?;
        self.remove_discarded(&[seq]);
        Ok(())
    }

    /// Always at the tail, so that of a queue's declarations the last in the log is in force.
    pub(super) fn write_declaration(&mut self, rules: &Rules, class: SpaceClass) -> Step<()> {
        let QueueState { ring, log, .. } = self.queue;
        let (next_seq, discarded) = (ring.tail(), self.table.discarded);
        let record = self.record(Event::Declared { rules, next_seq, discarded });
        self.table.declared_at =
            log.allocate(class, record.framed_bytes(), self.guard)?.write(&record);
        Ok(())
    }

    #[inline]
    pub(super) fn record<'a>(&self, event: Event<'a>) -> QueueRecord<'a> {
        QueueRecord(self.queue.number, event)
    }

    /// Lets lock-free calls see the table's first message and next timer before the lock is let go.
    #[inline(always)]
    pub(super) fn publish(&self) {
        self.queue.table.publish(&self.table, self.rules);
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let Self { queue, guard, .. } = *self;
        self.table.unlocks_fairly |= self.slice.is_over();
        self.publish();
        let news = self.table.take_news();
        let offers = news.offers + if self.rules.has_limits { news.ended_leases } else { 0 };
        if offers > 0 {
            queue.waiters.offer(offers);
        }
        if news.has_new_waiter {
            queue.offer_victim(guard);
        }
        if news.has_new_outbound {
            queue.announce_outbound();
        }
        queue.set_alarm();
    }
}
