//! A directory in memory that can lose power, outlive its process, fill up, or fail a call.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;

use super::coverage::{Coverage, Kind};
use super::inode::{Inode, WHOLE};
use crate::storage::{File, Mapping, Purpose, Storage};
use crate::sync::locks::{Mutex, MutexGuard};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    PowerCut,
    /// The process dies, and the page cache stays.
    Kill,
    /// One write fails, perhaps half done.
    Write,
    /// One change of a size, or one mapping, fails.
    Allocation,
    Sync,
    /// One creation, renaming or removal fails.
    Naming,
    /// Others take all the free space, and leave what the engine gives back.
    Full,
}

impl Fault {
    pub(super) const CRASHES: [Self; 2] = [Self::PowerCut, Self::Kill];
    pub(super) const FAILURES: [Self; 5] =
        [Self::Write, Self::Allocation, Self::Sync, Self::Naming, Self::Full];
}

type Link = Arc<Mutex<Inode>>;

#[derive(Clone)]
pub(crate) struct Disk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    entries: BTreeMap<String, Link>,
    /// What each name has meant before, back to the last sync of the directory.
    unsynced: BTreeMap<String, Vec<Option<Link>>>,
    /// A fault, and how many of the calls that it could strike come before it.
    armed: Option<(Fault, usize)>,
    /// Until the next boot, every call fails and nothing reaches the files.
    crash: Option<Fault>,
    capacity: Option<usize>,
    refusals: u64,
    rng: Rng,
    coverage: Coverage,
}

impl Disk {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State { rng: Rng::with_seed(seed), ..State::default() })))
    }

    pub(crate) fn arm(&self, fault: Fault, after_calls: usize) {
        self.0.lock().armed = Some((fault, after_calls));
    }

    /// Takes back a fault that has not come yet.
    pub(super) fn disarm(&self) {
        self.0.lock().armed = None;
    }

    pub(crate) fn crash(&self, fault: Fault) {
        self.0.lock().crash(fault);
    }

    pub(crate) fn crashed(&self) -> Option<Fault> {
        self.0.lock().crash
    }

    /// Ends a crash and all faults. The engine that was running must have been dropped.
    pub(crate) fn boot(&self) {
        let mut state = self.0.lock();
        state.entries.values().for_each(|inode| inode.lock().unmap());
        (state.crash, state.armed, state.capacity) = (None, None, None);
    }

    pub(crate) fn write_back(&self) {
        let State { entries, rng, .. } = &mut *self.0.lock();
        entries.values().for_each(|inode| inode.lock().write_back(rng));
    }

    /// How many calls have failed.
    pub(super) fn refusals(&self) -> u64 {
        self.0.lock().refusals
    }

    pub(super) fn count<T>(&self, count: impl FnOnce(&mut Coverage) -> T) -> T {
        count(&mut self.0.lock().coverage)
    }

    /// Another disk with the same files, all of them synced.
    #[cfg(feature = "testing")]
    pub(crate) fn copy(&self) -> Self {
        let (copy, link) = (Self::new(1), |bytes| Arc::new(Mutex::new(Inode::holding(bytes))));
        copy.0
            .lock()
            .entries
            .extend(self.files().into_iter().map(|(name, bytes)| (name, link(bytes))));
        copy
    }

    pub(crate) fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let file =
            |(name, inode): (&String, &Link)| (name.clone(), inode.lock().read(WHOLE).into());
        self.0.lock().entries.iter().map(file).collect()
    }

    /// Starts a call that changes something. It fails if `fault` or a crash is due.
    fn call(&self, fault: Fault) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.strike(fault).map(|()| state)
    }

    fn sync(&self, inode: &Link, range: Range<usize>) -> io::Result<()> {
        let mut state = self.0.lock();
        let outcome = state.strike(Fault::Sync);
        match outcome {
            Ok(()) => inode.lock().sync(range),
            Err(_) if state.crash.is_some() => {}
            Err(_) => inode.lock().fail_sync(range, &mut state.rng),
        }
        outcome
    }

    fn handle(&self, inode: Link) -> Box<dyn File> {
        Box::new(Handle { disk: self.clone(), inode })
    }
}

impl State {
    fn strike(&mut self, call: Fault) -> io::Result<()> {
        let may_strike = |fault| fault == call || Fault::CRASHES.contains(&fault);
        match &mut self.armed {
            _ if self.crash.is_some() => {}
            Some((fault, calls)) if may_strike(*fault) && *calls > 0 => {
                *calls -= 1;
                return Ok(());
            }
            &mut Some((fault, _)) if fault == call => {
                self.armed = None;
                self.coverage.count(Kind::Failure(fault));
            }
            &mut Some((fault, _)) if may_strike(fault) => self.crash(fault),
            _ => return Ok(()),
        }
        self.refusals += 1;
        Err(io::Error::other("a simulated fault"))
    }

    fn allocate(&mut self, more_bytes: usize) -> io::Result<()> {
        let used_bytes: usize = self.entries.values().map(|inode| inode.lock().size()).sum();
        if matches!(self.armed, Some((Fault::Full, _))) && self.strike(Fault::Full).is_err() {
            self.capacity = Some(used_bytes);
        }
        if self.capacity.is_some_and(|capacity| used_bytes + more_bytes > capacity) {
            self.refusals += 1;
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    fn crash(&mut self, fault: Fault) {
        self.crash = Some(fault);
        self.entries.values().for_each(|inode| inode.lock().unmap());
        if fault == Fault::PowerCut {
            self.wreck();
        }
    }

    /// Each unsynced name, size and sector is kept or lost on its own.
    fn wreck(&mut self) {
        let Self { entries, unsynced, rng, coverage, .. } = self;
        let chance = [0.0, 0.5, 0.8, 0.9, 0.97, 1.0][rng.usize(..6)];
        for (name, mut earlier) in std::mem::take(unsynced) {
            if rng.f64() >= chance {
                coverage.count(Kind::LostDirectoryChange);
                match earlier.swap_remove(rng.usize(..earlier.len())) {
                    Some(inode) => entries.insert(name, inode),
                    None => entries.remove(&name),
                };
            }
        }
        for inode in entries.values_mut() {
            let left = inode.lock().wreck(chance, rng, coverage);
            *inode = Arc::new(Mutex::new(left));
        }
    }

    fn find(&self, name: &str) -> io::Result<Link> {
        self.entries.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn link(&mut self, name: &str, inode: Option<Link>) {
        let old = match inode {
            Some(inode) => self.entries.insert(name.into(), inode),
            None => self.entries.remove(name),
        };
        self.unsynced.entry(name.into()).or_default().push(old);
    }
}

impl Storage for Disk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().entries.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(self.handle(self.0.lock().find(name)?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let (mut state, inode) = (self.call(Fault::Naming)?, Link::default());
        if state.entries.contains_key(name) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        state.link(name, Some(inode.clone()));
        Ok(self.handle(inode))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.call(Fault::Naming)?;
        let inode = state.find(from)?;
        if std::mem::replace(&mut inode.lock().is_pooled, to.ends_with(".free")) {
            state.coverage.count(Kind::ReusedSegment);
        }
        state.link(from, None);
        state.link(to, Some(inode));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.call(Fault::Naming)?;
        state.find(name)?.lock().unmap();
        state.link(name, None);
        Ok(())
    }

    fn sync_directory(&self) -> io::Result<()> {
        self.call(Fault::Sync).map(|mut state| state.unsynced.clear())
    }

    fn sync_range(&self, name: &str, _mapping: &Mapping, range: Range<usize>) -> io::Result<()> {
        let inode = self.0.lock().find(name)?;
        self.sync(&inode, range)
    }

    fn unlock(&self) {}

    fn random(&self) -> io::Result<u64> {
        Ok(self.0.lock().rng.u64(..))
    }
}

struct Handle {
    disk: Disk,
    inode: Link,
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.inode.lock().size() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let range = offset as usize..offset as usize + buffer.len();
        io::Read::read_exact(&mut self.inode.lock().read(range), buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        let outcome = state.strike(Fault::Write);
        let count = match outcome {
            Ok(()) => bytes.len(),
            Err(_) if state.crash.is_some() => return outcome,
            Err(_) => state.rng.usize(..=bytes.len()),
        };
        self.inode.lock().write(offset as usize, &bytes[..count]);
        outcome
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.call(Fault::Allocation)?;
        if let Some(more_bytes @ 1..) = size.checked_sub(self.size()?) {
            state.allocate(more_bytes as usize)?;
        }
        self.inode.lock().resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.sync(&self.inode, WHOLE)
    }

    fn map(&self, purpose: Purpose) -> io::Result<Arc<Mapping>> {
        self.disk.call(Fault::Allocation).and_then(|_| self.inode.lock().map(purpose))
    }
}
