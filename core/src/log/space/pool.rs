//! The files of deleted segments that wait to become new ones, with their blocks and their pages in place.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::error::Result;
use crate::log::append::Segments;
use crate::storage::Mapping;
use crate::sync::shim::Mutex;

pub(crate) struct Pool {
    files: Mutex<Files>,
    /// Only a size, so the loom models leave it out.
    bytes: AtomicU64,
}

#[derive(Default)]
struct Files {
    /// The last was used last.
    all: Vec<Reusable>,
    /// How many of them have not been needed since the last [`Pool::shrink`].
    unneeded: usize,
}

pub(super) struct Reusable {
    pub(super) name: String,
    pub(super) mapping: Mapping,
}

impl Pool {
    pub(super) fn new() -> Self {
        Self { files: Mutex::new(Files::default()), bytes: 0.into() }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(SeqCst)
    }

    pub(super) fn put(&self, file: Reusable) {
        let mut files = self.files.lock();
        self.bytes.fetch_add(file.mapping.len() as u64, SeqCst);
        files.all.push(file);
    }

    pub(super) fn take(&self, size: u64) -> Option<Reusable> {
        let mut files = self.files.lock();
        let file = files.all.pop_if(|last| last.mapping.len() as u64 == size)?;
        files.unneeded = files.unneeded.min(files.all.len());
        self.bytes.fetch_sub(size, SeqCst);
        Some(file)
    }

    /// Removes the files that have not been needed since the last call, so that the pool follows the rate.
    pub(crate) fn shrink(&self, segments: &Segments) -> Result<()> {
        self.remove(segments, |files| files.unneeded).map(drop)
    }

    /// Removes all files, and says whether there were any.
    pub(crate) fn empty(&self, segments: &Segments) -> Result<bool> {
        self.remove(segments, |files| files.all.len())
    }

    fn remove(&self, segments: &Segments, count: impl FnOnce(&Files) -> usize) -> Result<bool> {
        let mut files = self.files.lock();
        let count = count(&files);
        let removed: Vec<_> = files.all.drain(..count).collect();
        files.unneeded = files.all.len();
        drop(files);
        for Reusable { name, mapping } in removed {
            let (size, outcome) = (mapping.len() as u64, segments.remove_file(&name));
            drop(mapping);
            self.bytes.fetch_sub(size, SeqCst);
            outcome?;
        }
        Ok(count > 0)
    }
}
