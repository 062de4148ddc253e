//! What a receipt can do: ack, extend, nack and release.

use std::time::Duration;

use crate::api::{Nack, Receipt};
use crate::call::driver::Waitable;
use crate::call::{Done, Step};
use crate::clock::{Millis, Moment, span_ms};
use crate::limits;
use crate::log::{Encode, SpaceClass, Ticket};
use crate::queue::locked::Locked;
use crate::queue::record::{Event, QueueRecord};
use crate::queue::ring::{Slot, Stage, Word};
use crate::queue::rules::{Amount, Phase, Rules, Seq, State, first_delivery};
use crate::queue::state::QueueState;
use crate::queue::table::Entry;
use crate::sync::shim::{Guard, pin};

/// Acknowledges receipts from the front of `receipts`, counting those that held. A stall leaves
/// the rest there. `answer` is told how many more receipts have been used, and whether they held.
#[inline]
pub(crate) fn ack(
    queue: &QueueState,
    receipts: &mut &[Receipt],
    held: &mut usize,
    mut answer: impl FnMut(usize, bool),
) -> Step<Option<Ticket>> {
    let guard = pin();
    let rules = queue.check(&guard)?;
    while let Some(&receipt) = receipts.first() {
        let (used, acked) = match ring_slot(queue, receipt, rules, &guard) {
            Some(first) => ack_run(queue, first, receipts, rules, &guard)?,
            None => (1, ack_in_table(queue, receipt, &guard)?.into()),
        };
        answer(used, acked > 0);
        (*receipts, *held) = (&receipts[used..], *held + acked);
    }
    Ok(if *held > 0 { queue.log.commit() } else { None })
}

/// Moves a lease's deadline to `visibility_ms` from now.
pub(crate) fn extend(queue: &QueueState, receipt: Receipt, visibility_ms: u64) -> Step<bool> {
    let guard = pin();
    let rules = queue.check(&guard)?;
    let deadline = queue.log.time.now().after(visibility_ms);
    while let Some((slot, old)) = ring_slot(queue, receipt, rules, &guard) {
        let Some(new) = old.extended(deadline) else { break };
        let state = queue.ring_lease(slot, new);
        let record = QueueRecord(queue.number, Event::Changed { seq: slot.seq, state: &state });
        let mut extent =
            queue.log.allocate_unordered(SpaceClass::Settle, record.framed_bytes(), &guard)?;
        if slot.swap(old, new) {
            extent.write(&record);
            if queue.ring.cover(slot, deadline) {
                queue.set_alarm();
            }
            return Ok(true);
        }
    }
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let Some(Entry { state, .. }) = leased_at(&mut locked, receipt, now)? else { return Ok(false) };
    let (seq, rules) = (Seq(receipt.id.seq), locked.rules);
    // Another message may have taken the place of a lease that has lapsed.
    if rules.has_limits && state.phase != Phase::Leased {
        // Other leases that have lapsed must not count.
        locked.catch_up(now.millis())?;
        if !locked.table.may_resume(seq, queue.counters.leased_in_ring(), rules) {
            return Ok(false);
        }
    }
    locked.change(seq, &state.extended(deadline), SpaceClass::Settle).map(|()| true)
}

/// `nack` has been checked.
pub(crate) fn nack(queue: &QueueState, receipt: Receipt, nack: &Nack) -> Step<Done<bool>> {
    give_back(queue, receipt, |state, now, rules| {
        let retry = |state: &State, delay: &Duration| {
            state.failed(
                now.millis(),
                (!delay.is_zero()).then(|| now.after(span_ms(*delay))),
                rules,
            )
        };
        match nack {
            Nack::After(delay) => retry(state, delay),
            Nack::Retry(delay, error) => {
                retry(&state.with_error(Some(limits::cut(error, limits::ERROR_BYTES))), delay)
            }
            Nack::DeadLetter(reason) => {
                let reason = queue.affordable_note(limits::cut(reason, limits::TEXT_BYTES));
                state.with_error(None).dead(now.millis(), reason.into(), rules)
            }
        }
    })
}

pub(crate) fn release(queue: &QueueState, receipt: Receipt, delay_ms: u64) -> Step<Done<bool>> {
    give_back(queue, receipt, |state, now, _| {
        state.released(now.millis(), (delay_ms > 0).then(|| now.after(delay_ms)))
    })
}

/// Changes a leased message in the table. False if the receipt is not good.
fn give_back(
    queue: &QueueState,
    receipt: Receipt,
    next: impl FnOnce(&State, Moment, &Rules) -> State,
) -> Step<Done<bool>> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let Some(entry) = leased_at(&mut locked, receipt, now)? else { return Ok(Done::now(false)) };
    let state = next(&entry.state, now, locked.rules);
    locked.change(Seq(receipt.id.seq), &state, SpaceClass::Settle)?;
    drop(locked);
    Ok(Done(true, queue.log.commit()))
}

/// Acknowledges the first receipt and those that follow it in slot order, under one record.
/// Returns how many it has used, which is zero if it lost a race, and how many of those held.
#[inline(always)]
pub(super) fn ack_run(
    queue: &QueueState,
    (first, word): (Slot<'_>, Word),
    receipts: &[Receipt],
    rules: &Rules,
    guard: &Guard,
) -> Step<(usize, usize)> {
    let record = |count| QueueRecord(queue.number, Event::Removed { first: first.seq, count });
    let mut extent =
        queue.log.allocate_unordered(SpaceClass::Free, record(1).framed_bytes(), guard)?;
    let take = |slot: Slot<'_>, word| slot.swap(word, Word::GONE);
    if !take(first, word) {
        return Ok((0, 0));
    }
    let mut amount = Amount::from(first.size());
    for (steps, &receipt) in (1..).zip(&receipts[1..]) {
        let Some(slot) = first.later(steps) else { break };
        let word = slot.word();
        let is_acked = receipt.id.seq == slot.seq.0
            && is_first_delivery(queue, receipt)
            && is_good(queue, word, rules)
            && take(slot, word);
        if !is_acked {
            break;
        }
        amount += slot.size();
    }
    let count = amount.messages as usize;
    let has_held = queue.ring.count_gone(first, count, guard);
    extent.write(&record(count));
    if !has_held {
        // A purge has counted these messages as its own (R9).
        queue.counters.unlease(amount.messages);
        queue.count_out(amount);
        return Ok((count, 0));
    }
    queue.counters.leave_leased(amount);
    queue.offer_room(count);
    if rules.has_limits {
        queue.waiters.offer(count);
    }
    Ok((count, count))
}

fn ack_in_table(queue: &QueueState, receipt: Receipt, guard: &Guard) -> Step<bool> {
    let mut locked = Locked::new(queue, guard)?;
    let rules = locked.rules;
    let Some(Entry { state, .. }) = leased(&mut locked, receipt) else { return Ok(false) };
    // As in the ring, the time matters only to a window, or to a lapse that would kill.
    let may_die = state.expires_at != Millis::NEVER || rules.is_last_attempt(state.attempts);
    if may_die && leased_at(&mut locked, receipt, queue.log.time.now())?.is_none() {
        return Ok(false);
    }
    let seq = Seq(receipt.id.seq);
    let ack = locked.ack_records(seq, || queue.log.time.now());
    let window = queue.log.append(
        SpaceClass::Free,
        guard,
        #[inline(always)]
        |writer| ack.write(writer),
    )?;
    locked.remove(seq, window);
    Ok(true)
}

/// The slot for which a receipt is good, if the ring can tell.
#[inline(always)]
pub(super) fn ring_slot<'g>(
    queue: &'g QueueState,
    receipt: Receipt,
    rules: &Rules,
    guard: &'g Guard,
) -> Option<(Slot<'g>, Word)> {
    let slot = is_first_delivery(queue, receipt)
        .then(|| queue.ring.slot(Seq(receipt.id.seq), guard))??;
    let word = slot.word();
    is_good(queue, word, rules).then_some((slot, word))
}

/// A receipt outlasts its deadline unless the lapse kills the message, so most acks read no clock.
#[inline(always)]
fn is_good(queue: &QueueState, word: Word, rules: &Rules) -> bool {
    let may_die = word.expires() || rules.is_last_attempt(1);
    word.is(Stage::Leased) && (!may_die || queue.log.time.now().millis() < word.due())
}

#[inline]
fn is_first_delivery(queue: &QueueState, receipt: Receipt) -> bool {
    has_issued(queue, receipt) && receipt.delivery == first_delivery(queue.log.epoch)
}

#[inline]
fn has_issued(queue: &QueueState, receipt: Receipt) -> bool {
    receipt.issuer == queue.log.identity && receipt.id.queue == queue.number
}

/// The entry for which a receipt is good, unless its timer has ended that. It is moved from the ring if
/// need be. It comes without its note.
#[inline(always)]
fn leased(locked: &mut Locked<'_>, receipt: Receipt) -> Option<Entry> {
    let seq = fetch(locked, receipt)?;
    locked.table.get_bare(seq).filter(|entry| entry.state.accepts(receipt))
}

/// As [`leased`], with the entry's timer applied.
pub(super) fn leased_at(
    locked: &mut Locked<'_>,
    receipt: Receipt,
    now: Moment,
) -> Step<Option<Entry>> {
    let Some(seq) = fetch(locked, receipt) else { return Ok(None) };
    Ok(locked.run_timer(seq, now.millis())?.filter(|entry| entry.state.accepts(receipt)))
}

/// The number that a receipt of this queue names. If that is leased in the ring, it moves to the table.
#[inline(always)]
fn fetch(locked: &mut Locked<'_>, receipt: Receipt) -> Option<Seq> {
    let seq = has_issued(locked.queue, receipt).then_some(Seq(receipt.id.seq));
    seq.inspect(|&seq| locked.fetch(seq, |word| word.is(Stage::Leased)))
}
