//! A lower bound of many deadlines, kept without a lock.

use crate::clock::Millis;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicU64, write_then_read};

/// No deadline below it is earlier. Settling a message leaves it alone, so it is usually too low, and
/// is tightened only when the clock reaches it.
pub(super) struct Bound(AtomicU64);

impl Bound {
    pub(super) fn new(time: Millis) -> Self {
        Self(AtomicU64::new(time.0))
    }

    #[inline]
    pub(super) fn get(&self) -> Millis {
        Millis(self.0.load(SeqCst))
    }

    /// Covers a deadline that has just been stored with `SeqCst`. True if that lowered the bound.
    #[inline]
    pub(super) fn cover(&self, deadline: Millis) -> bool {
        write_then_read();
        deadline < self.get() && deadline.0 < self.0.fetch_min(deadline.0, SeqCst)
    }

    /// Runs `work` if the clock has reached the bound, and then tightens it.
    ///
    /// It tightens even if `work` fails. `work` tightens the bounds below this one, each of which is too
    /// high for a moment, and another thread may have raised this one on their word.
    #[inline]
    pub(super) fn if_reached<E>(
        &self,
        now: Millis,
        work: impl FnOnce() -> Result<(), E>,
        earliest: impl Fn() -> Millis,
    ) -> Result<(), E> {
        if self.get() > now {
            return Ok(());
        }
        let outcome = work();
        self.tighten(earliest);
        outcome
    }

    /// Raises the bound to the `earliest` deadline.
    ///
    /// A deadline stored meanwhile may have been covered by the old bound. So look again afterwards:
    /// either that look sees the deadline, or its `cover` sees the new bound.
    fn tighten(&self, earliest: impl Fn() -> Millis) {
        self.0.swap(earliest().0, SeqCst);
        write_then_read();
        self.0.fetch_min(earliest().0, SeqCst);
        write_then_read();
    }
}
