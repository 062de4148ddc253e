//! A directory that is in no file system, and goes with its engine.
//!
//! Its files are the kernel's anonymous ones, since a segment is mapped twice (see [`Mapping`]). A page takes memory only
//! once it is written, so the reserve takes none.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::mapping::Mapping;
use super::seam::{File, Purpose, Storage};

#[derive(Default)]
pub(crate) struct Memory(crate::sync::locks::Mutex<BTreeMap<String, MemoryFile>>);

#[derive(Clone)]
struct MemoryFile(Arc<fs::File>);

impl Storage for Memory {
    fn path(&self, name: &str) -> PathBuf {
        Path::new("<memory>").join(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.0.lock().get(name).cloned().ok_or(io::ErrorKind::NotFound)?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let (file, mut files) = (MemoryFile(anonymous_file()?.into()), self.0.lock());
        if files.contains_key(name) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        files.insert(name.to_owned(), file.clone());
        Ok(Box::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.0.lock();
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn sync_range(&self, _: &str, _: &Mapping, _: Range<usize>) -> io::Result<()> {
        Ok(())
    }

    /// Nobody can open it again.
    fn unlock(&self) {
        self.0.lock().clear();
    }
}

impl File for MemoryFile {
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
        self.0.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self, purpose: Purpose) -> io::Result<Arc<Mapping>> {
        super::file::map(&self.0, purpose)
    }
}

#[cfg(target_os = "linux")]
fn anonymous_file() -> io::Result<fs::File> {
    Ok(rustix::fs::memfd_create("leaseq", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// A temporary file that has lost its name.
#[cfg(not(target_os = "linux"))]
fn anonymous_file() -> io::Result<fs::File> {
    use std::os::unix::fs::OpenOptionsExt;
    let path = std::env::temp_dir().join(format!("leaseq-{:016x}", getrandom::u64()?));
    let file =
        fs::File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    fs::remove_file(path).map(|()| file)
}
