//! Closing a connection that holds memory, does nothing with it, and is in the way of others.
//!
//! Without this, a few clients that stop in the middle of a large request or reply would keep every
//! other large one out for as long as they stay connected.

use std::time::{Duration, Instant};

use crate::server::memory::Budget;

/// How often a stalled connection looks whether memory has become short.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Stall {
    deadline: Option<Instant>,
}

impl Stall {
    /// Takes note of whether the connection holds memory that only its client can free.
    pub(super) fn watch(&mut self, is_holding: bool, stall_timeout: Duration) {
        let start = || Instant::now().checked_add(stall_timeout);
        self.deadline = is_holding.then(|| self.deadline.or_else(start)).flatten();
    }

    /// When to ask [`is_in_the_way`](Self::is_in_the_way).
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(super) fn is_in_the_way(&mut self, budget: &Budget) -> bool {
        if self.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            return false;
        }
        self.deadline = Some(Instant::now() + RECHECK);
        budget.is_short()
    }

    /// Takes note that the client has sent or read something.
    pub(super) fn note_traffic(&mut self) {
        self.deadline = None;
    }
}
