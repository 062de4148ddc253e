//! A directory that is only read, with whatever an engine writes to it kept in memory.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapMut;

use super::read_only::{ReadOnly, ReadOnlyFile};
use crate::error::Result;
use crate::log::format::checkpoint;
use crate::storage::{File, Mapping, Purpose, Storage};
use crate::sync::locks::Mutex;

pub(crate) struct Overlay {
    base: ReadOnly,
    files: Mutex<BTreeMap<String, Changes>>,
}

/// What has been done to one file.
#[derive(Clone, Default)]
struct Changes(Arc<Mutex<Edits>>);

#[derive(Default)]
struct Edits {
    is_new: bool,
    /// `None` if it is that of the real file.
    size: Option<u64>,
    /// Offsets and bytes, oldest first.
    writes: Vec<(u64, Vec<u8>)>,
}

struct OverlayFile {
    /// `None` if there is no real file.
    base: Option<ReadOnlyFile>,
    changes: Changes,
}

impl Overlay {
    /// Keeps writers out of the directory until it is dropped. Other readers may share it.
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        let base = ReadOnly::new(path, checkpoint::FILE_NAME, false)?;
        let files = base.names.iter().map(|name| (name.clone(), Changes::default())).collect();
        Ok(Self { base, files: Mutex::new(files) })
    }
}

impl Storage for Overlay {
    fn path(&self, name: &str) -> PathBuf {
        self.base.path(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let changes = self.files.lock().get(name).cloned().ok_or(io::ErrorKind::NotFound)?;
        let is_real = !changes.0.lock().is_new;
        let base = is_real.then(|| self.base.open_file(name)).transpose()?;
        Ok(Box::new(OverlayFile { base, changes }))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let changes = Changes(Mutex::new(Edits { is_new: true, ..Edits::default() }).into());
        self.files.lock().insert(name.into(), changes.clone());
        Ok(Box::new(OverlayFile { base: None, changes }))
    }

    /// Only an open that skips damage renames anything.
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.base.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.lock().remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn sync_range(&self, _name: &str, _mapping: &Mapping, _range: Range<usize>) -> io::Result<()> {
        Ok(())
    }

    fn unlock(&self) {
        self.base.unlock();
    }

    fn lock_file(&self, name: &str) -> Result<()> {
        self.base.lock_file(name)
    }
}

impl OverlayFile {
    fn real_size(&self) -> io::Result<u64> {
        self.base.as_ref().map_or(Ok(0), File::size)
    }

    /// Applies the writes to `buffer`, which holds the real file from `offset` on.
    fn patch(&self, offset: u64, buffer: &mut [u8]) {
        for (at, bytes) in &self.changes.0.lock().writes {
            let end = (at + bytes.len() as u64).min(offset + buffer.len() as u64);
            let start = offset.max(*at);
            if start < end {
                let within = |first: u64| (start - first) as usize..(end - first) as usize;
                buffer[within(offset)].copy_from_slice(&bytes[within(*at)]);
            }
        }
    }
}

impl File for OverlayFile {
    fn size(&self) -> io::Result<u64> {
        self.changes.0.lock().size.map_or_else(|| self.real_size(), Ok)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if !buffer.is_empty() && offset + buffer.len() as u64 > self.size()? {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let real_bytes = self.real_size()?.saturating_sub(offset).min(buffer.len() as u64);
        let (real, rest) = buffer.split_at_mut(real_bytes as usize);
        self.base.iter().try_for_each(|base| base.read_at(offset, real))?;
        rest.fill(0);
        self.patch(offset, buffer);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.resize(self.size()?.max(offset + bytes.len() as u64))?;
        // Recovery writes all that is unsynced again, as it is.
        let mut old = vec![0; bytes.len()];
        self.read_at(offset, &mut old)?;
        if old != bytes {
            self.changes.0.lock().writes.push((offset, bytes.into()));
        }
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.changes.0.lock().size = Some(size);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self, _purpose: Purpose) -> io::Result<Arc<Mapping>> {
        let size = self.size()?;
        let mut memory = match &self.base {
            Some(base) if size <= base.size()? => base.load(size)?,
            Some(_) => {
                let mut memory = MmapMut::map_anon(size as usize)?;
                self.read_at(0, &mut memory).map(|()| memory)?
            }
            None => MmapMut::map_anon(size as usize)?,
        };
        self.patch(0, &mut memory);
        Ok(Arc::new(Mapping::new(memory.into())))
    }
}
