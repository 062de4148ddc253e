//! Looking up and pruning the claims that transactions have made.

use std::time::Duration;

use super::engine::Engine;
use crate::claims::Key;
use crate::clock::Millis;
use crate::error::Result;
use crate::limits;

impl Engine {
    /// Whether a transaction has made this [claim](crate::Transaction::claim), and no prune has removed
    /// it. In `Disk` mode a true answer waits for the claim's sync.
    ///
    /// This saves work that would be thrown away. Only the claim itself decides a race.
    pub fn is_claimed(&self, consumer: &str, source: &str, id: &str) -> Result<bool> {
        let (shared, key) = (self.shared(), Key::new(consumer, source, id)?);
        shared.run(|| shared.catalog.claims.contains(&key))
    }

    /// The async twin of [`is_claimed`](Self::is_claimed).
    pub async fn is_claimed_async(&self, consumer: &str, source: &str, id: &str) -> Result<bool> {
        let (shared, key) = (self.shared(), Key::new(consumer, source, id)?);
        shared.run_async(|| shared.catalog.claims.contains(&key)).await
    }

    /// Removes the claims that are older than `age`, oldest first, and returns how many that was.
    /// Each can then be made again, so choose an age beyond which no event is sent a second time.
    /// Works on a full disk, and waits for the disk in `Disk` mode.
    pub fn prune_claims(&self, age: Duration) -> Result<u64> {
        let (shared, cutoff, mut count) = (self.shared(), self.cutoff(age)?, 0);
        shared.run(|| shared.catalog.claims.prune(cutoff, &mut count))
    }

    /// The async twin of [`prune_claims`](Self::prune_claims). Dropped, it may have removed some.
    pub async fn prune_claims_async(&self, age: Duration) -> Result<u64> {
        let (shared, cutoff, mut count) = (self.shared(), self.cutoff(age)?, 0);
        shared.run_async(|| shared.catalog.claims.prune(cutoff, &mut count)).await
    }

    fn cutoff(&self, age: Duration) -> Result<Millis> {
        let age_ms = limits::span("an age", age)?;
        Ok(Millis(self.shared().log.time.now().millis().0.saturating_sub(age_ms)))
    }
}
