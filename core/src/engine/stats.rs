//! An engine's figures.

use super::handle::Engine;
use crate::log::EngineStats;

impl Engine {
    /// Disk use and sync times. Never waits for the disk.
    pub fn stats(&self) -> EngineStats {
        self.shared().log.stats()
    }
}
