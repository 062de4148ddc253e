//! A queue's side of compaction: which old records it needs, and writing those again at the tail.

use super::calls;
use super::locked::Locked;
use super::record::{self, Decoded, Event, MessageCopy, QueueRecord, Stored};
use super::ring::Stage;
use super::rules::Seq;
use super::state::QueueState;
use crate::call::Step;
use crate::clock::Millis;
use crate::error::Result;
use crate::log::{Encode, Position, Record, SpaceClass};
use crate::reclaim::{CopyPolicy, Footprint, KnownDead, Subject};
use crate::sync::shim::{Guard, pin};

impl Subject for QueueState {
    fn footprint(&self) -> Footprint {
        let (held, guard) = (self.counters.held(), pin());
        let settings = self.rules(&guard).settings();
        let declaration_bytes = 176 + settings.description.len() + settings.owner.len();
        let message_bytes = held.messages * 56 + held.payload_bytes + held.attribute_bytes;
        let table = self.table.lock();
        let bytes = declaration_bytes as u64 + message_bytes + table.stored_bytes();
        let plain_messages = held.messages.saturating_sub(table.len());
        Footprint { bytes, messages: held.messages, plain_messages }
    }

    fn tidy(&self) -> Step<()> {
        calls::tidy(self)
    }

    fn needs(&self, record: &Record<'_>, dead: &mut KnownDead, guard: &Guard) -> bool {
        let is_dead = record::message_seq(record).is_some_and(|seq| dead.seqs.contains(&seq.0));
        !is_dead && needs_unknown(self, record, dead, guard)
    }

    fn relocate(&self, records: &[Record<'_>], guard: &Guard) -> Step<bool> {
        let [first, ..] = records else { return Ok(true) };
        if record::copy_policy(first.kind()) == Some(CopyPolicy::FreelyTogether) {
            return relocate_windows(self, records, guard).map(|()| true);
        }
        let decoded = intact(self, first)?;
        let mut locked = Locked::yielding(self, guard)?;
        match decoded {
            Decoded::Message(stored) => relocate_message(&mut locked, stored),
            Decoded::Event(_) => {
                locked.write_declaration(locked.rules, SpaceClass::Settle).map(|()| true)
            }
        }
    }
}

#[inline(never)]
fn needs_unknown(
    queue: &QueueState,
    record: &Record<'_>,
    dead: &mut KnownDead,
    guard: &Guard,
) -> bool {
    let position = record.position();
    match record::decode(record) {
        Some(Decoded::Message(Stored { seq, .. })) => {
            needs_message(queue, seq, position, dead, guard)
        }
        Some(Decoded::Event(Event::Declared { .. })) => queue.table.lock().declared_at == position,
        Some(Decoded::Event(Event::Window { seq, until, .. })) => {
            !has_ended(queue, until, dead)
                && seq.0
                    >= *dead.purged_below.get_or_insert_with(|| queue.table.lock().purged_below.0)
        }
        Some(Decoded::Event(_)) => false,
        // Damaged since it was written. `relocate` will say so.
        None => true,
    }
}

fn has_ended(queue: &QueueState, window_until: Millis, dead: &mut KnownDead) -> bool {
    if window_until > dead.windows_until {
        let now = queue.log.time.roughly_now().millis();
        if window_until > now {
            return false;
        }
        // A transaction that holds the lock may have seen the window still open, and rely on its record.
        // Wait until that transaction is written, so that the sync before the deletion covers it. If it
        // lay past the checkpoint with the window's record gone, replay would void it.
        drop(queue.table.lock());
        dead.windows_until = now;
    }
    true
}

fn needs_message(
    queue: &QueueState,
    seq: Seq,
    position: Position,
    dead: &mut KnownDead,
    guard: &Guard,
) -> bool {
    let ring_next = match queue.ring.slot(seq, guard) {
        Some(slot) if slot.word().is_live() => return slot.position() == position,
        Some(slot) => slot.next_not_gone(),
        None => queue.ring.next_in_use(seq, guard),
    };
    match queue.table.lock().from(seq).next() {
        Some((next, entry)) if next == seq => entry.position == position,
        table_next => {
            dead.seqs = seq.0..table_next.map_or(ring_next, |next| next.0.min(ring_next)).0;
            dead.seqs.is_empty()
        }
    }
}

#[inline]
fn intact<'a>(queue: &QueueState, record: &Record<'a>) -> Result<Decoded<'a>> {
    let decoded = record.is_intact().then(|| record::decode(record)).flatten();
    decoded.ok_or_else(|| queue.log.fail_at(record.position()))
}

/// Windows are copied often and in bulk. So they share an extent. The table's lock keeps a copy from
/// following its purge.
fn relocate_windows(queue: &QueueState, records: &[Record<'_>], guard: &Guard) -> Step<()> {
    let table = queue.table.lock();
    let mut copies = Vec::with_capacity(records.len());
    for record in records {
        if let Decoded::Event(Event::Window { seq, epoch, until, key }) = intact(queue, record)?
            && seq >= table.purged_below
        {
            copies.push(QueueRecord(queue.number, Event::Window { seq, epoch, until, key }));
        }
    }
    if !copies.is_empty() {
        let bytes = copies.iter().map(QueueRecord::framed_bytes).sum();
        let mut extent = queue.log.allocate(SpaceClass::Settle, bytes, guard)?;
        copies.iter().for_each(|copy| _ = extent.write(copy));
    }
    Ok(())
}

/// False if the message belongs to an enqueue that has not finished.
fn relocate_message(locked: &mut Locked<'_>, stored: Stored<'_>) -> Step<bool> {
    let Locked { queue, guard, .. } = *locked;
    let (seq, copy) = (stored.seq, MessageCopy(queue.number, stored));
    while let Some(slot) = queue.ring.taken_slot(seq, guard) {
        let word = slot.word();
        match word.stage() {
            Stage::Unpublished => return Ok(false),
            Stage::Gone => break,
            Stage::Ready if !slot.is_in_sparse_block() => {
                // A receiver may own an extent in an older segment than this copy, for a lease of this
                // message. Bumping the version fails its swap, which keeps L5 (R7).
                let mut extent =
                    queue.log.allocate(SpaceClass::Settle, copy.framed_bytes(), guard)?;
                if slot.swap(word, word.bumped()) {
                    slot.move_record(extent.write(&copy));
                    return Ok(true);
                }
            }
            // One old message would keep its whole block in memory.
            Stage::Ready | Stage::Leased => drop(locked.move_to_table(slot, word)),
        }
    }
    let Some(entry) = locked.table.get(seq) else { return Ok(true) };
    if entry.is_hidden {
        return Ok(false);
    }
    let state = locked.record(Event::Changed { seq, state: &entry.state });
    // A batch never goes to the side chunk. So the copy precedes any transaction that removes it, which
    // replay would otherwise void for lack of its message.
    let position = queue.log.append(SpaceClass::Settle, guard, |writer| {
        let position = writer.add(&copy);
        writer.add(&state);
        position
    })?;
    locked.table.move_record(seq, entry.position, position);
    Ok(true)
}
