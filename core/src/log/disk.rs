//! The real file system. All of the log's platform calls are here.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use super::Durability;
use super::mapping::Mapping;
use super::storage::{File, Purpose, Storage};
use crate::error::{Error, ErrorKind, Result};

/// A directory, held open and locked. Files are reached through the handle, so a change of the
/// working directory, or a rename, cannot split the log.
pub(crate) struct Directory {
    path: PathBuf,
    handle: fs::File,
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
        let handle = OpenOptions::new().read(true).open(path).map_err(failed)?;
        match handle.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), handle }),
            Err(TryLockError::Error(error)) => Err(failed(error)),
            Err(TryLockError::WouldBlock) => Err(Error::new(
                ErrorKind::Locked,
                format!(
                    "directory {} is locked: another engine has it open; close that one, or share its handle",
                    path.display()
                ),
            )),
        }
    }

    fn open_with(&self, name: &str, flags: OFlags) -> io::Result<Box<dyn File>> {
        let flags = flags | OFlags::RDWR | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR)?;
        Ok(Box::new(DiskFile(file.into())))
    }
}

/// Creates `path` and its missing parents, and has `sync` store each one's entry.
fn create_durably(
    path: &Path,
    sync: &mut impl FnMut(&fs::File) -> io::Result<()>,
) -> io::Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    match fs::metadata(path) {
        // Whoever made it may not have synced it. A parent that cannot be opened is not of their making.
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
        self.open_with(name, OFlags::empty())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.open_with(name, OFlags::CREATE | OFlags::EXCL)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.handle, from, &self.handle, to)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.handle, name, AtFlags::empty())?)
    }

    fn sync_directory(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn sync_range(&self, name: &str, mapping: &Mapping, range: Range<usize>) -> io::Result<()> {
        mapping.raw().flush_range(range.start, range.len())?;
        // Linux's msync is a ranged fdatasync. Elsewhere it may stop at the drive's cache.
        if cfg!(target_os = "linux") { Ok(()) } else { self.open(name)?.sync() }
    }

    fn unlock(&self) {
        // Explicit, since a child between fork and exec shares the handle. Closing it is the fallback.
        let _ = self.handle.unlock();
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.unlock();
    }
}

struct DiskFile(fs::File);

impl File for DiskFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let old_size = self.size()?;
        if size <= old_size {
            return self.0.set_len(size);
        }
        // A failed allocation keeps the blocks that it got, so give them back.
        self.allocate(old_size..size).inspect_err(|_| drop(self.0.set_len(old_size)))
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn map(&self, purpose: Purpose) -> io::Result<Arc<Mapping>> {
        let raw = MmapOptions::new().map_raw(&self.0)?;
        if let Purpose::Append(durability) = purpose {
            fault_in(&raw, durability)?;
        }
        Ok(Arc::new(Mapping::new(raw)))
    }
}

impl DiskFile {
    /// A store into a hole on a full disk is a `SIGBUS`, so blocks are allocated before mapping.
    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        loop {
            use rustix::{fs::FallocateFlags, io::Errno};
            let bytes = range.end - range.start;
            match rustix::fs::fallocate(&self.0, FallocateFlags::empty(), range.start, bytes) {
                Err(Errno::INTR) => {}
                Err(Errno::OPNOTSUPP | Errno::NOSYS) => break,
                result => return Ok(result?),
            }
        }
        let zeros = [0; 64 << 10];
        range.clone().step_by(zeros.len()).try_for_each(|offset| {
            let bytes = (range.end - offset).min(zeros.len() as u64);
            self.write_at(offset, &zeros[..bytes as usize])
        })
    }
}

/// Takes a new segment's page faults here, off the hot path.
///
/// A store dirties the whole folio around it. `Process` mode writes each page once, and wants large
/// folios for their few faults. `Disk` mode syncs a page many times, and wants small ones.
#[cfg(target_os = "linux")]
fn fault_in(raw: &MmapRaw, durability: Durability) -> io::Result<()> {
    use memmap2::Advice;
    // Advice is a hint, which an older kernel may refuse.
    let _ = raw.advise(match durability {
        Durability::Disk => Advice::Random,
        Durability::Process => Advice::HugePage,
    });
    // In steps, since each holds a lock that the program's own `mmap` calls need.
    let step_bytes = if durability == Durability::Disk { 256 << 10 } else { 2 << 20 };
    let populated = (0..raw.len()).step_by(step_bytes).try_for_each(|offset| {
        raw.advise_range(Advice::PopulateWrite, offset, step_bytes.min(raw.len() - offset))
    });
    match populated.map_err(|error| error.raw_os_error()) {
        // The kernel's way to say that a store would have raised SIGBUS.
        Err(Some(code)) if code == rustix::io::Errno::FAULT.raw_os_error() => {
            Err(io::ErrorKind::StorageFull.into())
        }
        _ if durability == Durability::Disk => {
            // The sync that follows would write-protect each mapped page with an interrupt to the other
            // cores. Unmapping them takes one.
            // SAFETY: the mapping is of a shared file, which keeps its contents.
            let _ = unsafe { raw.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
            Ok(())
        }
        _ => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
fn fault_in(_raw: &MmapRaw, _durability: Durability) -> io::Result<()> {
    Ok(())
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
