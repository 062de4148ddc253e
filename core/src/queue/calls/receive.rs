//! Leasing. A plain message is leased by one swap of its slot's word.

use std::sync::Arc;

use crate::api::{Lease, Receipt, ReceiveParts};
use crate::call::driver::Waitable;
use crate::call::{FirstNow, Slice, Stall, Step};
use crate::clock::{Millis, Moment, span_ms};
use crate::error::{Error, Result};
use crate::log::{Encode, Place, Position, SpaceClass};
use crate::queue::locked::Locked;
use crate::queue::record::{Event, QueueRecord};
use crate::queue::ring::{Front, Slot};
use crate::queue::rules::{Rank, Seq, Size, first_delivery};
use crate::queue::state::QueueState;
use crate::queue::table::Turn;
use crate::queue::timers;
use crate::sync::contain::contain;
use crate::sync::shim::{Guard, pin};

const LONG_LEASE_MS: u64 = 10_000;
const NEAR_MS: u64 = 1_000;
const LOOK_AHEAD_SLOTS: usize = 2;

/// One call's request, and what it has got so far.
struct Receiving<'a, F> {
    queue: &'a QueueState,
    guard: &'a Guard,
    now: Millis,
    /// The timers that were due by this time have been applied. It is before `now` if that took slices.
    caught_up_to: Millis,
    /// For the messages that have expired since, and the tenants at their limit.
    slice: Slice,
    deadline: Millis,
    consumer: Option<&'a str>,
    wanted: usize,
    /// What is left of the request's `max_bytes`.
    bytes_left: Option<usize>,
    delivered: usize,
    deliver: F,
    /// A damaged message spends its attempt, so that it does not block the rest, and is not delivered.
    damage: Option<Error>,
}

/// A message that has been leased, and not yet read.
pub(super) struct Leased<'g> {
    position: Position,
    place: Option<Place<'g>>,
    delivery: u64,
    attempt: u32,
    /// The table's, which a redrive moves. The ring's messages have their first.
    expiry: Option<Millis>,
}

/// Leases messages for a checked request, and returns how many: at least one.
#[inline]
pub(crate) fn receive(
    queue: &QueueState,
    request: ReceiveParts<'_>,
    first_now: &FirstNow,
    deliver: impl FnMut(Lease),
) -> Step<usize> {
    let guard = pin();
    let rules = queue.check(&guard)?;
    let visibility_ms = request.visibility.map_or(rules.visibility_ms, span_ms);
    let now = lease_time(queue, visibility_ms);
    let mut receiving = Receiving {
        queue,
        guard: &guard,
        now: now.millis(),
        caught_up_to: now.millis(),
        slice: Slice::new(),
        deadline: now.after(visibility_ms),
        consumer: request.consumer.map(|name| queue.affordable_note(name)),
        wanted: if rules.is_paused { 0 } else { request.count },
        bytes_left: request.max_bytes,
        delivered: 0,
        deliver,
        damage: None,
    };
    let outcome = first_now.during(
        now.millis(),
        #[inline(always)]
        |time| {
            timers::catch_up(queue, time, &guard)?;
            receiving.caught_up_to = time;
            receiving.run()
        },
    );
    if receiving.delivered > 0 {
        return Ok(receiving.delivered);
    }
    outcome?;
    Err(receiving.damage.map_or(Stall::Empty, Stall::Failed))
}

/// The time at which leases start. The exact clock is a tenth of a cycle's cost, so it is read only
/// if a scheduler tick could matter: for a short lease, or with a timer near.
#[inline(always)]
pub(super) fn lease_time(queue: &QueueState, visibility_ms: u64) -> Moment {
    if visibility_ms >= LONG_LEASE_MS {
        let roughly_now = queue.log.time.roughly_now();
        if queue.due().0 > roughly_now.millis().0 + NEAR_MS {
            return roughly_now;
        }
    }
    queue.log.time.now()
}

impl<'a, F: FnMut(Lease)> Receiving<'a, F> {
    #[inline]
    fn run(&mut self) -> Step<()> {
        let Self { queue, guard, .. } = *self;
        while self.wants_more() {
            // Read the ring before the table. A message that was stored before the ring's front, or
            // has left the ring since, is then sure to show in `table.first()`.
            let front = queue.ring.front(guard);
            if queue.table.first() < rank(front) {
                self.take_from_table()?;
                continue;
            }
            let Some(front) = front else { break };
            match self.consumer.map_or(Some(0), |name| front.slot.consumer_number(name)) {
                Some(consumer) if front.word.due() > self.now => {
                    self.take_run(front, consumer)?;
                }
                // It has just expired, or the word has no room for the name.
                _ => drop(Locked::new(queue, guard)?.move_to_table(front.slot, front.word)),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn wants_more(&self) -> bool {
        self.wanted > 0 && self.bytes_left != Some(0)
    }

    #[inline(always)]
    fn count_bytes(&mut self, size: impl FnOnce() -> Size) {
        if let Some(left) = &mut self.bytes_left {
            let Size { payload_bytes, attribute_words } = size();
            *left = left.saturating_sub(payload_bytes as usize + attribute_words as usize * 8);
        }
    }

    /// Leases the front and the ready slots right behind it, under one record.
    #[inline]
    fn take_run(
        &mut self,
        Front { slot: first, word }: Front<'_>,
        consumer_number: u8,
    ) -> Step<()> {
        let Self { queue, guard, .. } = *self;
        let (deadline, consumer) = (self.deadline, self.consumer.unwrap_or_default());
        let record = |count| {
            QueueRecord(queue.number, Event::Leased { first: first.seq, count, deadline, consumer })
        };
        let mut extent =
            queue.log.allocate_unordered(SpaceClass::Settle, record(1).framed_bytes(), guard)?;
        let mut count = 0;
        for slot in first.rest_of_run().take(self.wanted) {
            let old = slot.word();
            let is_leased = old.is_ready_at(word.priority())
                && old.due() > self.now
                && queue.log.segments.is_current(&extent)
                && slot.swap(old, old.leased(deadline, consumer_number));
            if !is_leased {
                break;
            }
            count += 1;
            self.count_bytes(|| slot.size());
            if !self.wants_more() {
                break;
            }
        }
        if count == 0 {
            return Ok(());
        }
        note_ring_leases(queue, first, count, deadline, guard);
        for slot in first.rest_of_run().take(count) {
            self.hand_over(Leased::in_ring(queue, slot, guard));
        }
        self.wanted -= count;
        extent.write(&record(count));
        Ok(())
    }

    /// Leases up to a slice of messages under the lock, and reads them after unlocking.
    #[inline(never)]
    fn take_from_table(&mut self) -> Step<()> {
        // Most calls want one, and allocate nothing.
        let (mut first, mut rest) = (None, Vec::new());
        let outcome = self.lease_in_table(|leased| match first {
            None => first = Some(leased),
            Some(_) => rest.push(leased),
        });
        let mut rest = rest.into_iter();
        while let Some(leased) = first {
            self.hand_over(leased);
            first = rest.next();
        }
        outcome
    }

    fn lease_in_table(&mut self, mut keep: impl FnMut(Leased<'a>)) -> Step<()> {
        let Self { queue, guard, .. } = *self;
        let mut locked = Locked::new(queue, guard)?;
        locked.catch_up(self.caught_up_to)?;
        let consumer: Option<Arc<str>> = self.consumer.map(Arc::from);
        if locked.table.takes_turns(locked.rules) {
            return self.lease_in_turns(&mut locked, consumer, keep);
        }
        // Since the caller looked, a producer may have put one message into the ring and then a later
        // one into the table. Look again, so that the later does not go first.
        let ring_first = rank(queue.ring.front(guard));
        while self.wants_more() && locked.table.first() < ring_first && !locked.slice.is_over() {
            let seq = locked.table.first().seq();
            self.lease_entry(&mut locked, seq, &consumer, &mut keep)?;
        }
        // What has waited in the table is in no cache by now, and the next call will likely take this one.
        if let Some(next) = Some(locked.table.first()).filter(|&next| next < ring_first) {
            locked
                .table
                .get_bare(next.seq())
                .inspect(|next| queue.log.prefetch(next.position, guard));
        }
        Ok(())
    }

    /// A message of the ring moves to the table for its turn, so that its lease is counted under the lock.
    #[inline(never)]
    fn lease_in_turns(
        &mut self,
        locked: &mut Locked<'a>,
        consumer: Option<Arc<str>>,
        mut keep: impl FnMut(Leased<'a>),
    ) -> Step<()> {
        let Locked { queue, guard, rules, .. } = *locked;
        // A credit must never see the time go back, so it is read under the lock.
        let now = if rules.has_rate() { queue.log.time.now().millis() } else { self.now };
        while self.wants_more() && !locked.slice.is_over() {
            let front = queue.ring.front(guard);
            match locked.table.next_turn(
                rank(front),
                || queue.counters.leased_in_ring(),
                rules,
                now,
            ) {
                Turn::Of(next, tenant) => {
                    let in_ring = front.filter(|front| front.slot.seq == next.seq());
                    if in_ring.is_none_or(|front| locked.move_to_table(front.slot, front.word))
                        && self.lease_entry(locked, next.seq(), &consumer, &mut keep)?
                    {
                        locked.table.end_turn(next, tenant, rules, now);
                    }
                }
                Turn::Passed => self.pass_over(locked)?,
                Turn::Nobody => self.wanted = 0,
            }
        }
        Ok(())
    }

    /// False if the message has just expired.
    #[inline(always)]
    fn lease_entry(
        &mut self,
        locked: &mut Locked<'a>,
        seq: Seq,
        consumer: &Option<Arc<str>>,
        keep: &mut impl FnMut(Leased<'a>),
    ) -> Step<bool> {
        let Self { queue, guard, .. } = *self;
        let Some(entry) = locked.table.get_bare(seq).filter(|it| it.state.expires_at > self.now)
        else {
            locked.run_timer(seq, self.now)?;
            return self.pass_over(locked).map(|()| false);
        };
        let state = entry.state.leased(queue.log.epoch, self.deadline, consumer.clone());
        locked.change(seq, &state, SpaceClass::Settle)?;
        locked.table.count_delivery();
        self.wanted -= 1;
        self.count_bytes(|| entry.size);
        let (position, delivery, attempt) = (entry.position, state.delivery, state.attempts);
        let expiry = Some(state.expires_at).filter(|&expiry| expiry != Millis::NEVER);
        queue.log.prefetch(position, guard);
        keep(Leased {
            position,
            place: queue.log.locate(position, guard),
            delivery,
            attempt,
            expiry,
        });
        // At the end of the slice the caller unlocks, and goes on with another hold.
        let _is_over = locked.slice.spend(1);
        Ok(true)
    }

    /// Counts work that has delivered nothing.
    fn pass_over(&mut self, locked: &mut Locked<'_>) -> Step<()> {
        self.slice.spend(1).inspect_err(|_| locked.table.unlocks_fairly = true)
    }

    #[inline(always)]
    fn hand_over(&mut self, leased: Leased<'_>) {
        match leased.read(self.queue, self.now, &mut self.deliver) {
            Ok(()) => self.delivered += 1,
            Err(error) => self.damage = Some(error),
        }
    }
}

/// Follows the swaps that have leased `count` slots from `first` on.
#[inline(always)]
pub(super) fn note_ring_leases(
    queue: &QueueState,
    first: Slot<'_>,
    count: usize,
    deadline: Millis,
    guard: &Guard,
) {
    queue.counters.lease(count as u64);
    if queue.ring.cover(first, deadline) {
        queue.set_alarm();
    }
    // The records of a backlog are in no cache.
    if let Some(later) = first.later(count + LOOK_AHEAD_SLOTS).filter(|it| it.word().is_live()) {
        queue.log.prefetch(later.position(), guard);
    }
}

impl<'g> Leased<'g> {
    /// The caller has yet to publish the record of the lease. Compaction may move the message meanwhile,
    /// but deletes nothing until then (K4).
    #[inline(always)]
    pub(super) fn in_ring(queue: &'g QueueState, slot: Slot<'_>, guard: &'g Guard) -> Self {
        let (position, delivery) = (slot.position(), first_delivery(queue.log.epoch));
        Self {
            position,
            place: queue.log.locate(position, guard),
            delivery,
            attempt: 1,
            expiry: None,
        }
    }

    /// `wrap` takes the lease where it is made, since each move of one is a dozen instructions.
    #[inline(always)]
    pub(super) fn read<T>(
        self,
        queue: &QueueState,
        now: Millis,
        wrap: impl FnOnce(Lease) -> T,
    ) -> Result<T> {
        let Self { position, place, delivery, attempt, expiry } = self;
        let Some(place) = place else { return Err(damaged(queue, position)) };
        let Some(message) = queue.read(place) else { return Err(damaged(queue, position)) };
        let receipt = Receipt { id: message.id, issuer: queue.log.identity, delivery };
        let left = expiry.or_else(|| message.first_expiry()).map(|it| it.since(now));
        let lease = Lease::new(message, receipt.token(), attempt);
        Ok(wrap(lease.with_ttl_left(left).with_deliveries(delivery as u32)))
    }
}

#[cold]
fn damaged(queue: &QueueState, position: Position) -> Error {
    let error = queue.log.damaged(position);
    contain(|| tracing::error!(%error, "a damaged message was not delivered"));
    error
}

#[inline]
pub(super) fn rank(front: Option<Front<'_>>) -> Rank {
    front.map_or(Rank::NONE, |front| front.slot.rank(front.word))
}
