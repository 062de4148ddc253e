//! Applying what the clock has brought, a slice at a time.

use std::sync::Arc;

use super::locked::Locked;
use super::ring::{Slot, Stage, Word};
use super::rules::{Amount, Seq, set_bits};
use super::state::QueueState;
use super::table::Entry;
use super::waiters::Alarms;
use crate::call::driver::Waitable;
use crate::call::{Slice, Stall, Step};
use crate::clock::Millis;
use crate::sync::shim::{Guard, pin};

/// What it costs a [`Slice`] to read a page of the table or a run of the ring.
pub(super) const SCAN_COST: usize = 4;
/// What it costs to empty a purged block.
const BLOCK_COST: usize = 64;

impl Locked<'_> {
    /// Applies every timer that is due by `time`, or as many as the slice allows.
    ///
    /// What a timer does to its message depends on no other message. So the order in which they are
    /// applied does not matter, as long as whoever compares or counts messages applies all first.
    #[inline]
    pub(super) fn catch_up(&mut self, time: Millis) -> Step<()> {
        let is_due = self.table.due(self.rules).min(self.queue.ring.due()) <= time;
        if is_due { self.apply_due(time) } else { Ok(()) }
    }

    #[inline(never)]
    fn apply_due(&mut self, time: Millis) -> Step<()> {
        let Self { queue, guard, rules, .. } = *self;
        self.empty_purged_blocks()?;
        while self.table.end_hold(time) {
            self.slice.spend(1)?;
        }
        while self.table.due(rules) <= time
            && let Some((first, due)) = self.table.scan_for_due(time, rules)
        {
            let ran = set_bits(due).try_for_each(|index| {
                let seq = first.plus(index);
                if let Some(entry) = self.table.get(seq) {
                    self.advance(seq, entry, time)?;
                }
                self.slice.spend(1)
            });
            ran.inspect_err(|_| self.table.break_off_scan(first))?;
            self.slice.spend(SCAN_COST)?;
        }
        let swept = queue.ring.sweep(time, guard, |first| {
            for slot in first.rest_of_run() {
                if self.move_if(slot, |word| word.due() <= time) {
                    self.run_timer(slot.seq, time)?;
                    self.slice.spend(1)?;
                }
            }
            self.slice.spend(SCAN_COST)
        });
        if swept.is_err() {
            // Moves the ring's hints past this slice's slots, so that no later search has to pass them all.
            queue.ring.oldest(guard);
        }
        swept
    }

    /// Applies to one entry what is due by `time`, and returns it unless it is then gone or hidden.
    #[inline(always)]
    pub(super) fn run_timer(&mut self, seq: Seq, time: Millis) -> Step<Option<Entry>> {
        match self.table.get(seq).filter(|entry| !entry.is_hidden) {
            Some(entry) if entry.state.due(self.rules) <= time => {
                self.advance_one(seq, entry, time)
            }
            entry => Ok(entry),
        }
    }

    /// Keeps `advance` out of the calls that mostly find nothing due.
    #[cold]
    fn advance_one(&mut self, seq: Seq, entry: Entry, time: Millis) -> Step<Option<Entry>> {
        self.advance(seq, entry, time)
    }

    #[inline(always)]
    fn advance(&mut self, seq: Seq, mut entry: Entry, time: Millis) -> Step<Option<Entry>> {
        self.queue.log.keep_time();
        while entry.state.due(self.rules) <= time {
            let Some(next) = entry.state.when_due(self.rules) else {
                return self.discard(seq).map(|()| None);
            };
            entry.state = next;
        }
        self.table.set_state(seq, &entry.state, false);
        Ok(Some(entry))
    }

    /// Takes the messages of purged blocks off the queue's counters, as many as the slice allows.
    pub(super) fn empty_purged_blocks(&mut self) -> Step<()> {
        while let Some(block) = self.table.purged_blocks.pop() {
            self.empty_slots(block.slots(), |slot, word| slot.swap(word, Word::GONE));
            if self.table.purged_blocks.is_empty() {
                self.table.purged_blocks = Vec::new();
            }
            self.slice.spend(BLOCK_COST)?;
        }
        Ok(())
    }

    /// Makes slots gone with `vacate`, and takes their messages off the counters. Returns how many it has
    /// made gone. A producer whose slot was not published yet finds that out, and counts its message out.
    pub(super) fn empty_slots<'s>(
        &self,
        slots: impl Iterator<Item = Slot<'s>>,
        vacate: impl Fn(Slot<'s>, Word) -> bool,
    ) -> u64 {
        let (mut amount, mut leased, mut unfinished) = (Amount::default(), 0, 0);
        for slot in slots {
            while let Some(word) = Some(slot.word()).filter(|&word| word != Word::GONE) {
                if vacate(slot, word) {
                    leased += u64::from(word.is(Stage::Leased));
                    if word.is_live() { amount += slot.size() } else { unfinished += 1 }
                }
            }
        }
        self.queue.counters.unlease(leased);
        self.queue.count_out(amount);
        amount.messages + unfinished
    }
}

/// As [`Locked::catch_up`], but it takes the lock only if something really is due.
#[inline]
pub(super) fn catch_up(queue: &QueueState, time: Millis, guard: &Guard) -> Step<()> {
    if queue.due() > time { Ok(()) } else { look_at_timers(queue, time, guard) }
}

#[cold]
fn look_at_timers(queue: &QueueState, time: Millis, guard: &Guard) -> Step<()> {
    if queue.ring.due() <= time {
        let (mut slice, mut is_due) = (Slice::new(), false);
        let swept = queue.ring.sweep(time, guard, |first| {
            is_due = first.rest_of_run().any(|slot| slot.word().due() <= time);
            if is_due { Err(Stall::Yield) } else { slice.spend(SCAN_COST) }
        });
        queue.set_alarm();
        if !is_due {
            swept?;
        }
    }
    if queue.due() <= time {
        Locked::new(queue, guard)?.catch_up(time)?;
    }
    Ok(())
}

/// Serves one slice of each alarm that is due, and returns the time of the next. If a queue has more to do,
/// `Alarms::changed` has been notified. So that queue keeps no other's sleepers waiting.
pub(crate) fn serve_alarms(alarms: &Alarms, now: Millis) -> Option<Millis> {
    let mut unfinished: Vec<Arc<QueueState>> = Vec::new();
    let next = loop {
        let queue = match alarms.take_due(now) {
            Ok(queue) => queue,
            Err(next) => break next,
        };
        match catch_up(&queue, now, &pin()) {
            Err(Stall::Yield) => unfinished.push(queue),
            Ok(()) => queue.waiters.renew_alarm(&queue),
            // The sleepers meet the same obstacle, and can wait for it or report it.
            Err(_) => {
                queue.waiters.clear_alarm();
                queue.wake_all();
            }
        }
    };
    // Only now, since such an alarm is due at once, and would be taken again before the others.
    for queue in unfinished {
        queue.waiters.renew_alarm(&queue);
        alarms.changed.notify();
    }
    next
}
