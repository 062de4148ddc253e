//! The files that wait to become segments, with their blocks and their pages in place.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::ramp::SMALL_BYTES;
use crate::error::Result;
use crate::log::append::Segments;
use crate::log::format::segment::reusable_name;
use crate::storage::{Mapping, Purpose, Storage};
use crate::sync::shim::Mutex;

/// Some tens of microseconds of zeroing, or a sync that takes little longer than a commit.
const SLICE_BYTES: usize = 256 << 10;

/// Its atomics are only counts, so the loom models leave them out.
pub(crate) struct Pool {
    files: Mutex<Files>,
    bytes: AtomicU64,
    last_serial: AtomicU64,
    purpose: Purpose,
}

#[derive(Default)]
struct Files {
    /// The last came last.
    all: Vec<Reusable>,
    /// How many of them have not been needed since the last [`Pool::shrink`].
    unneeded: usize,
}

/// A deleted segment's file, or a new one. Nobody else has its mapping.
pub(super) struct Reusable {
    pub(super) name: String,
    pub(super) mapping: Arc<Mapping>,
    /// Whether it has had records. A new salt would make those fail their checksums, but they would still
    /// read as published (L2), so they are zeroed.
    pub(super) is_used: bool,
    /// How much of it can be written without a fault, and reads as zeros.
    pub(super) ready_bytes: usize,
}

impl Pool {
    pub(super) fn new(purpose: Purpose) -> Self {
        Self {
            files: Mutex::new(Files::default()),
            bytes: 0.into(),
            last_serial: 0.into(),
            purpose,
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(SeqCst)
    }

    pub(super) fn new_name(&self) -> String {
        reusable_name(self.last_serial.fetch_add(1, SeqCst) + 1)
    }

    pub(super) fn put(&self, file: Reusable) {
        let mut files = self.files.lock();
        self.bytes.fetch_add(file.size(), SeqCst);
        files.all.push(file);
    }

    pub(super) fn has(&self, size: u64) -> bool {
        self.files.lock().readiest(size).is_some()
    }

    /// Whether the file that [`take`](Self::take) would give has most of its pages.
    pub(super) fn has_warm(&self, size: u64) -> bool {
        let files = self.files.lock();
        let file = files.readiest(size).map(|index| &files.all[index]);
        file.is_some_and(|file| file.is_used || file.ready_bytes as u64 + SMALL_BYTES >= size)
    }

    pub(super) fn largest(&self, among: RangeInclusive<u64>) -> Option<u64> {
        self.files.lock().all.iter().map(Reusable::size).filter(|size| among.contains(size)).max()
    }

    pub(super) fn take(&self, size: u64) -> Option<Reusable> {
        let mut files = self.files.lock();
        files.readiest(size).map(|index| self.take_at(&mut files, index))
    }

    /// Whether the next slice of [`make_ready`](Self::make_ready) waits for the disk. `None` if none is left.
    pub(crate) fn next_slice_syncs(&self, size: u64) -> Option<bool> {
        let files = self.files.lock();
        let file = files.readiest(size).map(|index| &files.all[index]);
        file.filter(|file| !file.is_ready()).map(|file| file.is_synced_first(self.purpose))
    }

    /// Does a slice of what the next file of `size` needs to become a segment. One that fails is removed.
    pub(crate) fn make_ready(&self, size: u64, segments: &Segments) -> Result<()> {
        let mut files = self.files.lock();
        let Some(index) = files.readiest(size) else { return Ok(()) };
        let file = &mut files.all[index];
        let made =
            file.make_ready(file.slice_bytes(self.purpose), &*segments.storage, self.purpose);
        made.or_else(|error| {
            let Reusable { name, .. } = self.take_at(&mut files, index);
            segments.remove_file(&name).and(Err(segments.storage.error("prepare", &name, error)))
        })
    }

    /// Removes the files that have not been needed since the last call, so that the pool follows the rate.
    /// It keeps the newest that `keep_bytes` have room for, and removes `most_files` at most.
    pub(super) fn shrink(
        &self,
        keep_bytes: u64,
        most_files: usize,
        segments: &Segments,
    ) -> Result<()> {
        let count = |files: &Files| {
            let totals = files.all.iter().rev().scan(0, |total, file| {
                *total += file.size();
                Some(*total)
            });
            files.unneeded.min(totals.filter(|&total| total > keep_bytes).count()).min(most_files)
        };
        self.remove(segments, count).map(drop)
    }

    /// Removes all files, and says whether there were any.
    pub(crate) fn empty(&self, segments: &Segments) -> Result<bool> {
        self.remove(segments, |files| files.all.len())
    }

    fn take_at(&self, files: &mut Files, index: usize) -> Reusable {
        let file = files.all.remove(index);
        files.unneeded -= usize::from(index < files.unneeded);
        self.bytes.fetch_sub(file.size(), SeqCst);
        file
    }

    fn remove(&self, segments: &Segments, count: impl FnOnce(&Files) -> usize) -> Result<bool> {
        let mut files = self.files.lock();
        let count = count(&files);
        let removed: Vec<_> = files.all.drain(..count).collect();
        files.unneeded = files.all.len();
        drop(files);
        for file in removed {
            let (size, outcome) = (file.size(), segments.remove_file(&file.name));
            drop(file);
            self.bytes.fetch_sub(size, SeqCst);
            outcome?;
        }
        Ok(count > 0)
    }
}

impl Files {
    /// Of equals it is the newest, whose pages are the likeliest to be in a cache.
    fn readiest(&self, size: u64) -> Option<usize> {
        let fitting = self.all.iter().enumerate().filter(|(_, file)| file.size() == size);
        fitting.max_by_key(|(_, file)| file.ready_bytes).map(|(index, _)| index)
    }
}

impl Reusable {
    /// Makes up to `bytes` more of it ready.
    pub(super) fn make_ready(
        &mut self,
        bytes: usize,
        storage: &dyn Storage,
        purpose: Purpose,
    ) -> std::io::Result<()> {
        let range =
            self.ready_bytes..self.ready_bytes.saturating_add(bytes).min(self.mapping.len());
        if range.is_empty() {
            return Ok(());
        }
        if self.is_used && range.start == 0 {
            self.mapping.expect(purpose);
            if storage.shares_blocks() {
                storage.unshare(&self.name)?;
            }
        }
        if self.is_synced_first(purpose) {
            storage.fault_in(&self.mapping, range.clone(), purpose)?;
            storage.sync_range(&self.name, &self.mapping, range.clone())?;
        } else {
            storage.fault_in(&self.mapping, range.clone(), Purpose::Append)?;
        }
        if self.is_used {
            self.mapping_mut()?.clear(range.clone());
        }
        self.ready_bytes = range.end;
        Ok(())
    }

    pub(super) fn mapping_mut(&mut self) -> std::io::Result<&mut Mapping> {
        Arc::get_mut(&mut self.mapping)
            .ok_or_else(|| std::io::Error::other("its pages are still in use"))
    }

    fn slice_bytes(&self, purpose: Purpose) -> usize {
        let is_made_page_by_page = !self.is_used && !self.mapping.has_large_folios(purpose);
        if is_made_page_by_page && !self.is_synced_first(purpose) {
            SLICE_BYTES / 16
        } else {
            SLICE_BYTES
        }
    }

    /// Syncing into blocks that have been written once changes no metadata, and is far quicker.
    fn is_synced_first(&self, purpose: Purpose) -> bool {
        !self.is_used && purpose == Purpose::AppendAndSync
    }

    fn is_ready(&self) -> bool {
        self.ready_bytes == self.mapping.len()
    }

    fn size(&self) -> u64 {
        self.mapping.len() as u64
    }
}
