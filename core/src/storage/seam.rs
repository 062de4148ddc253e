//! The seam between the log and the file system. Tests put a simulated disk behind it.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::file_system::Capacity;
use super::mapping::Mapping;
use crate::error::{Error, Result};

/// One locked directory.
pub(crate) trait Storage: Send + Sync {
    /// How to name a file to the user.
    fn path(&self, name: &str) -> PathBuf;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Fails if the file exists.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes creations, renames and removals durable.
    fn sync_directory(&self) -> io::Result<()>;
    /// Makes a range of a mapped file durable, and the file's size.
    fn sync_range(&self, name: &str, mapping: &Mapping, range: Range<usize>) -> io::Result<()>;
    /// Lets another engine open the directory. Dropping does too.
    fn unlock(&self);

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = self.open(name)?;
        let mut bytes = vec![0; file.size()? as usize];
        file.read_at(0, &mut bytes).map(|()| bytes)
    }

    /// Locks a file too, for the hosts that the directory's lock does not reach. The lock follows a
    /// rename. Open the file afterwards, since on SMB the lock bars what was opened before.
    fn lock_file(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Fails if somebody else has deleted the file, or has replaced one that is locked.
    fn check_present(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }

    /// Takes the page faults of a range of a new segment, off the hot path. It fails as full if a store
    /// there would raise `SIGBUS`.
    fn fault_in(&self, _mapping: &Mapping, _range: Range<usize>, _: Purpose) -> io::Result<()> {
        Ok(())
    }

    /// Gives back the blocks of whole pages of a deleted file, which nobody will read again.
    fn punch(&self, _mapping: &Mapping, _range: Range<usize>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn capacity(&self) -> Option<Capacity> {
        None
    }

    /// How much must be free beyond a new file's size for its creation to succeed.
    fn creation_bytes(&self) -> u64 {
        0
    }

    /// Whether a copy of a file may share its blocks, so that writing over them takes new ones.
    fn shares_blocks(&self) -> bool {
        false
    }

    /// Gives a file blocks of its own in place of any that it shares.
    fn unshare(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }

    /// 64 bits that no input can foresee.
    fn random(&self) -> io::Result<u64> {
        Ok(getrandom::u64()?)
    }

    /// The error for a failed call. `action` completes "cannot ... the file".
    fn error(&self, action: &str, name: &str, source: io::Error) -> Error {
        Error::io(format_args!("{action} {}", self.path(name).display()), source)
    }
}

pub(crate) trait File: Send {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Cuts the file, or lengthens it with allocated blocks that read as zeros.
    fn resize(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn map(&self, purpose: Purpose) -> io::Result<Arc<Mapping>>;

    /// Whether it has fewer blocks than its size takes, as a copy of a file of zeros may.
    fn is_sparse(&self) -> io::Result<bool> {
        Ok(false)
    }

    /// Differs between a file and its copies, and stays when it is renamed or written.
    fn fingerprint(&self) -> io::Result<u64> {
        Ok(0)
    }
}

/// How a mapping will be used, which decides how its pages are prepared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    /// Each page is filled, and synced once if at all.
    Append,
    /// Each page is synced many times while it fills.
    AppendAndSync,
}
