//! Where a handle's receivers wait for one queue, and what spares them asking the store.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use crate::sync::locks::Mutex;
use crate::sync::signal::{Signal, Sleeper};

pub(super) struct Waits {
    signal: Signal,
    /// Rises after each change that is heard of.
    news: AtomicU64,
    /// The queue was found empty after `news` had this value, and no timer is due before this instant.
    quiet: Mutex<Option<(News, Instant)>>,
}

/// How much had been heard at some moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct News(u64);

impl Waits {
    pub(super) fn new() -> Self {
        Self { signal: Signal::new(), news: AtomicU64::new(0), quiet: Mutex::new(None) }
    }

    /// Call it before asking the store. A change that the store's answer misses is then news, and wakes the sleeper.
    pub(super) fn listen(&self) -> (Sleeper<'_>, News) {
        (self.signal.listen(), News(self.news.load(SeqCst)))
    }

    /// Notes a change, and wakes up to `count` receivers.
    pub(super) fn notify(&self, count: usize) {
        self.news.fetch_add(1, SeqCst);
        self.signal.notify(count);
    }

    pub(super) fn set_quiet(&self, news: News, until: Instant) {
        if news.0 == self.news.load(SeqCst) {
            *self.quiet.lock() = Some((news, until));
        }
    }

    /// Until when the store need not be asked, if it tells of every change.
    pub(super) fn quiet_until(&self, news: News) -> Option<Instant> {
        self.quiet
            .lock()
            .filter(|quiet| quiet.0 == news && Instant::now() < quiet.1)
            .map(|quiet| quiet.1)
    }
}
