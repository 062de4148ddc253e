//! How a background thread learns that it has work.

use std::time::Instant;

use super::shim::{AtomicBool, Ordering::SeqCst};
use super::signal::Signal;

/// A wake-up for one thread, remembered until that thread takes it.
pub(crate) struct Notify {
    is_pending: AtomicBool,
    signal: Signal,
}

impl Notify {
    pub(crate) fn new() -> Self {
        Self { is_pending: AtomicBool::new(false), signal: Signal::new() }
    }

    pub(crate) fn notify(&self) {
        if !self.is_pending.swap(true, SeqCst) {
            self.signal.notify(1);
        }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.is_pending.load(SeqCst)
    }

    /// Whether [`notify`](Self::notify) has been called since this last said so.
    pub(crate) fn take(&self) -> bool {
        // A swap and not a store: reading the flag makes the notifier's earlier writes visible here.
        self.is_pending.load(SeqCst) && self.is_pending.swap(false, SeqCst)
    }

    /// Blocks until [`notify`](Self::notify) has been called since the last wait, or until `deadline`.
    pub(crate) fn wait(&self, deadline: Option<Instant>) {
        self.await_pending(deadline);
        self.take();
    }

    /// As [`wait`](Self::wait), but it leaves the wake-up to be taken.
    pub(crate) fn await_pending(&self, deadline: Option<Instant>) {
        let sleeper = self.signal.listen();
        if !self.is_pending.load(SeqCst) {
            sleeper.wait(deadline);
        }
    }
}
