//! The store that keeps its documents in memory and every change in a file.
//!
//! A change reaches the table in memory only after its record is synced. The header's `synced_end` never
//! passes what has been synced, so a bad record before it is damage, and one after it is a torn write.

mod files;
mod format;
mod journal;
mod unchanged;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::journal::Journal;
pub use self::unchanged::{has_file_store, read_file_store};
use super::port::{Bodies, Change, Document, DocumentStore, Index, Stamp, Tally};
use crate::error::Result;
use crate::storage::{Directory, ProcessBound, Storage};
use crate::sync::locks::{Mutex, MutexGuard};

const SLACK_BYTES: u64 = 1 << 20;

/// A durable [`DocumentStore`] in a directory, for one process.
///
/// It holds every document in memory, and calls take turns, each change waiting for a sync of its own.
/// Clones share the store, and dropping the last one closes it. After a failed write or sync, or a
/// change that finds its file deleted, every call fails until it is opened again. So does every call in a
/// child that `fork` has made since the open.
///
/// ```
/// use leaseq::document::FileStore;
/// use leaseq::{DocumentQueue, QueueSpec, QueueStore};
///
/// # let dir = tempfile::tempdir()?;
/// DocumentQueue::new(FileStore::open(dir.path())?).declare(QueueSpec::new("jobs"))?;
///
/// let reopened = DocumentQueue::new(FileStore::open(dir.path())?);
/// assert_eq!(reopened.queues()?, [QueueSpec::new("jobs")]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct FileStore {
    journal: Arc<ProcessBound<Mutex<Journal>>>,
    directory: PathBuf,
}

impl FileStore {
    /// Opens the store in a directory, and creates both if need be. It blocks.
    ///
    /// It fails as [`Locked`](crate::ErrorKind::Locked) if the directory is open, in this process or
    /// another, and as [`Damaged`](crate::ErrorKind::Damaged) or
    /// [`NewerFormat`](crate::ErrorKind::NewerFormat) with nothing changed.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        Self::open_on(Box::new(Directory::lock(directory.as_ref())?), SLACK_BYTES)
    }

    pub(crate) fn open_on(storage: Box<dyn Storage>, slack_bytes: u64) -> Result<Self> {
        let directory = storage.path("");
        let journal = Mutex::new(Journal::open(storage, slack_bytes)?);
        Ok(Self { journal: Arc::new(ProcessBound::new(journal)), directory })
    }

    fn lock(&self) -> Result<MutexGuard<'_, Journal>> {
        self.journal.checked("file store").map(Mutex::lock)
    }
}

impl DocumentStore for FileStore {
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        // Each record holds the last number drawn.
        Ok(self.lock()?.table()?.next_numbers(count))
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        Ok(self.lock()?.table()?.get(keys))
    }

    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        Ok(self.lock()?.table()?.scan(index, range, limit, bodies))
    }

    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        Ok(self.lock()?.table()?.tally(range))
    }

    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        let mut journal = self.lock()?;
        let (taken, changes) = journal.table()?.plan_take(range, limit, stamp);
        if !changes.is_empty() {
            journal.commit(&changes)?;
        }
        Ok(taken)
    }

    fn write(&self, changes: &[Change]) -> Result<bool> {
        let mut journal = self.lock()?;
        let is_allowed = journal.table()?.allows(changes);
        if is_allowed {
            journal.commit(changes)?;
        }
        Ok(is_allowed)
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileStore").field(&self.directory).finish()
    }
}

/// Parses `bytes` as a whole journal and as the body of a record, and returns what either holds.
#[cfg(feature = "testing")]
pub(super) fn parse(bytes: &[u8]) -> Option<super::table::Table> {
    let replay = |file: &[u8]| format::replay(file, Path::new("fuzz")).ok();
    let replayed = replay(bytes).or_else(|| replay(&format::journal_of(bytes)))?;
    Some(replayed.table)
}
