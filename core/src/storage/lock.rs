//! The locks on a directory, against other processes and against other opens in this one.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{FlockOperation, Mode, OFlags, Stat, flock, fstat, openat};

use super::process::NotInherited;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::locks::Mutex;

/// The name under which a directory locks itself.
pub(crate) const ITSELF: &str = ".";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Beside other readers.
    Read,
    /// Alone.
    Write,
}

/// A directory is locked before it has any file. On NFS that lock is known to one host only, so one of
/// its files is locked as well.
pub(crate) struct Locks {
    access: Access,
    held: Mutex<Vec<Lock>>,
}

struct Lock {
    name: String,
    inode: u64,
    descriptor: NotInherited<File>,
}

impl Locks {
    pub(crate) fn new(access: Access) -> Self {
        Self { access, held: Mutex::default() }
    }

    /// Locks the file `name` of `directory`, which is at `path`, unless that has been done.
    pub(crate) fn take(&self, directory: impl AsFd, path: &Path, name: &str) -> Result<()> {
        let mut held = self.held.lock();
        if held.iter().all(|lock| lock.name != name) {
            let lock = Lock::take(directory, name, self.access);
            held.push(lock.map_err(|error| self.refusal(path, name, error))?);
        }
        Ok(())
    }

    /// Follows the renaming of a file.
    pub(super) fn rename(&self, from: &str, to: &str) {
        let mut held = self.held.lock();
        held.retain(|lock| lock.name != to);
        held.iter_mut().filter(|lock| lock.name == from).for_each(|lock| lock.name = to.into());
    }

    /// Another descriptor of the file `name`, if it is locked. On SMB a lock bars all other opens.
    pub(super) fn share(&self, name: &str) -> Option<io::Result<NotInherited<File>>> {
        let held = self.held.lock();
        let file = held.iter().find(|lock| lock.name == name)?.descriptor.get()?;
        Some(NotInherited::open(|| file.try_clone()))
    }

    /// The first file that was locked, other than the directory.
    pub(super) fn first_file(&self) -> Option<Stat> {
        fstat(self.held.lock().iter().find(|lock| lock.name != ITSELF)?.descriptor.get()?).ok()
    }

    /// That of the file that was locked under this name.
    pub(super) fn inode(&self, name: &str) -> Option<u64> {
        self.held.lock().iter().find(|lock| lock.name == name).map(|lock| lock.inode)
    }

    pub(crate) fn release(&self) {
        // The directory's last, so that whoever gets that one gets them all.
        self.held.lock().drain(..).rev().for_each(drop);
    }

    fn refusal(&self, path: &Path, name: &str, error: io::Error) -> Error {
        if error.kind() != io::ErrorKind::WouldBlock {
            return Error::io(format_args!("open {}", path.join(name).display()), error);
        }
        let cause = match self.access {
            Access::Read => "an engine has it open; close that one, or go through it",
            Access::Write => "another engine has it open; close that one, or share it",
        };
        Error::new(ErrorKind::Locked, format!("directory {} is locked: {cause}", path.display()))
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        self.held.get_mut().drain(..).rev().for_each(drop);
    }
}

impl Lock {
    fn take(directory: impl AsFd, name: &str, access: Access) -> io::Result<Self> {
        // NFS gives an exclusive lock only on a file that is open for writing.
        let is_written = access == Access::Write && name != ITSELF;
        let flags = if is_written { OFlags::RDWR } else { OFlags::RDONLY };
        let open = || Ok(openat(directory, name, flags | OFlags::CLOEXEC, Mode::empty())?.into());
        let descriptor = NotInherited::<File>::open(open)?;
        let this = Self { name: name.into(), inode: fstat(&*descriptor)?.st_ino as _, descriptor };
        this.apply(match access {
            Access::Read => FlockOperation::NonBlockingLockShared,
            Access::Write => FlockOperation::NonBlockingLockExclusive,
        })?;
        Ok(this)
    }

    fn apply(&self, operation: FlockOperation) -> io::Result<()> {
        self.descriptor.get().map_or(Ok(()), |file| Ok(flock(file, operation)?))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A program that is being spawned shares the descriptor until its exec, so closing ours might
        // not release the lock at once. If unlocking fails, closing still does in the end.
        let _ = self.apply(FlockOperation::Unlock);
    }
}
