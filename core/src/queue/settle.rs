//! What a receipt can do: ack, extend, nack and release.

use super::QueueState;
use super::block::Slot;
use super::drive::{Done, Step};
use super::entry::Entry;
use super::locked::Locked;
use super::order::Seq;
use super::record::{About, Event};
use super::rules::Rules;
use super::state::{State, first_delivery};
use super::tally::Amount;
use super::word::{Stage, Word};
use crate::api::{Nack, Receipt};
use crate::clock::{Millis, Moment, span_ms};
use crate::limits;
use crate::log::{Encode, Need, Ticket};
use crate::sync::shim::{Guard, pin};

impl QueueState {
    /// Acknowledges receipts from the front of `receipts`, counting those that held. A stall leaves
    /// the rest there.
    #[inline(always)]
    pub(crate) fn ack(&self, receipts: &mut &[Receipt], held: &mut usize) -> Step<Option<Ticket>> {
        let guard = pin();
        let rules = self.check(&guard)?;
        while let Some(&receipt) = receipts.first() {
            let (used, acked) = match self.ring_slot(receipt, rules, &guard) {
                Some(first) => self.ack_run(first, receipts, rules, &guard).map(|n| (n, n))?,
                None => (1, self.ack_in_table(receipt, &guard)?.into()),
            };
            (*receipts, *held) = (&receipts[used..], *held + acked);
        }
        Ok(if *held > 0 { self.log.commit() } else { None })
    }

    /// Moves a lease's deadline to `visibility_ms` from now.
    pub(crate) fn extend(&self, receipt: Receipt, visibility_ms: u64) -> Step<bool> {
        let guard = pin();
        let rules = self.check(&guard)?;
        let deadline = self.log.time.now().after(visibility_ms);
        while let Some((slot, old)) = self.ring_slot(receipt, rules, &guard) {
            let Some(new) = old.extended(deadline) else { break };
            let state = self.ring_lease(new, &guard);
            let record = About(self.number, Event::Changed { seq: slot.seq, state: &state });
            let mut claim =
                self.log.claim_unordered(Need::Settle, record.framed_bytes(), &guard)?;
            if self.log.is_current(&claim) && slot.swap(old, new) {
                claim.write(&record);
                if self.ring.cover(slot, deadline) {
                    self.set_alarm();
                }
                return Ok(true);
            }
        }
        self.settle(receipt, &guard, |state, _, _| state.extended(deadline))
    }

    /// `nack` has been checked.
    pub(crate) fn nack(&self, receipt: Receipt, nack: &Nack) -> Step<Done<bool>> {
        self.give_back(receipt, |state, now, rules| match nack {
            Nack::After(delay) => {
                let retry_at = (!delay.is_zero()).then(|| now.after(span_ms(*delay)));
                state.failed(now.millis(), retry_at, rules)
            }
            Nack::DeadLetter(reason) => {
                state.dead(now.millis(), limits::cut(reason, limits::TEXT_BYTES))
            }
        })
    }

    pub(crate) fn release(&self, receipt: Receipt) -> Step<Done<bool>> {
        self.give_back(receipt, |state, now, _| state.released(now.millis()))
    }

    fn give_back(
        &self,
        receipt: Receipt,
        next: impl FnOnce(&State, Moment, &Rules) -> State,
    ) -> Step<Done<bool>> {
        let held = self.settle(receipt, &pin(), next)?;
        Ok(Done(held, if held { self.log.commit() } else { None }))
    }

    /// Changes a leased message in the table. False if the receipt is not good.
    fn settle(
        &self,
        receipt: Receipt,
        guard: &Guard,
        next: impl FnOnce(&State, Moment, &Rules) -> State,
    ) -> Step<bool> {
        let (mut locked, now) = self.lock_now(guard)?;
        let rules = locked.rules;
        let Some(entry) = locked.leased(receipt) else { return Ok(false) };
        let state = next(&entry.state, now, rules);
        locked.change(Seq(receipt.id.seq), state, Need::Settle)?;
        Ok(true)
    }

    /// Acknowledges the first receipt and those that follow it in slot order, under one record.
    /// Zero if it lost a race.
    #[inline(always)]
    fn ack_run(
        &self,
        (first, word): (Slot<'_>, Word),
        receipts: &[Receipt],
        rules: &Rules,
        guard: &Guard,
    ) -> Step<usize> {
        let record = |count| About(self.number, Event::Removed { first: first.seq, count });
        let mut claim = self.log.claim_unordered(Need::Free, record(1).framed_bytes(), guard)?;
        let take =
            |slot: Slot<'_>, word| self.log.is_current(&claim) && slot.swap(word, Word::GONE);
        if !take(first, word) {
            return Ok(0);
        }
        let mut amount = Amount::from(first.size());
        for (steps, &receipt) in (1..).zip(&receipts[1..]) {
            let Some(slot) = first.later(steps) else { break };
            let word = slot.word();
            let is_acked = receipt.id.seq == slot.seq.0
                && self.is_first_delivery(receipt)
                && self.is_good(word, rules)
                && take(slot, word);
            if !is_acked {
                break;
            }
            amount += slot.size();
        }
        let count = amount.messages as usize;
        claim.write(&record(count));
        self.ring.count_gone(first.block, count, guard);
        self.tally.leave_leased(amount);
        self.room.notify_all();
        Ok(count)
    }

    fn ack_in_table(&self, receipt: Receipt, guard: &Guard) -> Step<bool> {
        let mut locked = self.lock(guard)?;
        let rules = locked.rules;
        let Some(Entry { state, key, .. }) = locked.leased(receipt) else { return Ok(false) };
        let has_key = key.is_some();
        // As in the ring, the time matters only to a window, or to a lapse that would kill.
        if state.expires_at != Millis::NEVER || rules.is_last_attempt(state.attempts) {
            locked.catch_up(self.log.time.now().millis())?;
            if locked.leased(receipt).is_none() {
                return Ok(false);
            }
        }
        let seq = Seq(receipt.id.seq);
        let key = has_key.then(|| locked.table.get(seq)?.key.as_ref()).flatten();
        let ack = locked.ack_records(seq, key, || self.log.time.now());
        let window = self.log.append(
            Need::Free,
            guard,
            #[inline(always)]
            |writer| ack.write(writer),
        )?;
        locked.remove(seq, window);
        Ok(true)
    }

    /// The slot for which a receipt is good, if the ring can tell.
    #[inline(always)]
    fn ring_slot<'g>(
        &'g self,
        receipt: Receipt,
        rules: &Rules,
        guard: &'g Guard,
    ) -> Option<(Slot<'g>, Word)> {
        let slot = self
            .is_first_delivery(receipt)
            .then(|| self.ring.slot(Seq(receipt.id.seq), guard))??;
        Some((slot, slot.word())).filter(|&(_, word)| self.is_good(word, rules))
    }

    /// A receipt outlasts its deadline unless the lapse kills the message, so most acks read no clock.
    #[inline]
    fn is_good(&self, word: Word, rules: &Rules) -> bool {
        let may_die = word.expires() || rules.is_last_attempt(1);
        word.is(Stage::Leased) && (!may_die || self.log.time.now().millis() < word.due())
    }

    #[inline]
    fn is_first_delivery(&self, receipt: Receipt) -> bool {
        self.has_issued(receipt) && receipt.delivery == first_delivery(self.log.epoch)
    }

    #[inline]
    fn has_issued(&self, receipt: Receipt) -> bool {
        receipt.issuer == self.log.identity && receipt.id.queue == self.number
    }
}

impl Locked<'_> {
    /// The entry for which a receipt is good, moved here from the ring if need be.
    pub(super) fn leased(&mut self, receipt: Receipt) -> Option<&Entry> {
        if !self.queue.has_issued(receipt) {
            return None;
        }
        self.find(Seq(receipt.id.seq), Stage::Leased).filter(|entry| entry.state.accepts(receipt))
    }
}
