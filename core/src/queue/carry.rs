//! A queue's side of compaction: which old records it needs, and writing those again at the tail.

use std::ops::Range;

use super::QueueState;
use super::drive::Step;
use super::locked::Locked;
use super::order::Seq;
use super::record::message::Carried;
use super::record::{self, About, Decoded, Event, Stored};
use super::word::{Stage, Word};
use crate::clock::Millis;
use crate::error::Result;
use crate::log::{Encode, Need, Position, Record};
use crate::sync::shim::{Guard, pin};

/// What is known to be gone, so that a walk over it asks the queue once.
#[derive(Default)]
pub(crate) struct DeadRange {
    messages: Range<Seq>,
    windows_until: Millis,
    /// An earlier reading of the last purge. Carrying a window looks again.
    purged_below: Option<Seq>,
}

/// The space that a queue's live records take.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    /// At least what a fresh copy would take.
    pub(crate) bytes: u64,
    pub(crate) messages: u64,
    /// Those of them for which `bytes` counts no state record.
    pub(crate) plain_messages: u64,
}

impl QueueState {
    pub(crate) fn footprint(&self) -> Footprint {
        let (held, guard) = (self.tally.held(), pin());
        let settings = self.rules(&guard).settings();
        let declaration_bytes = 176 + settings.description.len() + settings.owner.len();
        let message_bytes = held.messages * 56 + held.payload_bytes + held.attribute_bytes;
        let table = self.table.lock();
        let bytes = declaration_bytes as u64 + message_bytes + table.stored_bytes();
        let plain_messages = held.messages.saturating_sub(table.len());
        Footprint { bytes, messages: held.messages, plain_messages }
    }

    /// Whether deleting `record` would lose something.
    #[inline]
    pub(crate) fn needs(&self, record: &Record<'_>, dead: &mut DeadRange, guard: &Guard) -> bool {
        let is_dead = record::message_seq(record).is_some_and(|seq| dead.messages.contains(&seq));
        !is_dead && self.needs_unknown(*record, dead, guard)
    }

    #[inline(never)]
    fn needs_unknown(&self, record: Record<'_>, dead: &mut DeadRange, guard: &Guard) -> bool {
        let position = record.position();
        match record::decode(&record) {
            Some(Decoded::Message(Stored { seq, .. })) => {
                self.needs_message(seq, position, dead, guard)
            }
            Some(Decoded::Event(Event::Declared { .. })) => {
                self.table.lock().declared_at == position
            }
            Some(Decoded::Event(Event::Window { seq, until, .. })) => {
                !self.has_ended(until, dead)
                    && seq >= *dead.purged_below.get_or_insert_with(|| *self.purged_below.lock())
            }
            Some(Decoded::Event(_)) => false,
            // Damaged since it was written. Carrying it will say so.
            None => true,
        }
    }

    /// Writes a needed message or declaration again. False if it belongs to an enqueue that has not
    /// finished.
    pub(crate) fn carry(&self, record: &Record<'_>, guard: &Guard) -> Step<bool> {
        let decoded = self.intact(record)?;
        let mut locked = self.lock_politely(guard)?;
        match decoded {
            Decoded::Message(stored) => locked.carry_message(stored),
            Decoded::Event(_) => locked.write_declaration(locked.rules, Need::Settle).map(|_| true),
        }
    }

    /// Writes needed windows again, all or none. They are copied often and in bulk, so they share a
    /// claim, and take no lock that a busy queue does: nothing in the table points to their records.
    pub(crate) fn carry_windows(&self, records: &[Record<'_>], guard: &Guard) -> Step<()> {
        let purged_below = self.purged_below.lock();
        let mut copies = Vec::with_capacity(records.len());
        for record in records {
            if let Decoded::Event(Event::Window { seq, epoch, until, key }) = self.intact(record)?
                && seq >= *purged_below
            {
                copies.push(About(self.number, Event::Window { seq, epoch, until, key }));
            }
        }
        if !copies.is_empty() {
            let bytes = copies.iter().map(About::framed_bytes).sum();
            let mut claim = self.log.claim(Need::Settle, bytes, guard)?;
            copies.iter().for_each(|copy| _ = claim.write(copy));
        }
        Ok(())
    }

    #[inline]
    fn intact<'a>(&self, record: &Record<'a>) -> Result<Decoded<'a>> {
        let decoded = record.is_intact().then(|| record::decode(record)).flatten();
        decoded.ok_or_else(|| self.log.fail(&self.log.damaged(record.position())))
    }

    fn has_ended(&self, window_until: Millis, dead: &mut DeadRange) -> bool {
        if window_until > dead.windows_until {
            let now = self.log.time.roughly_now().millis();
            if window_until > now {
                return false;
            }
            // A transaction that still saw the window open must be written before its record goes, so
            // that the deletion syncs it. Replay would void one past the mark that relies on nothing.
            drop(self.table.lock());
            dead.windows_until = now;
        }
        true
    }

    fn needs_message(
        &self,
        seq: Seq,
        position: Position,
        dead: &mut DeadRange,
        guard: &Guard,
    ) -> bool {
        // The ring first, since a message moves from there to the table.
        let ring_next = match self.ring.slot(seq, guard) {
            Some(slot) if slot.word().is_live() => return slot.position() == position,
            Some(slot) => {
                let in_use = slot.block.slots_from(seq).find(|slot| slot.word() != Word::GONE);
                in_use.map_or(slot.block.end, |slot| slot.seq)
            }
            None => self.ring.next_in_use(seq, guard),
        };
        match self.table.lock().from(seq).next() {
            Some((next, entry)) if next == seq => entry.position == position,
            table_next => {
                dead.messages = seq..table_next.map_or(ring_next, |next| next.0.min(ring_next));
                dead.messages.is_empty()
            }
        }
    }
}

impl Locked<'_> {
    fn carry_message(&mut self, stored: Stored<'_>) -> Step<bool> {
        let Self { queue, guard, .. } = *self;
        let (seq, copy) = (stored.seq, Carried(queue.number, stored));
        while let Some(slot) = queue.ring.taken_slot(seq, guard) {
            let word = slot.word();
            match word.stage() {
                Stage::Unpublished => return Ok(false),
                Stage::Gone => break,
                Stage::Ready if !slot.block.is_sparse() => {
                    // The swap fails any lease that was claimed in an older segment than this copy.
                    let mut claim = queue.log.claim(Need::Settle, copy.framed_bytes(), guard)?;
                    if slot.swap(word, word.bumped()) {
                        slot.move_record(claim.write(&copy));
                        return Ok(true);
                    }
                }
                // A straggler, which would pin its block.
                Stage::Ready | Stage::Leased => drop(self.adopt(slot, word)),
            }
        }
        let Some(entry) = self.table.get(seq) else { return Ok(true) };
        if entry.is_hidden {
            return Ok(false);
        }
        let state = self.about(Event::Changed { seq, state: &entry.state });
        // Always a batch, which keeps it at the tail, ahead of any transaction that removes it.
        let position = queue.log.append(Need::Settle, guard, |writer| {
            let position = writer.add(&copy);
            writer.add(&state);
            position
        })?;
        self.table.move_record(seq, position);
        Ok(true)
    }
}
