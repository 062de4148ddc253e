//! A directory that cannot be changed through this handle, on a disk that may be failing.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::error::{Error, Result};
use crate::log::format::{checkpoint, is_log_file, segment};
use crate::storage::{Access, File, ITSELF, Locks, Mapping, Purpose, Storage};
use crate::sync::locks::Mutex;

/// The unit in which unreadable data is given up.
pub(super) const BLOCK_BYTES: usize = 4096;

#[derive(Clone)]
pub(super) struct ReadOnly {
    pub(super) path: PathBuf,
    pub(super) handle: Arc<fs::File>,
    pub(super) locks: Arc<Locks>,
    /// All that `list` shows.
    pub(super) names: Vec<String>,
    /// The file that stands for the checkpoint file.
    pub(super) checkpoint_name: &'static str,
    /// The name and offset of each block that the disk failed to read.
    pub(super) bad_blocks: Arc<Mutex<BTreeSet<(String, u64)>>>,
}

pub(super) struct ReadOnlyFile {
    file: fs::File,
    name: String,
    bad_blocks: Arc<Mutex<BTreeSet<(String, u64)>>>,
}

fn refuse<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl ReadOnly {
    /// A directory that holds a log, whose checkpoint is in the file `checkpoint_name`. It is locked,
    /// beside other readers, unless the caller `has_lock`.
    pub(super) fn new(path: &Path, checkpoint_name: &'static str, has_lock: bool) -> Result<Self> {
        let failed = |error| Error::io(format_args!("read directory {}", path.display()), error);
        let (handle, locks) = (fs::File::open(path).map_err(failed)?, Locks::new(Access::Read));
        if !has_lock {
            locks.take(&handle, path, ITSELF)?;
        }
        let list = || -> io::Result<Vec<String>> {
            fs::read_dir(path)?.map(|it| Ok(it?.file_name().to_string_lossy().into())).collect()
        };
        let names = list().map_err(failed)?;
        if !names.iter().any(|name| is_log_file(name)) {
            let text = format!("directory {} holds no leaseq log; check the path", path.display());
            return Err(Error::invalid(text));
        }
        let (handle, locks, bad_blocks) = (handle.into(), locks.into(), Arc::default());
        Ok(Self { path: path.into(), handle, locks, names, checkpoint_name, bad_blocks })
    }

    pub(super) fn open_file(&self, name: &str) -> io::Result<ReadOnlyFile> {
        let (name, flags) = (self.real_name(name), OFlags::RDONLY | OFlags::CLOEXEC);
        let file = rustix::fs::openat(&*self.handle, name, flags, Mode::empty())?.into();
        Ok(ReadOnlyFile { file, name: name.into(), bad_blocks: self.bad_blocks.clone() })
    }

    fn real_name<'a>(&self, name: &'a str) -> &'a str {
        if name == checkpoint::FILE_NAME { self.checkpoint_name } else { name }
    }
}

impl Storage for ReadOnly {
    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.names.clone())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.open_file(name)?))
    }

    fn create(&self, _name: &str) -> io::Result<Box<dyn File>> {
        refuse()
    }

    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        refuse()
    }

    fn remove(&self, _name: &str) -> io::Result<()> {
        refuse()
    }

    fn sync_directory(&self) -> io::Result<()> {
        refuse()
    }

    fn sync_range(&self, _name: &str, _mapping: &Mapping, _range: Range<usize>) -> io::Result<()> {
        refuse()
    }

    fn unlock(&self) {
        self.locks.release();
    }

    fn lock_file(&self, name: &str) -> Result<()> {
        self.locks.take(&*self.handle, &self.path, self.real_name(name))
    }
}

impl File for ReadOnlyFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len().min(segment::MAX_BYTES.into()))
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let bad = read_around_faults(offset, buffer, |at, part| self.file.read_exact_at(part, at))?;
        self.bad_blocks.lock().extend(bad.into_iter().map(|offset| (self.name.clone(), offset)));
        Ok(())
    }

    fn write_at(&self, _offset: u64, _bytes: &[u8]) -> io::Result<()> {
        refuse()
    }

    fn resize(&self, _size: u64) -> io::Result<()> {
        refuse()
    }

    fn sync(&self) -> io::Result<()> {
        refuse()
    }

    fn map(&self, _purpose: Purpose) -> io::Result<Arc<Mapping>> {
        Ok(Arc::new(Mapping::new(self.load(self.size()?)?.into())))
    }
}

impl ReadOnlyFile {
    /// The first `size` bytes, in memory whose changes stay there. A bad block in a mapping is a `SIGBUS`. So the
    /// file is read through first, and one that has such a block is copied instead.
    pub(super) fn load(&self, size: u64) -> io::Result<MmapMut> {
        let mut options = MmapOptions::new();
        options.len(size as usize);
        io::Seek::rewind(&mut &self.file)?;
        if io::copy(&mut io::Read::take(&self.file, size), &mut io::sink()).is_ok() {
            // SAFETY: the directory's lock keeps engines away, and no store to a private mapping
            // could reach the file.
            return unsafe { options.map_copy(&self.file) };
        }
        let mut memory = options.map_anon()?;
        self.read_at(0, &mut memory).map(|()| memory)
    }
}

/// Fills `buffer`, with zeros for the blocks that the disk cannot read. Returns their offsets.
pub(crate) fn read_around_faults(
    offset: u64,
    buffer: &mut [u8],
    read: impl Fn(u64, &mut [u8]) -> io::Result<()>,
) -> io::Result<Vec<u64>> {
    let is_readable = |offset, part: &mut [u8]| match read(offset, part) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => Ok(false),
        result => result.map(|()| true),
    };
    let mut bad = Vec::new();
    if !is_readable(offset, buffer)? {
        for (offset, block) in (offset..).step_by(BLOCK_BYTES).zip(buffer.chunks_mut(BLOCK_BYTES)) {
            if !is_readable(offset, block)? {
                block.fill(0);
                bad.push(offset);
            }
        }
    }
    Ok(bad)
}
