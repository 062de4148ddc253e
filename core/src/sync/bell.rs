//! How a background thread learns that it has work.

use std::time::Instant;

use super::shim::{AtomicBool, Ordering::SeqCst};
use super::signal::Signal;

/// A wake-up for one thread, remembered until that thread next waits.
pub(crate) struct Bell {
    rung: AtomicBool,
    signal: Signal,
}

impl Bell {
    pub(crate) fn new() -> Self {
        Self { rung: AtomicBool::new(false), signal: Signal::new() }
    }

    pub(crate) fn ring(&self) {
        if !self.rung.swap(true, SeqCst) {
            self.signal.notify(1);
        }
    }

    /// Blocks until the bell has been rung, or until `deadline`.
    pub(crate) fn wait(&self, deadline: Option<Instant>) {
        let sleeper = self.signal.listen();
        if !self.rung.load(SeqCst) {
            sleeper.wait(deadline);
        }
        self.rung.swap(false, SeqCst);
    }
}
