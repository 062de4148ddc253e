//! Short sleeps between the steps of a background thread.
//!
//! On a machine with no idle processor, that thread runs in the place of one of the program's. Every message
//! that arrives meanwhile waits for the rest of the burst, so many short bursts cost far less than one long one.

use std::time::{Duration, Instant};

use crate::log::{Log, Position};
use crate::sync::shim::pin;

const BURST: Duration = Duration::from_micros(30);
const PAUSE: Duration = Duration::from_micros(100);
/// Bytes a microsecond. Under faster writers upkeep has no time to spare, and they feel its total cost more.
const MOST_RATE: u64 = 128;

pub(super) struct Breather {
    /// When the thread last woke, and where the tail was then.
    woke: (Instant, Position),
}

impl Breather {
    pub(super) fn new(log: &Log) -> Self {
        Self { woke: (Instant::now(), log.segments.tail(&pin())) }
    }

    /// Sleeps if the burst has been long enough, unless the writers are fast or the work `is_behind`.
    pub(super) fn rest(&mut self, log: &Log, is_behind: impl FnOnce() -> bool) {
        let (woke_at, old) = self.woke;
        if woke_at.elapsed() < BURST {
            return;
        }
        *self = Self::new(log);
        let (now, tail) = self.woke;
        let start = if tail.segment() == old.segment() { old.offset() } else { 0 };
        let most_bytes = MOST_RATE * (now - woke_at).as_micros() as u64;
        if u64::from(tail.offset() - start) <= most_bytes
            && tail.segment() <= old.segment() + 1
            && !is_behind()
        {
            std::thread::sleep(PAUSE);
            *self = Self::new(log);
        }
    }
}
