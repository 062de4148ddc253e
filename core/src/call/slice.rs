//! Long work, done a slice at a time.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::step::{Stall, Step};
use crate::clock::Millis;
use crate::sync::shim::MODEL;

/// The work that one try at a call may still do, counted in changes of one entry.
pub(crate) struct Slice {
    left: usize,
}

#[cfg(test)]
thread_local! {
    /// The length of this thread's slices. Tests shorten it, so that a few messages take many.
    pub(crate) static TEST_LENGTH: std::cell::Cell<usize> = const { std::cell::Cell::new(Slice::LENGTH) };
}

impl Slice {
    pub(crate) const LENGTH: usize = if MODEL { 1 } else { 256 };

    #[inline]
    pub(crate) fn new() -> Self {
        #[cfg(test)]
        let left = TEST_LENGTH.get();
        #[cfg(not(test))]
        let left = Self::LENGTH;
        Self { left }
    }

    /// Counts work that has been done, and yields if that ends the slice. Since the work comes first, every
    /// slice makes progress.
    #[inline]
    pub(crate) fn spend(&mut self, cost: usize) -> Step<()> {
        self.left = self.left.saturating_sub(cost);
        if self.is_over() { Err(Stall::Yield) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        self.left == 0
    }
}

/// The time at which a call began its sliced work. The call applies what was due by then, and no more. If
/// each slice read the clock again, timers that keep falling due could keep the call from ever answering.
///
/// Each call has its own. It is atomic only so that a future can borrow it.
#[derive(Default)]
pub(crate) struct FirstNow(AtomicU64);

impl FirstNow {
    /// Runs one try at the call, with the time of the first. A call that has finished, or goes to sleep,
    /// starts afresh.
    #[inline(always)]
    pub(crate) fn during<T>(&self, now: Millis, step: impl FnOnce(Millis) -> Step<T>) -> Step<T> {
        let kept = self.0.load(SeqCst);
        let first = if kept == 0 { now } else { Millis(kept) };
        let outcome = step(first);
        let keep = if matches!(outcome, Err(Stall::Yield | Stall::Room(_))) { first.0 } else { 0 };
        if keep != kept {
            self.0.store(keep, SeqCst);
        }
        outcome
    }

    /// Starts afresh, for a call that goes to sleep without having run [`during`](Self::during).
    pub(crate) fn forget(&self) {
        self.0.store(0, SeqCst);
    }
}
