//! How many connections there may be, and what each may take.

use std::time::{Duration, Instant};

/// The server's options of the same names.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) max_connections: usize,
    pub(crate) max_request_bytes: usize,
    pub(crate) greeting_timeout: Duration,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) unread_timeout: Duration,
    pub(crate) stall_timeout: Duration,
    /// Whether it serves the socket of a shared directory. The mode of that file then says who may connect.
    pub(crate) is_shared: bool,
}

impl Limits {
    pub(super) fn greeting_deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.greeting_timeout)
    }

    pub(super) fn closing_deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.shutdown_timeout)
    }
}
