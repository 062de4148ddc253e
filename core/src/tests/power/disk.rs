//! A disk that can lose power, or fail a call.
//!
//! Real files stand for the page cache. Beside them it keeps what syncs have made durable.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use crate::log::{Directory, File, Mapping, Purpose, Storage};

const SECTOR: usize = 512;

struct Inode {
    cache: Mutex<Box<dyn File>>,
    durable: Mutex<Vec<u8>>,
}

type Entries = BTreeMap<String, Arc<Inode>>;

struct Platter {
    entries: Entries,
    durable_entries: Entries,
    /// How many more calls that change something succeed.
    calls_left: u64,
    /// The files as the failure left them, once it has come.
    wreck: Option<BTreeMap<String, Vec<u8>>>,
    rng: Rng,
}

#[derive(Clone)]
pub(super) struct Disk {
    directory: Arc<Directory>,
    platter: Arc<Mutex<Platter>>,
}

impl Disk {
    /// Takes the files in `path` as durable. The power goes after `calls` calls.
    pub(super) fn mount(path: &Path, calls: u64, rng: Rng) -> Self {
        let directory = Directory::lock(path).unwrap();
        let inode = |name: &str| Inode {
            cache: Mutex::new(directory.open(name).unwrap()),
            durable: Mutex::new(fs::read(path.join(name)).unwrap()),
        };
        let names = directory.list().unwrap().into_iter().filter(|name| !name.starts_with('.'));
        let entries: Entries = names.map(|name| (name.clone(), Arc::new(inode(&name)))).collect();
        let durable_entries = entries.clone();
        let platter = Platter { entries, durable_entries, calls_left: calls, wreck: None, rng };
        Self { directory: Arc::new(directory), platter: Arc::new(Mutex::new(platter)) }
    }

    pub(super) fn fail_after(&self, calls: u64) {
        self.platter.lock().calls_left = calls;
    }

    pub(super) fn has_failed(&self) -> bool {
        self.platter.lock().wreck.is_some()
    }

    /// Cuts the power, unless it has gone already, and writes what survived to `path`.
    pub(super) fn recover_to(&self, path: &Path) {
        for (name, bytes) in self.platter.lock().cut() {
            fs::write(path.join(name), bytes).unwrap();
        }
    }

    /// Counts a call that changes something.
    fn call(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let mut platter = self.platter.lock();
        if platter.calls_left == 0 || platter.wreck.is_some() {
            platter.cut();
            return Err(io::Error::other("the power is out"));
        }
        platter.calls_left -= 1;
        Ok(platter)
    }

    fn handle(&self, inode: &Arc<Inode>) -> Box<dyn File> {
        Box::new(Handle { disk: self.clone(), inode: inode.clone() })
    }
}

impl Platter {
    /// Each unsynced directory entry, file size and sector is kept or lost on its own.
    fn cut(&mut self) -> &BTreeMap<String, Vec<u8>> {
        let Self { entries, durable_entries, wreck, rng, .. } = self;
        wreck.get_or_insert_with(|| {
            let kept_share = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
            let mut is_kept = || rng.f64() < kept_share;
            let mut names: Vec<&String> = entries.keys().chain(durable_entries.keys()).collect();
            names.sort();
            names.dedup();
            let survivors = names.into_iter().filter_map(|name| {
                let inode = if is_kept() { entries.get(name) } else { durable_entries.get(name) }?;
                let (cached, mut bytes) = (inode.cached(), inode.durable.lock().clone());
                if is_kept() {
                    bytes.resize(cached.len(), 0);
                }
                for (old, new) in bytes.chunks_mut(SECTOR).zip(cached.chunks(SECTOR)) {
                    let common = old.len().min(new.len());
                    if is_kept() {
                        old[..common].copy_from_slice(&new[..common]);
                    }
                }
                Some((name.clone(), bytes))
            });
            survivors.collect()
        })
    }
}

impl Inode {
    fn cached(&self) -> Vec<u8> {
        let file = self.cache.lock();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut bytes).unwrap();
        bytes
    }

    fn sync(&self, range: Range<usize>) {
        let (cached, mut durable) = (self.cached(), self.durable.lock());
        durable.resize(cached.len(), 0);
        let range = range.start.min(cached.len())..range.end.min(cached.len());
        durable[range.clone()].copy_from_slice(&cached[range]);
    }
}

impl Storage for Disk {
    fn path(&self, name: &str) -> PathBuf {
        self.directory.path(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.directory.list()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(self.handle(self.platter.lock().entries.get(name).ok_or(io::ErrorKind::NotFound)?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut platter = self.call()?;
        let cache = Mutex::new(self.directory.create(name)?);
        let inode = Arc::new(Inode { cache, durable: Mutex::default() });
        platter.entries.insert(name.into(), inode.clone());
        Ok(self.handle(&inode))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut platter = self.call()?;
        self.directory.rename(from, to)?;
        let inode = platter.entries.remove(from).unwrap();
        platter.entries.insert(to.into(), inode);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.call()?.entries.remove(name);
        self.directory.remove(name)
    }

    fn sync_directory(&self) -> io::Result<()> {
        let mut platter = self.call()?;
        platter.durable_entries = platter.entries.clone();
        Ok(())
    }

    fn sync_range(&self, name: &str, _mapping: &Mapping, range: Range<usize>) -> io::Result<()> {
        self.call().map(|platter| platter.entries[name].sync(range))
    }

    fn unlock(&self) {}
}

struct Handle {
    disk: Disk,
    inode: Arc<Inode>,
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        self.inode.cache.lock().size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.inode.cache.lock().read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.call().and_then(|_| self.inode.cache.lock().write_at(offset, bytes))
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.disk.call().and_then(|_| self.inode.cache.lock().resize(size))
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.call().map(|_| self.inode.sync(0..usize::MAX))
    }

    fn map(&self, purpose: Purpose) -> io::Result<Arc<Mapping>> {
        self.inode.cache.lock().map(purpose)
    }
}
