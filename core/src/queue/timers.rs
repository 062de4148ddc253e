//! What the clock does to a queue. Every call that could notice applies it first.

use super::QueueState;
use super::drive::Step;
use super::locked::Locked;
use crate::clock::Millis;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{Guard, pin};

impl QueueState {
    /// No timer is earlier.
    #[inline]
    pub(super) fn due(&self) -> Millis {
        self.ring.due.get().min(Millis(self.table_due.load(SeqCst)))
    }

    /// Takes the lock only if something really is due.
    #[inline]
    pub(super) fn catch_up(&self, now: Millis, guard: &Guard) -> Step<()> {
        if self.due() > now { Ok(()) } else { self.look_at_timers(now, guard) }
    }

    #[cold]
    fn look_at_timers(&self, now: Millis, guard: &Guard) -> Step<()> {
        if self.ring.due.get() <= now {
            self.ring.tighten(now, guard);
            self.set_alarm();
        }
        if self.due() <= now {
            self.lock(guard)?.catch_up(now)?;
        }
        Ok(())
    }

    /// Applies the timers, and gives back memory that nothing uses. For a queue that nobody calls.
    pub(crate) fn tidy(&self) -> Step<()> {
        let guard = pin();
        let now = self.log.time.now().millis();
        self.catch_up(now, &guard)?;
        while self.lock(&guard)?.table.keys.prune(now, 1024) {}
        self.lock(&guard)?.table.shrink();
        Ok(())
    }

    /// Frees the ring's last block if it is large and empty.
    pub(crate) fn shrink(&self) {
        // Locked, or a purge would count the skipped numbers as unfinished enqueues.
        let _table = self.table.lock();
        self.ring.shrink(&pin());
    }
}

impl Locked<'_> {
    #[inline(always)]
    pub(super) fn catch_up(&mut self, now: Millis) -> Step<()> {
        let is_due = self.table.due().min(self.queue.ring.due.get()) <= now;
        if is_due { self.apply_due(now) } else { Ok(()) }
    }

    fn apply_due(&mut self, now: Millis) -> Step<()> {
        let queue = self.queue;
        self.run_timers(now)?;
        if queue.ring.due.get() > now {
            return Ok(());
        }
        for slot in queue.ring.due_slots(now, self.guard) {
            // The slot leaves the ring's bounds, so the table's must hold others back from now on.
            queue.table_due.fetch_min(now.0, SeqCst);
            while let Some(word) = Some(slot.word()).filter(|word| word.due() <= now) {
                self.adopt(slot, word);
            }
            self.run_timers(now)?;
        }
        queue.ring.tighten(now, self.guard);
        Ok(())
    }

    fn run_timers(&mut self, now: Millis) -> Step<()> {
        while let Some((_, seq)) = self.table.next_timer().filter(|timer| timer.0 <= now) {
            let entry = self.table.get(seq);
            // What time makes ready is usually received next.
            entry.inspect(|entry| self.queue.log.prefetch(entry.position, self.guard));
            match entry.and_then(|entry| entry.state.when_due(self.rules)) {
                Some(state) => self.table.set_state(seq, state, false, self.rules),
                None => self.discard(seq)?,
            }
            self.queue.log.keep_time();
        }
        Ok(())
    }
}
