//! An engine for fuzz targets that must try thousands of inputs a second: no files and no threads.

use std::io;

use super::fuzz::RawRecord;
use super::simulation::disk::Disk;
use crate::api::Durability;
use crate::clock::{ManualClock, Timeline};
use crate::engine::has_payload;
use crate::error::Result;
use crate::handles::{Engine, EngineOptions};
use crate::log::{Config, Log, Recovery, correct_all};
use crate::storage::Storage;

/// A directory in memory.
pub struct MemoryDirectory(Disk);

impl Default for MemoryDirectory {
    fn default() -> Self {
        Self(Disk::new(0))
    }
}

/// A clone has files of its own.
impl Clone for MemoryDirectory {
    fn clone(&self) -> Self {
        Self(self.0.copy())
    }
}

impl std::fmt::Debug for MemoryDirectory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MemoryDirectory").finish_non_exhaustive()
    }
}

impl MemoryDirectory {
    /// Opens an engine on it. One that was opened before must have been closed.
    pub fn open(&self, options: &EngineOptions) -> Result<Engine> {
        self.0.boot();
        options.open_manual(Box::new(self.0.clone()))
    }

    /// Adds batches of records, with sound checksums, to the log. With `is_synced` false, they are
    /// left past the checkpoint.
    pub fn write_log(&self, batches: &[Vec<RawRecord<'_>>], is_synced: bool) -> Result<()> {
        self.0.boot();
        let durability = Durability::Process;
        let config = Config {
            durability,
            segment_bytes: 4096,
            max_disk_bytes: None,
            preallocated_bytes: 0,
            upkeep: Default::default(),
        };
        let mut recovery = Recovery::begin(Box::new(self.0.clone()), false)?;
        recovery.replay(|_| true, |scan| scan.for_each(drop))?;
        let time = Timeline::start(Some(ManualClock::new()), recovery.time());
        let (log, _) = Log::open(recovery, config, time)?;
        batches.iter().try_for_each(|batch| super::raw::append(&log, batch))?;
        if is_synced { log.flush() } else { Ok(()) }
    }

    /// Writes `bytes` into one of the files, or without any cuts it at `offset`.
    pub fn damage(&self, file: usize, offset: u64, bytes: Option<&[u8]>) -> io::Result<()> {
        self.0.boot();
        let names = self.0.list()?;
        let file = self.0.open(&names[file % names.len()])?;
        file.resize(bytes.map_or(Ok(offset), |bytes| {
            file.size().map(|size| size.max(offset + bytes.len() as u64))
        })?)?;
        bytes.map_or(Ok(()), |bytes| file.write_at(offset, bytes))
    }

    /// Puts single damaged bytes right, as a salvage does in its copy.
    pub fn correct(&self) -> Result<u64> {
        self.0.boot();
        correct_all(&self.0, has_payload)
    }
}

/// Does one round of the sync thread, which an engine on a [`MemoryDirectory`] lacks. An async call
/// that waits for a sync goes on after this.
pub fn fuzz_flush(engine: &Engine) -> Result<()> {
    engine.flush_manually()
}
