//! A new directory that the files of a log are copied into.
//!
//! Its first file is an empty checkpoint, which no open accepts, and the real checkpoint replaces that last. So a
//! copy that was cut off at any point is never taken for a whole log, nor for a new one.

use std::fs;
use std::path::{Path, PathBuf};

use super::source::Source;
use crate::error::{Error, Result};
use crate::limits;
use crate::log::format::{checkpoint, keep_list, segment};
use crate::storage::{Directory, File, Storage};

/// Holds the checkpoint until the copy has been checked.
const TEMPORARY_NAME: &str = "leaseq.mark.copy";
const MAX_CHECKPOINT_BYTES: u64 = 64 << 10;
const KEEP_LIST_RANK: u64 = 1 << 63;

/// Dropped before [`keep`](Self::keep), it removes what it wrote.
pub(crate) struct Target {
    path: PathBuf,
    directory: Directory,
    is_new: bool,
    is_kept: bool,
    current: Option<Growing>,
}

struct Growing {
    /// The segment's number, [`KEEP_LIST_RANK`] and a serial, or `u64::MAX` for the checkpoint. Files come
    /// in this order.
    rank: u64,
    name: String,
    file: Box<dyn File>,
    bytes: u64,
}

impl Target {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let is_new = !path.exists();
        let directory = Directory::lock(path)?;
        let names = directory.list().map_err(|error| directory.error("list", "", error))?;
        // The root of a new ext4 volume has the last.
        if names.iter().any(|name| ![".", "..", "lost+found"].contains(&name.as_str())) {
            let text = format!("directory {} is not empty; copy to a new one", path.display());
            return Err(Error::invalid(text));
        }
        let this = Self { path: path.into(), directory, is_new, is_kept: false, current: None };
        let marked =
            this.directory.create(checkpoint::FILE_NAME).and(this.directory.sync_directory());
        marked.map_err(|error| this.directory.error("create", checkpoint::FILE_NAME, error))?;
        Ok(this)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Adds to the end of a file, and says whether that began it. Nothing about `name` is trusted.
    pub(crate) fn append(&mut self, name: &str, bytes: &[u8]) -> Result<bool> {
        let refuse = |why| {
            let name = limits::cut(name, 64);
            Error::invalid(format!("a backup cannot take the file {name:?}: {why}"))
        };
        let list_rank = || Some(KEEP_LIST_RANK | keep_list::serial_of(name)?);
        let (rank, name, limit) = match segment::number_of(name).or_else(list_rank) {
            Some(rank) => (rank, name, segment::MAX_BYTES.into()),
            None if name == checkpoint::FILE_NAME => {
                (u64::MAX, TEMPORARY_NAME, MAX_CHECKPOINT_BYTES)
            }
            None => return Err(refuse("leaseq has no file of that name")),
        };
        let last = self.current.as_ref().map_or(0, |current| current.rank);
        let failed = |error| self.directory.error("write", name, error);
        let current = match &mut self.current {
            _ if rank < last => return Err(refuse("it comes out of order")),
            Some(current) if rank == last => current,
            current => {
                current.iter().try_for_each(|full| full.sync(&self.directory))?;
                let file = self.directory.create(name).map_err(failed)?;
                current.insert(Growing { rank, name: name.into(), file, bytes: 0 })
            }
        };
        if current.bytes + bytes.len() as u64 > limit {
            return Err(refuse("it is larger than any such file"));
        }
        current.file.write_at(current.bytes, bytes).map_err(failed)?;
        current.bytes += bytes.len() as u64;
        Ok(rank != last)
    }

    pub(crate) fn has_checkpoint(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.rank == u64::MAX)
    }

    pub(crate) fn files(&self) -> &dyn Storage {
        &self.directory
    }

    /// The log that the directory will hold once it is published.
    pub(crate) fn preview(&self) -> Result<Source> {
        Source::locked(&self.path, TEMPORARY_NAME)
    }

    /// Syncs everything, puts the checkpoint in place if one came, and lets engines in.
    pub(crate) fn publish(&self) -> Result<()> {
        let directory = &self.directory;
        self.current.iter().try_for_each(|last| last.sync(directory))?;
        let publish = || {
            directory.sync_directory()?;
            if self.has_checkpoint() {
                directory.rename(TEMPORARY_NAME, checkpoint::FILE_NAME)?;
            }
            directory.sync_directory()
        };
        publish().map_err(|error| directory.error("write", checkpoint::FILE_NAME, error))?;
        directory.unlock();
        Ok(())
    }

    /// Removes the files that an open set aside. They are copies, and the source has the originals.
    pub(crate) fn remove_damaged(&self) {
        self.remove_all(|name| name.ends_with(".damaged"));
    }

    pub(crate) fn keep(mut self) {
        self.is_kept = true;
    }

    /// A file that stays does no harm, so failures are ignored.
    fn remove_all(&self, is_chosen: impl Fn(&str) -> bool) {
        for name in self.directory.list().unwrap_or_default() {
            if name.starts_with("leaseq") && is_chosen(&name) {
                let _ = self.directory.remove(&name);
            }
        }
    }
}

impl Growing {
    fn sync(&self, directory: &Directory) -> Result<()> {
        self.file.sync().map_err(|error| directory.error("sync", &self.name, error))
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        // Once it is published, an engine may have the directory.
        self.directory.unlock();
        let Ok(_lock) = Directory::lock(&self.path) else { return };
        self.remove_all(|name| name != checkpoint::FILE_NAME);
        self.remove_all(|_| true);
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
