//! Upkeep on the program's threads: when it asks, or when a call finds it overdue.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::duty::{self, Duty, Next};
use crate::api::{UpkeepBudget, UpkeepLeft};
use crate::clock::span_ms;
use crate::engine::shared::Shared;
use crate::sync::locks::Mutex;

/// Calls step in after this long without a step on the disk, however long the flush interval is.
const LONGEST_NEGLECT_MS: u64 = 10_000;

/// Its atomics only say when and where to look, and order nothing.
pub(crate) struct Manual {
    /// A duty that another thread is busy with is passed over.
    duties: [Mutex<Box<dyn Duty>>; duty::COUNT],
    /// The duty that goes first in the next run, so that short runs starve none.
    turn: AtomicUsize,
    /// On the timeline.
    overdue_at_ms: AtomicU64,
}

impl Manual {
    pub(crate) fn new(shared: &Shared) -> Self {
        let this = Self {
            duties: duty::all(shared).map(Mutex::new),
            turn: 0.into(),
            overdue_at_ms: 0.into(),
        };
        this.put_off(shared, shared.settings.flush_interval);
        this
    }

    /// Does at least one step that `budget` allows, if there is one.
    pub(crate) fn run(&self, shared: &Shared, budget: UpkeepBudget) -> UpkeepLeft {
        let (mut began, mut left, mut idle) = (None, UpkeepLeft::Nothing, 0);
        let (mut turn, mut now) = (self.turn.load(Relaxed), shared.log.time.instant());
        // Until each duty in turn has had nothing to do, since one's step may make work for another.
        while idle < duty::COUNT {
            (turn, idle) = ((turn + 1) % duty::COUNT, idle + 1);
            let Some(mut duty) = self.duties[turn].try_lock() else { continue };
            // Under the duty's lock, for which a close waits.
            if shared.log.check().is_err() {
                break;
            }
            match duty.next(shared, now) {
                Next::Idle(Some(due_at)) if turn == duty::FLUSH && budget.may_wait_for_disk => {
                    self.put_off(shared, due_at.saturating_duration_since(now));
                }
                Next::Idle(_) => {}
                Next::Disk if !budget.may_wait_for_disk => left = UpkeepLeft::DiskSteps,
                _ if duty.is_blocked(shared) => {}
                _ if began.is_some_and(|began: Instant| began.elapsed() >= budget.time) => {
                    return UpkeepLeft::Steps;
                }
                _ => {
                    began.get_or_insert_with(Instant::now);
                    self.turn.store(turn, Relaxed);
                    shared.log.status().fail_on_panic(|| duty.step(shared, &mut || {}));
                    (now, left, idle) = (shared.log.time.instant(), UpkeepLeft::Nothing, 0);
                }
            }
        }
        left
    }

    /// Waits for the steps that are under way, once the log has stopped.
    pub(crate) fn await_steps(&self) {
        self.duties.iter().for_each(|duty| drop(duty.lock()));
    }

    /// Runs all that is due, if it is overdue.
    #[inline(never)]
    pub(crate) fn catch_up(&self, shared: &Shared) {
        if self.claim_if_overdue(shared) {
            self.run_overdue(shared);
        }
    }

    /// True for one caller, or in memory for each, who must then [`run_overdue`](Self::run_overdue).
    #[inline]
    pub(crate) fn claim_if_overdue(&self, shared: &Shared) -> bool {
        if shared.settings.is_in_memory {
            return shared.log.status().is_running();
        }
        let (at_ms, now_ms) =
            (self.overdue_at_ms.load(Relaxed), shared.log.time.roughly_now().millis().0);
        let later_ms = || now_ms + span_ms(shared.settings.flush_interval).min(LONGEST_NEGLECT_MS);
        now_ms >= at_ms
            && shared.log.status().is_running()
            && self.overdue_at_ms.compare_exchange(at_ms, later_ms(), Relaxed, Relaxed).is_ok()
    }

    /// Other callers may make work as fast as this does it, so it gives up in the end.
    #[cold]
    pub(crate) fn run_overdue(&self, shared: &Shared) {
        self.run(shared, UpkeepBudget::new(Duration::from_secs(1)).may_wait_for_disk(true));
    }

    /// The next flush is due `after` this long. The program has half an interval more to run it.
    fn put_off(&self, shared: &Shared, after: Duration) {
        let after_ms = span_ms(after + shared.settings.flush_interval / 2).min(LONGEST_NEGLECT_MS);
        self.overdue_at_ms.store(shared.log.time.now().millis().0 + after_ms, Relaxed);
    }
}
