//! What an operator does to a queue: declare, pause, redrive, discard, purge and drop.

use super::QueueState;
use super::drive::{Done, Step};
use super::entry::Entry;
use super::locked::Locked;
use super::order::Seq;
use super::record::Event;
use super::rules::Rules;
use super::state::{Phase, State};
use super::tally::Amount;
use super::word::{Stage, Word};
use crate::api::{MessageId, QueueSpec};
use crate::clock::{Millis, Moment};
use crate::log::{Encode, Need, Ticket};
use crate::sync::shim::pin;

impl QueueState {
    /// Writes a new queue's declaration.
    pub(crate) fn store(&self) -> Step<Option<Ticket>> {
        let guard = pin();
        let mut locked = self.lock(&guard)?;
        locked.write_declaration(locked.rules, Need::Grow)?;
        Ok(self.log.commit())
    }

    pub(crate) fn redeclare(&self, spec: &QueueSpec) -> Step<Option<Ticket>> {
        let guard = pin();
        let (mut locked, _) = self.lock_now(&guard)?;
        if locked.rules.spec != *spec {
            // Replay would run these timers again, under the new rules.
            locked.change_all(Need::Settle, |entry| {
                (!entry.is_logged).then(|| entry.state.clone())
            })?;
            locked.declare(Rules::new(spec.clone(), locked.rules.is_paused))?;
            locked.table.retime(locked.rules);
        }
        Ok(self.log.commit())
    }

    pub(crate) fn set_paused(&self, is_paused: bool) -> Step<Option<Ticket>> {
        let guard = pin();
        let mut locked = self.lock(&guard)?;
        if locked.rules.is_paused != is_paused {
            locked.declare(Rules { is_paused, ..locked.rules.clone() })?;
        }
        Ok(self.log.commit())
    }

    /// Ends every lease as if it had lapsed, and voids its receipt. At open, all are in the table.
    pub(crate) fn end_leases(&self) -> Step<()> {
        let guard = pin();
        let (mut locked, now) = self.lock_now(&guard)?;
        let rules = locked.rules;
        locked.change_all(Need::Free, |Entry { state, .. }| {
            (state.phase == Phase::Leased).then(|| state.failed(now.millis(), None, rules))
        })
    }

    pub(crate) fn redrive(&self, id: MessageId) -> Step<Done<bool>> {
        let guard = pin();
        let (mut locked, now) = self.lock_now(&guard)?;
        if locked.named(id) != Some(Phase::Dead) {
            return Ok(Done::now(false));
        }
        locked.redrive(Seq(id.seq), now)?;
        Ok(Done(true, self.log.commit()))
    }

    /// Redrives the dead letters after `last`, and counts them. A stall leaves both up to date.
    pub(crate) fn redrive_all(
        &self,
        last: &mut Option<u64>,
        count: &mut u64,
    ) -> Step<Option<Ticket>> {
        let guard = pin();
        let (mut locked, now) = self.lock_now(&guard)?;
        let from = |last: Option<u64>| last.map_or(Seq(0), |seq| Seq(seq + 1));
        let next = |locked: &Locked<'_>, last| locked.table.index.dead.from(from(last)).next();
        while let Some(seq) = next(&locked, *last) {
            locked.redrive(seq, now)?;
            (*last, *count) = (Some(seq.0), *count + 1);
        }
        Ok(self.log.commit())
    }

    pub(crate) fn discard(&self, id: MessageId) -> Step<Done<bool>> {
        let guard = pin();
        let (mut locked, _) = self.lock_now(&guard)?;
        if matches!(locked.named(id), None | Some(Phase::Leased)) {
            return Ok(Done::now(false));
        }
        locked.discard(Seq(id.seq))?;
        Ok(Done(true, self.log.commit()))
    }

    /// Removes messages in whatever state, in one batch, as discarded or else as acknowledged.
    /// Returns how many of them there were.
    pub(crate) fn remove(&self, ids: &[MessageId], is_discard: bool) -> Step<Done<usize>> {
        let guard = pin();
        let (mut locked, now) = self.lock_now(&guard)?;
        let mut is_there = |id: &&MessageId| {
            locked.find(Seq(id.seq), Stage::Leased);
            locked.named(**id).is_some()
        };
        let seqs: Vec<Seq> = ids.iter().filter(&mut is_there).map(|id| Seq(id.seq)).collect();
        if is_discard {
            self.log.append(Need::Free, &guard, |writer| locked.write_discards(&seqs, writer))?;
            locked.remove_discarded(&seqs);
        } else {
            let windows: Vec<_> = self.log.append(Need::Free, &guard, |writer| {
                seqs.iter().map(|&seq| locked.write_ack(seq, now, writer)).collect()
            })?;
            seqs.iter().zip(windows).for_each(|(&seq, window)| locked.remove(seq, window));
        }
        Ok(Done(seqs.len(), self.log.commit()))
    }

    pub(crate) fn purge(&self) -> Step<Done<u64>> {
        let guard = pin();
        let (mut locked, _) = self.lock_now(&guard)?;
        let below = self.ring.tail();
        let record = locked.about(Event::Purged { below });
        let mut purged_below = self.purged_below.lock();
        self.log.claim(Need::Free, record.framed_bytes(), &guard)?.write(&record);
        *purged_below = below;
        drop(purged_below);
        Ok(Done(locked.remove_below(below), self.log.commit()))
    }

    /// Returns how many messages went with the queue.
    pub(crate) fn destroy(&self) -> Step<Done<u64>> {
        let guard = pin();
        let (mut locked, _) = self.lock_now(&guard)?;
        let record = locked.about(Event::Dropped);
        self.log.claim(Need::Free, record.framed_bytes(), &guard)?.write(&record);
        locked.set_rules(Rules { is_dropped: true, ..locked.rules.clone() });
        Ok(Done(locked.remove_below(self.ring.tail()), self.log.commit()))
    }
}

impl Locked<'_> {
    /// Always at the tail, so that of a queue's declarations the last in the log is in force.
    pub(super) fn write_declaration(&mut self, rules: &Rules, need: Need) -> Step<()> {
        let (next_seq, discarded) = (self.queue.ring.tail(), self.table.discarded);
        let record = self.about(Event::Declared { rules, next_seq, discarded });
        let mut claim = self.queue.log.claim(need, record.framed_bytes(), self.guard)?;
        self.table.declared_at = claim.write(&record);
        Ok(())
    }

    fn declare(&mut self, rules: Rules) -> Step<()> {
        self.write_declaration(&rules, Need::Settle)?;
        self.set_rules(rules);
        Ok(())
    }

    fn set_rules(&mut self, rules: Rules) {
        self.queue.rules.push_with(self.guard, |_| Some(rules.clone()));
        self.queue.rules.remove_with(self.guard, |_| Some(0));
        self.rules = self.queue.rules(self.guard);
        self.queue.wake_all();
    }

    fn change_all(&mut self, need: Need, next: impl Fn(&Entry) -> Option<State>) -> Step<()> {
        let mut from = Seq(0);
        loop {
            let found = self.table.from(from).find_map(|(seq, entry)| Some((seq, next(entry)?)));
            let Some((seq, state)) = found else { return Ok(()) };
            self.change(seq, state, need)?;
            from = seq.plus(1);
        }
    }

    /// The phase of the message with this id, if it is in the table or ready in the ring.
    fn named(&mut self, id: MessageId) -> Option<Phase> {
        let Self { queue, guard, .. } = *self;
        let entry = (id.queue == queue.number).then(|| self.find(Seq(id.seq), Stage::Ready))??;
        // Power loss can hand a number out again, in another epoch.
        let is_same =
            queue.glance(entry.position, guard).is_none_or(|stored| stored.epoch == id.epoch);
        is_same.then_some(entry.state.phase)
    }

    fn redrive(&mut self, seq: Seq, now: Moment) -> Step<()> {
        let Some(entry) = self.table.get(seq) else { return Ok(()) };
        let ttl_ms = self.queue.glance(entry.position, self.guard).and_then(|stored| {
            Some(stored.attributes.expires_at()?.0.saturating_sub(stored.enqueued_at.0))
        });
        let state = entry.state.redriven(ttl_ms.map_or(Millis::NEVER, |ttl_ms| now.after(ttl_ms)));
        self.change(seq, state, Need::Settle)
    }

    /// Empties the table and the ring up to `below`, and returns the count. An enqueue that has its
    /// number cannot fail any more, so it counts as having come first, and its message goes too.
    fn remove_below(&mut self, below: Seq) -> u64 {
        let Self { queue, guard, .. } = *self;
        let mut amount: Amount = self.table.clear().map(|entry| entry.size).sum();
        let mut unfinished = 0;
        if let Some(last) = below.0.checked_sub(1) {
            // Adds the blocks that unfinished enqueues have not added yet.
            queue.ring.taken_slot(Seq(last), guard);
        }
        for slot in queue.ring.slots_from(Seq(0), guard).take_while(|slot| slot.seq < below) {
            while let Some(word) = Some(slot.word()).filter(|&word| word != Word::GONE) {
                if !queue.ring.vacate(slot, word, guard) {
                    continue;
                }
                if word.stage() == Stage::Leased {
                    queue.tally.unlease();
                }
                if word.is_live() { amount += slot.size() } else { unfinished += 1 }
            }
        }
        queue.count_out(amount);
        amount.messages + unfinished
    }
}
