//! Keeping room on the disk: the next segment ready, and the oldest ones reclaimed.

use std::sync::atomic::Ordering::SeqCst;

use super::cleaner::Urgency;
use super::shared::Shared;
use crate::error::{ErrorKind, Result};
use crate::queue::{Stall, Step};

/// The most by which retries make a message outgrow its record. Its states take up to 104 bytes before
/// they count as garbage. Its copy then takes 96 more, while those states still wait for the cursor.
const STATE_BYTES: u64 = 200;

impl Shared {
    /// Sizes the reserve for the messages that are held, and has the next segment ready. Blocks.
    pub(super) fn prepare(&self) -> Result<()> {
        self.count_messages();
        self.log.prepare()
    }

    /// Tells the log what its reserve has to cover when it next grows.
    pub(super) fn count_messages(&self) {
        self.log.expect_settling(self.footprint().messages * STATE_BYTES);
    }

    /// Clears the segments that are free, or are worth freeing, and has them deleted. Blocks.
    pub(super) fn reclaim(&self, urgency: Urgency) -> Result<()> {
        let cleaner = &mut *self.cleaner.lock();
        self.log.check()?;
        if urgency == Urgency::Full {
            self.move_head()?;
            self.log.delete_before_head()?;
            self.log.await_readers();
            self.tidy()?;
            self.log.seal_if_spent(self.footprint().bytes);
        }
        cleaner.pass(self, urgency)
    }

    /// Moves the log's head past what the cleaner has cleared. See [`Log::move_head`].
    ///
    /// [`Log::move_head`]: crate::log::Log::move_head
    pub(super) fn move_head(&self) -> Result<bool> {
        self.log.move_head(self.cleared_below.load(SeqCst))
    }

    /// Deletes the segments that the head has moved past, and says whether there were any. Blocks.
    pub(super) fn delete_before_head(&self) -> Result<bool> {
        // A backup may be taking hold of them.
        let _cleaner = self.cleaner.lock();
        self.log.delete_before_head()
    }

    /// Applies what time has brought to subjects that nobody calls, which may free their records.
    pub(super) fn tidy(&self) -> Result<()> {
        for queue in self.catalog.all() {
            self.attempt(|| queue.tidy().map(|()| true))?;
        }
        for stream in self.catalog.streams() {
            self.attempt(|| stream.tidy().map(|()| true))?;
        }
        Ok(())
    }

    /// Runs a step of reclaiming, which cannot wait for reclaiming to make it room. False if it has to
    /// be left for later.
    pub(super) fn attempt(&self, mut step: impl FnMut() -> Step<bool>) -> Result<bool> {
        loop {
            let failure = match step() {
                Ok(is_done) => return Ok(is_done),
                Err(Stall::Room(demand)) => {
                    match self.log.grow(demand.bytes).or_else(|_| self.log.dip(demand)) {
                        Ok(()) => continue,
                        Err(error) => error,
                    }
                }
                Err(stall) => stall.into_error(),
            };
            return match failure.kind() {
                ErrorKind::NoQueue | ErrorKind::NoStream => Ok(true),
                ErrorKind::Full => Ok(false),
                _ => Err(failure),
            };
        }
    }
}
