//! Leasing. A plain message is leased by one swap of its slot's word.

use std::sync::Arc;

use super::QueueState;
use super::drive::{Stall, Step};
use super::front::Front;
use super::order::Rank;
use super::record::{About, Event};
use super::state::first_delivery;
use crate::api::{Lease, Receipt, ReceiveParts};
use crate::clock::{Millis, Moment, span_ms};
use crate::error::Error;
use crate::log::{Encode, Need, Position};
use crate::sync::shim::{Guard, pin};

const LONG_LEASE_MS: u64 = 10_000;
const NEAR_MS: u64 = 1_000;
const LOOK_AHEAD_SLOTS: usize = 2;

/// One call's request, and what it has got so far.
struct Taking<'a, F> {
    now: Millis,
    deadline: Millis,
    consumer: Option<&'a str>,
    wanted: usize,
    delivered: usize,
    deliver: F,
    /// A damaged message spends its attempt, so that it does not block the rest, and is not delivered.
    damage: Option<Error>,
}

impl QueueState {
    /// Leases messages for a checked request, and returns how many: at least one.
    #[inline]
    pub(crate) fn receive(
        &self,
        request: ReceiveParts<'_>,
        deliver: impl FnMut(Lease),
    ) -> Step<usize> {
        let guard = pin();
        let rules = self.check(&guard)?;
        let visibility_ms = request.visibility.map_or(rules.visibility_ms, span_ms);
        let now = self.lease_time(visibility_ms);
        self.catch_up(now.millis(), &guard)?;
        let mut taking = Taking {
            now: now.millis(),
            deadline: now.after(visibility_ms),
            consumer: request.consumer,
            wanted: if rules.is_paused { 0 } else { request.count },
            delivered: 0,
            deliver,
            damage: None,
        };
        let outcome = self.take(&mut taking, &guard);
        if taking.delivered > 0 {
            return Ok(taking.delivered);
        }
        outcome?;
        Err(taking.damage.map_or(Stall::Empty, Stall::Failed))
    }

    /// The time at which leases start. The exact clock is a tenth of a cycle's cost, so it is read only
    /// if a scheduler tick could matter: for a short lease, or with a timer near.
    #[inline(always)]
    fn lease_time(&self, visibility_ms: u64) -> Moment {
        if visibility_ms >= LONG_LEASE_MS {
            let roughly_now = self.log.time.roughly_now();
            if self.due().0 > roughly_now.millis().0 + NEAR_MS {
                return roughly_now;
            }
        }
        self.log.time.now()
    }

    #[inline(always)]
    fn take(&self, taking: &mut Taking<'_, impl FnMut(Lease)>, guard: &Guard) -> Step<()> {
        while taking.wanted > 0 {
            // The ring first: whatever was stored before its front is then surely in the table.
            let front = self.ring.front(guard);
            if self.table_first() < rank(front) {
                self.take_from_table(taking, guard)?;
                continue;
            }
            let Some(front) = front else { break };
            match taking.consumer.map_or(Some(0), |name| self.consumer_number(name, guard)) {
                Some(consumer) if front.word.due() > taking.now => {
                    self.take_run(front, consumer, taking, guard)?;
                }
                // It has just expired, or the word has no room for the name.
                _ => drop(self.lock(guard)?.adopt(front.slot, front.word)),
            }
        }
        Ok(())
    }

    /// Leases the front and the ready slots right behind it, under one record.
    #[inline(always)]
    fn take_run(
        &self,
        Front { slot: first, word }: Front<'_>,
        consumer_number: u8,
        taking: &mut Taking<'_, impl FnMut(Lease)>,
        guard: &Guard,
    ) -> Step<()> {
        let (deadline, consumer) = (taking.deadline, taking.consumer.unwrap_or_default());
        let record = |count| {
            About(self.number, Event::Leased { first: first.seq, count, deadline, consumer })
        };
        let mut claim = self.log.claim_unordered(Need::Settle, record(1).framed_bytes(), guard)?;
        let mut count = 0;
        for slot in first.rest_of_run().take(taking.wanted) {
            let old = slot.word();
            let is_leased = old.is_ready_at(word.priority())
                && old.due() > taking.now
                && self.log.is_current(&claim)
                && slot.swap(old, old.leased(deadline, consumer_number));
            if !is_leased {
                break;
            }
            count += 1;
        }
        if count == 0 {
            return Ok(());
        }
        self.tally.lease(count as u64);
        if self.ring.cover(first, deadline) {
            self.set_alarm();
        }
        // The records of a backlog are in no cache.
        if let Some(later) = first.later(count + LOOK_AHEAD_SLOTS).filter(|it| it.word().is_live())
        {
            self.log.prefetch(later.position(), guard);
        }
        // While the claim is open no segment is deleted, even if compaction moves these records.
        for slot in first.rest_of_run().take(count) {
            self.hand_over(slot.position(), first_delivery(self.log.epoch), 1, taking, guard);
        }
        claim.write(&record(count));
        Ok(())
    }

    fn take_from_table(
        &self,
        taking: &mut Taking<'_, impl FnMut(Lease)>,
        guard: &Guard,
    ) -> Step<()> {
        let mut locked = self.lock(guard)?;
        locked.catch_up(taking.now)?;
        // The ring again: it may have gained an earlier message before the table gained this one.
        let ring_first = rank(self.ring.front(guard));
        let consumer: Option<Arc<str>> = taking.consumer.map(Arc::from);
        while taking.wanted > 0 && locked.table.first() < ring_first {
            let seq = locked.table.first().seq();
            let Some(entry) = locked.table.get(seq) else { break };
            let state = entry.state.leased(self.log.epoch, taking.deadline, consumer.clone());
            let (position, delivery, attempt) = (entry.position, state.delivery, state.attempts);
            locked.change(seq, state, Need::Settle)?;
            locked.table.passed.delivered += 1;
            self.hand_over(position, delivery, attempt, taking, guard);
        }
        Ok(())
    }

    #[inline(always)]
    fn hand_over(
        &self,
        position: Position,
        delivery: u64,
        attempt: u32,
        taking: &mut Taking<'_, impl FnMut(Lease)>,
        guard: &Guard,
    ) {
        taking.wanted -= 1;
        match self.verified(position, guard) {
            Some(message) => {
                let receipt = Receipt { id: message.id, issuer: self.log.identity, delivery };
                (taking.deliver)(Lease::new(message, receipt.token(), attempt));
                taking.delivered += 1;
            }
            None => {
                let error = self.log.damaged(position);
                tracing::error!(%error, "a damaged message was not delivered");
                taking.damage = Some(error);
            }
        }
    }

    /// The number by which a slot's word names a consumer. `None` once 255 names are in use.
    fn consumer_number(&self, name: &str, guard: &Guard) -> Option<u8> {
        let find = |names: &[&Arc<str>]| names.iter().position(|known| ***known == *name);
        let place = find(self.consumers.load(guard)).or_else(|| {
            let may_add =
                |names: &[&Arc<str>]| names.len() < u8::MAX.into() && find(names).is_none();
            self.consumers.push_with(guard, |names| may_add(names).then(|| name.into()));
            find(self.consumers.load(guard))
        });
        place.map(|place| place as u8 + 1)
    }
}

#[inline]
fn rank(front: Option<Front<'_>>) -> Rank {
    front.map_or(Rank::NONE, |front| front.slot.rank(front.word))
}
