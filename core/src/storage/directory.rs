//! A directory of the real file system.

use std::fs::{self, DirBuilder};
use std::io;
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags, fstat};
use rustix::io::Errno;

use super::file::DiskFile;
use super::file_system::{Capacity, FileSystem, inode_of};
use super::lock::{Access, ITSELF, Locks};
use super::mapping::Mapping;
use super::owner::{hand_to_owner, model};
use super::seam::{File, Purpose, Storage};
use crate::error::{Error, Result};

/// A directory, held open and locked. Files are reached through the handle, so a change of the
/// working directory, or a rename, cannot split the log.
pub(crate) struct Directory {
    path: PathBuf,
    handle: fs::File,
    file_system: FileSystem,
    locks: Locks,
}

impl Directory {
    /// Creates the directory if need be, for its owner only, and locks it.
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(Error::invalid("the directory's path is empty"));
        }
        let failed = |error| Error::io(format_args!("open directory {}", path.display()), error);
        let absolute = std::path::absolute(path).map_err(failed)?;
        create_durably(&absolute, &mut fs::File::sync_all).map_err(failed)?;
        let (handle, locks) = (fs::File::open(path).map_err(failed)?, Locks::new(Access::Write));
        locks.take(&handle, path, ITSELF)?;
        Ok(Self { path: path.into(), file_system: FileSystem::of(&handle), handle, locks })
    }

    pub(crate) fn owner(&self) -> Option<(u32, u32)> {
        let (directory, sibling) = (fstat(&self.handle).ok()?, self.locks.first_file());
        model(&directory, sibling.as_ref()).map(|model| (model.st_uid, model.st_gid))
    }

    fn open_with(&self, name: &str, flags: OFlags) -> io::Result<fs::File> {
        let flags = flags | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }
}

/// Creates `path` and its missing parents, and has `sync` store each one's entry.
fn create_durably(
    path: &Path,
    sync: &mut impl FnMut(&fs::File) -> io::Result<()>,
) -> io::Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    match fs::metadata(path) {
        // Whoever made the directory may not have synced its entry, so sync the parent. A parent
        // that this user cannot open was set up by someone else, long before.
        Ok(metadata) if metadata.is_dir() => {
            return fs::File::open(parent)
                .map_or(Ok(()), |parent| unless_impossible(sync(&parent)));
        }
        Ok(_) => return Err(io::ErrorKind::NotADirectory.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    create_durably(parent, sync)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync(&fs::File::open(parent)?)
}

/// The parent of a mount point may be on a file system that has nothing to sync.
fn unless_impossible(synced: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, ReadOnlyFilesystem, Unsupported};
    match synced {
        Err(error) if matches!(error.kind(), InvalidInput | ReadOnlyFilesystem | Unsupported) => {
            Ok(())
        }
        result => result,
    }
}

impl Storage for Directory {
    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: rustix::fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        Dir::read_from(&self.handle)?.map(|entry| Ok(name(entry?))).collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(match self.locks.share(name) {
            Some(locked) => DiskFile::Locked(locked?),
            None => DiskFile::Plain(self.open_with(name, OFlags::empty())?),
        }))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let (directory, sibling) = (fstat(&self.handle)?, self.locks.first_file());
        let file = self.open_with(name, OFlags::CREATE | OFlags::EXCL)?;
        hand_to_owner(&file, &directory, sibling.as_ref())
            .and_then(|()| self.file_system.prepare_new(&file))
            .inspect_err(|_| drop(self.remove(name)))?;
        Ok(Box::new(DiskFile::Plain(file)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        rustix::fs::renameat(&self.handle, from, &self.handle, to)?;
        self.locks.rename(from, to);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.handle, name, AtFlags::empty())?)
    }

    fn sync_directory(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn sync_range(&self, name: &str, mapping: &Mapping, range: Range<usize>) -> io::Result<()> {
        super::pages::write_protect(mapping, &range);
        mapping.raw().flush_range(range.start, range.len())?;
        // Linux's msync is a ranged fdatasync. Elsewhere it may stop at the drive's cache.
        if cfg!(target_os = "linux") { Ok(()) } else { self.open(name)?.sync() }
    }

    fn unlock(&self) {
        self.locks.release();
    }

    fn lock_file(&self, name: &str) -> Result<()> {
        self.locks.take(&self.handle, &self.path, name)
    }

    fn check_present(&self, name: &str) -> io::Result<()> {
        let gone = |how| io::Error::new(io::ErrorKind::NotFound, how);
        match (inode_of(&self.handle, name), self.locks.inode(name)) {
            (Err(Errno::NOENT), _) => Err(gone("somebody has deleted it")),
            (Ok(found), Some(locked)) if found != locked => {
                Err(gone("somebody has put another file in its place"))
            }
            (found, _) => Ok(found.map(drop)?),
        }
    }

    #[cfg(target_os = "linux")]
    fn fault_in(&self, mapping: &Mapping, range: Range<usize>, purpose: Purpose) -> io::Result<()> {
        super::pages::fault_in(mapping, range, purpose)
    }

    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    fn punch(&self, mapping: &Mapping, range: Range<usize>) -> io::Result<()> {
        let advice = memmap2::UncheckedAdvice::Remove;
        // SAFETY: the range turns into zeros, and the caller rules out readers.
        unsafe { mapping.raw().unchecked_advise_range(advice, range.start, range.len()) }
    }

    fn capacity(&self) -> Option<Capacity> {
        Capacity::of(&self.handle)
    }

    fn creation_bytes(&self) -> u64 {
        // XFS first sets aside the most that its trees and a new chunk of inodes could take.
        if self.file_system == FileSystem::Xfs { 1 << 20 } else { 0 }
    }

    fn shares_blocks(&self) -> bool {
        self.file_system == FileSystem::Xfs
    }

    fn unshare(&self, name: &str) -> io::Result<()> {
        FileSystem::unshare(self.open_with(name, OFlags::empty())?)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn entry_of_the_directory_is_synced_whoever_made_it() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("made/new/newer");
        let synced_by_creating = || {
            let mut inodes = Vec::new();
            create_durably(&path, &mut |dir| dir.metadata().map(|it| inodes.push(it.ino())))
                .unwrap();
            inodes
        };
        let inode = |name| fs::metadata(root.path().join(name)).unwrap().ino();
        fs::create_dir(root.path().join("made")).unwrap();
        assert_eq!(synced_by_creating(), ["", "made", "made/new"].map(inode));
        assert_eq!(synced_by_creating(), [inode("made/new")]);

        let failure = create_durably(&path, &mut |_| Err(io::Error::other("no sync")));
        assert_eq!(failure.unwrap_err().to_string(), "no sync");
    }
}
