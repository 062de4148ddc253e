//! How long a request waits for room before it is refused.

use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::account::{Account, Shortage};

#[derive(Default)]
pub(crate) struct MemoryWait {
    /// What the next request waits for.
    shortage: Option<Shortage>,
    /// Kept from one try of a request to the next.
    deadline: Option<Option<Instant>>,
    /// Whether a wait has run out since the client last had all its answers. The rest of its pipeline
    /// does not wait then: a client that is kept from writing for long sends everything again.
    has_run_out: bool,
}

impl MemoryWait {
    /// Starts to wait for `shortage`, or goes on. False if the request must be refused instead.
    pub(crate) fn begin(&mut self, account: &Account, shortage: Shortage, limit: Duration) -> bool {
        if !account.could_pass(shortage) {
            return false;
        }
        let deadline = *self.deadline.get_or_insert_with(|| Instant::now().checked_add(limit));
        self.has_run_out = deadline.is_some_and(|deadline| deadline <= Instant::now());
        self.shortage = (!self.has_run_out).then_some(shortage);
        !self.has_run_out
    }

    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.shortage.is_some()
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.shortage.and(self.deadline.flatten())
    }

    /// Ready when the request is to be tried again, which it is for the last time if it `is_late`.
    pub(crate) fn poll(&mut self, account: &Account, is_late: bool, cx: &Context<'_>) -> Poll<()> {
        self.shortage.take_if(|shortage| is_late || account.poll_room(*shortage, cx).is_ready());
        if self.is_waiting() { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Takes note that a request has been served, or has been given room to grow.
    #[inline]
    pub(crate) fn note_progress(&mut self) {
        if !self.has_run_out {
            self.deadline = None;
        }
    }
}
