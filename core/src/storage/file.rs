//! A file of the real file system: allocating its blocks, and mapping it.

use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use std::{fs, io};

use memmap2::MmapOptions;

use super::mapping::Mapping;
use super::process::NotInherited;
use super::seam::{File, Purpose};

pub(super) enum DiskFile {
    Plain(fs::File),
    /// The descriptor holds the file's lock.
    Locked(NotInherited<fs::File>),
}

impl File for DiskFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file()?.metadata()?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file()?.read_exact_at(buffer, offset)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file()?.write_all_at(bytes, offset)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let old_size = self.size()?;
        if size <= old_size {
            return self.file()?.set_len(size);
        }
        // A failed allocation keeps the blocks that it got, so give them back.
        self.allocate_blocks(old_size..size)
            .inspect_err(|_| drop(self.file().and_then(|file| file.set_len(old_size))))
    }

    fn sync(&self) -> io::Result<()> {
        self.file()?.sync_data()
    }

    fn map(&self, purpose: Purpose) -> io::Result<Arc<Mapping>> {
        map(self.file()?, purpose)
    }

    fn is_sparse(&self) -> io::Result<bool> {
        self.file()?.metadata().map(|file| file.blocks() * 512 < file.len())
    }

    fn fingerprint(&self) -> io::Result<u64> {
        let file = self.file()?.metadata()?;
        // A new file often gets the inode of one that was just deleted, but not its time of birth.
        let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(file.ino().rotate_left(32) ^ born.map_or(0, |time| time.as_nanos() as u64))
    }
}

pub(super) fn map(file: &fs::File, purpose: Purpose) -> io::Result<Arc<Mapping>> {
    let raw = MmapOptions::new().map_raw(file)?;
    if purpose == Purpose::Read {
        return Ok(Arc::new(Mapping::new(raw)));
    }
    let mapping = Mapping::with_view(raw, MmapOptions::new().map_raw_read_only(file)?);
    mapping.expect(purpose);
    Ok(mapping.into())
}

impl DiskFile {
    fn file(&self) -> io::Result<&fs::File> {
        match self {
            Self::Plain(file) => Ok(file),
            Self::Locked(file) => file.get().ok_or(rustix::io::Errno::BADF.into()),
        }
    }

    /// A store into a hole on a full disk is a `SIGBUS`, so blocks are allocated before mapping.
    fn allocate_blocks(&self, range: Range<u64>) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        loop {
            use rustix::{fs::FallocateFlags, io::Errno};
            let bytes = range.end - range.start;
            match rustix::fs::fallocate(self.file()?, FallocateFlags::empty(), range.start, bytes) {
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
