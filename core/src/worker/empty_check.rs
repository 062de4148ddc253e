//! How often a worker that ends with its queue asks whether it is empty.

use std::time::{Duration, Instant};

use crate::sync::locks::Mutex;

/// How long an idle runner waits for a message before it offers to ask.
pub(super) const INTERVAL: Duration = Duration::from_millis(50);
/// A store may count every message to answer. The rest after a count is this many times as long as it took.
const REST_FACTOR: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(5);

/// Lets one runner ask for them all. It goes by real time, as the waits of their receives do.
pub(super) struct EmptyCheck {
    /// `None` while a runner asks.
    next_at: Mutex<Option<Instant>>,
}

/// One runner's turn to ask. The rest begins when it is dropped.
pub(super) struct Turn<'a> {
    check: &'a EmptyCheck,
    began_at: Instant,
}

impl EmptyCheck {
    pub(super) fn new() -> Self {
        Self { next_at: Mutex::new(Some(Instant::now())) }
    }

    pub(super) fn turn(&self) -> Option<Turn<'_>> {
        let began_at = Instant::now();
        self.next_at.lock().take_if(|next_at| *next_at <= began_at)?;
        Some(Turn { check: self, began_at })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let rest = (self.began_at.elapsed() * REST_FACTOR).clamp(INTERVAL, LONGEST_REST);
        *self.check.next_at.lock() = Some(Instant::now() + rest);
    }
}
