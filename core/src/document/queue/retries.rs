//! How a call tries again after losing a race.

use std::thread;
use std::time::{Duration, Instant};

use super::call::CHUNK;
use crate::admission::Backoff;
use crate::error::{Error, ErrorKind, Result};

/// How long a call goes on losing races before it gives up.
const CONTENTION_LIMIT: Duration = Duration::from_secs(10);
const AFTER_CONFLICT: Backoff =
    Backoff::exponential(Duration::from_micros(64), Duration::from_millis(16));

/// The state of a call whose writes lose races. Each loss means that another call's write was applied.
pub(super) struct Retries<'a> {
    queue: &'a str,
    first_loss: Option<Instant>,
    losses: u32,
    /// How many messages to put in the next write. A loss halves it, because a write conflicts if any one
    /// of its documents has changed, so a large one could lose to small ones for ever.
    pub(super) chunk: usize,
}

impl<'a> Retries<'a> {
    pub(super) fn new(queue: &'a str) -> Self {
        Self { queue, first_loss: None, losses: 0, chunk: CHUNK }
    }

    /// Calls `write` until it answers true.
    pub(super) fn repeat(mut self, mut write: impl FnMut() -> Result<bool>) -> Result<()> {
        while !write()? {
            self.lost(1)?;
        }
        Ok(())
    }

    /// Takes the answer to a write of `tried` messages, sets `chunk` for the next, and returns whether
    /// the write was applied. If the store may have refused it for its size, that is no error yet.
    pub(super) fn record(&mut self, tried: usize, written: Result<bool>) -> Result<bool> {
        let is_size = |error: &Error| {
            matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Full)
                && !error.is_outcome_unknown()
        };
        match &written {
            Ok(true) => *self = Self { chunk: CHUNK.min(self.chunk * 2), ..Self::new(self.queue) },
            Ok(false) => self.lost(tried)?,
            Err(error) if tried > 1 && is_size(error) => self.chunk = tried / 2,
            Err(_) => return written,
        }
        Ok(written.unwrap_or(false))
    }

    /// Records that a write of `tried` messages lost. Pauses from the second loss on, and fails once the
    /// losses have gone on for `CONTENTION_LIMIT`.
    pub(super) fn lost(&mut self, tried: usize) -> Result<()> {
        if self.first_loss.get_or_insert_with(Instant::now).elapsed() > CONTENTION_LIMIT {
            let text = format!(
                "queue {:?} is too busy: other calls won every race for {CONTENTION_LIMIT:?}; try again",
                self.queue
            );
            return Err(Error::new(ErrorKind::Unavailable, text));
        }
        if self.losses > 0 {
            thread::sleep(AFTER_CONFLICT.delay(self.losses));
        }
        (self.losses, self.chunk) = (self.losses + 1, tried.div_ceil(2).max(1));
        Ok(())
    }
}
