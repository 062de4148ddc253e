//! An engine's figures.

use super::handle::Engine;
use crate::log::LogStats;

impl Engine {
    /// Disk use and sync times. Never waits for the disk.
    pub fn log_stats(&self) -> LogStats {
        self.shared().log.stats()
    }
}
