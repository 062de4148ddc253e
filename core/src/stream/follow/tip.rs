//! A stream's newest visible event, and where its followers sleep.

use crate::sync::shim::{AtomicU64, Ordering::SeqCst};
use crate::sync::signal::Signal;

/// Whoever raises it, or gives a follower a delta, then notifies `news`.
pub(crate) struct Tip {
    seq: AtomicU64,
    pub(crate) news: Signal,
}

impl Tip {
    pub(crate) fn new() -> Self {
        Self { seq: AtomicU64::new(0), news: Signal::new() }
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.seq.load(SeqCst)
    }

    /// A sync covers every earlier event too, whose own completion may come later. So it never falls.
    #[inline]
    pub(crate) fn raise(&self, seq: u64) {
        self.seq.fetch_max(seq, SeqCst);
    }
}
