//! The engine's files, for a backup to copy.

use std::collections::VecDeque;
use std::path::PathBuf;

use bytes::Bytes;

use super::handle::Engine;
use crate::error::Result;

impl Engine {
    /// See [`Log::snapshot`](crate::log::Log::snapshot).
    pub(crate) fn hold_files(&self) -> Result<VecDeque<(String, Bytes)>> {
        // Only the cleaner deletes segments that have records.
        let _cleaner = self.shared().cleaner.lock();
        self.shared().log.snapshot()
    }

    pub(crate) fn directory(&self) -> PathBuf {
        self.shared().log.directory()
    }
}
