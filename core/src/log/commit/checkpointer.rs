//! Keeping the checkpoint file up with the synced prefix, the head and the time (C5).

use std::io;
use std::sync::atomic::AtomicI64;

use super::prefix::Prefix;
use crate::clock::Timeline;
use crate::error::{Error, Result};
use crate::log::append::Segments;
use crate::log::format::Position;
use crate::log::format::checkpoint::{self, Checkpoint};
use crate::log::format::checkpoint_file::CheckpointFile;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicBool, AtomicU64, Mutex};

pub(crate) struct Checkpointer {
    file: Mutex<CheckpointFile>,
    /// The number of the oldest segment that counts in whole.
    head: AtomicU64,
    /// Whether the next checkpoint is to be written even if nothing new has been synced.
    is_time_wanted: AtomicBool,
    /// The wall clock's offset in the last checkpoint that was synced. It is written under the lock of
    /// `file`, and a stale reading only costs a sync, so the loom models leave it out.
    synced_offset_ms: AtomicI64,
}

impl Checkpointer {
    pub(crate) fn new(file: CheckpointFile) -> Self {
        let head = AtomicU64::new(file.checkpoint.head);
        let synced_offset_ms = file.checkpoint.calibration.latest_offset_ms().into();
        Self {
            file: Mutex::new(file),
            head,
            is_time_wanted: AtomicBool::new(false),
            synced_offset_ms,
        }
    }

    pub(crate) fn head(&self) -> u64 {
        self.head.load(SeqCst)
    }

    /// Has the next flush store the time, which has changed something that no record shows.
    pub(crate) fn keep_time(&self) {
        if !self.is_time_wanted.load(SeqCst) {
            self.is_time_wanted.store(true, SeqCst);
        }
    }

    /// Writes a newer checkpoint without waiting. If the file is busy, whoever holds it is syncing it,
    /// and the next flush catches up.
    ///
    /// It does wait if the wall clock has stepped. After a reboot, a step that was not stored would pass
    /// for time gone by, and end the deadlines that the caller is about to confirm.
    pub(crate) fn try_advance(
        &self,
        segments: &Segments,
        prefix: &Prefix,
        time: &Timeline,
    ) -> Result<()> {
        if time.calibration().latest_offset_ms() != self.synced_offset_ms.load(SeqCst) {
            return self.flush(segments, prefix, time);
        }
        let Some(mut file) = self.file.try_lock() else { return Ok(()) };
        self.advance(&mut file, segments, prefix, time).map_err(|error| failed(segments, error))
    }

    /// Writes a newer checkpoint, and syncs the file. Blocks.
    pub(crate) fn flush(
        &self,
        segments: &Segments,
        prefix: &Prefix,
        time: &Timeline,
    ) -> Result<()> {
        let mut file = self.file.lock();
        if segments.status.is_stopped() {
            // The directory may be the next engine's by now.
            return Ok(());
        }
        let flushed = self.advance(&mut file, segments, prefix, time).and_then(|()| {
            let new = file.checkpoint;
            // Either copy may be torn or damaged later, and the other must then know of a step too.
            let has_stepped =
                new.calibration.latest_offset_ms() != self.synced_offset_ms.load(SeqCst);
            if has_stepped { file.write_both(new) } else { file.sync() }
        });
        self.after_sync(&file, flushed, segments)
    }

    /// Raises the synced position in both copies, and sets the head and the keep list if a `start` is
    /// given. Blocks.
    pub(crate) fn write_both(
        &self,
        segments: &Segments,
        start: Option<(u64, Option<u64>)>,
        synced: Position,
        time: &Timeline,
    ) -> Result<()> {
        let mut file = self.file.lock();
        let old = file.checkpoint;
        let (head, keep_list) = start.unwrap_or((old.head, old.keep_list));
        let synced = synced.max(old.synced);
        debug_assert!((old.head..=synced.segment()).contains(&head), "C5");
        let written = file.write_both(Checkpoint { head, keep_list, synced, ..timed(old, time) });
        self.after_sync(&file, written, segments)
    }

    /// Follows a [`write_both`](Self::write_both) of `head`.
    pub(crate) fn raise_head(&self, head: u64) {
        self.head.fetch_max(head, SeqCst);
    }

    /// Waits for a write that is under way.
    pub(crate) fn await_write(&self) {
        drop(self.file.lock());
    }

    fn advance(
        &self,
        file: &mut CheckpointFile,
        segments: &Segments,
        prefix: &Prefix,
        time: &Timeline,
    ) -> io::Result<()> {
        let (old, synced) = (file.checkpoint, prefix.synced());
        let is_news = synced > old.synced
            || self.is_time_wanted.swap(false, SeqCst)
            || time.calibration() != old.calibration;
        if !is_news || segments.status.is_stopped() {
            return Ok(());
        }
        file.write(Checkpoint { synced: synced.max(old.synced), ..timed(old, time) })
    }

    fn after_sync(
        &self,
        file: &CheckpointFile,
        outcome: io::Result<()>,
        segments: &Segments,
    ) -> Result<()> {
        outcome.map_err(|error| failed(segments, error))?;
        self.synced_offset_ms.store(file.checkpoint.calibration.latest_offset_ms(), SeqCst);
        Ok(())
    }
}

fn timed(old: Checkpoint, time: &Timeline) -> Checkpoint {
    Checkpoint { time: time.now().millis(), calibration: time.calibration(), ..old }
}

fn failed(segments: &Segments, error: io::Error) -> Error {
    segments.fail("write", checkpoint::FILE_NAME, error)
}
