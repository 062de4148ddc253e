//! A log on anonymous memory, which notes its syncs.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use memmap2::MmapMut;

use crate::api::Durability;
use crate::clock::{ManualClock, Millis, Timeline};
use crate::log::{Config, Log, Position, Recovery};
use crate::storage::{File, Mapping, Purpose, Storage};

/// What the disk knows. Loom runs one thread at a time, so these plain locks only keep the books: they
/// order nothing in the model.
#[derive(Default)]
pub(crate) struct Books {
    /// Records that have been written, and whether a sync has covered them since.
    pub(crate) records: Vec<(Position, bool)>,
    pub(crate) syncs: usize,
    pub(crate) is_failing: bool,
    pub(crate) removed: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Memory {
    books: Arc<Mutex<Books>>,
    /// Loom tries both orders of two calls only if they touch something that it knows.
    calls: Arc<loom::sync::atomic::AtomicU64>,
}

impl Memory {
    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// A new log with one segment active and the next one ready.
    pub(crate) fn open(
        &self,
        durability: Durability,
        segment_bytes: u32,
    ) -> (Arc<Log>, ManualClock) {
        let config = Config {
            durability,
            segment_bytes,
            max_disk_bytes: None,
            preallocated_bytes: 0,
            upkeep: Default::default(),
        };
        let clock = ManualClock::new();
        let mut recovery = Recovery::begin(Box::new(self.clone()), false).unwrap();
        recovery.replay(|_| true, |_| {}).unwrap();
        let (log, _) =
            Log::open(recovery, config, Timeline::start(Some(clock.clone()), Millis(0))).unwrap();
        log.allocator().prepare().unwrap();
        drop(log.allocate(crate::log::SpaceClass::Grow, 16, &crate::shim::pin()).unwrap());
        log.allocator().prepare().unwrap();
        (Arc::new(log), clock)
    }

    pub(crate) fn note_written(&self, position: Position) {
        self.books().records.push((position, false));
    }

    pub(crate) fn is_synced(&self, position: Position) -> bool {
        self.books().records.contains(&(position, true))
    }
}

impl Storage for Memory {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.create(name)
    }

    fn create(&self, _name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(Contents::default()))
    }

    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.calls.fetch_add(1, Relaxed);
        self.books().removed.push(name.into());
        Ok(())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn sync_range(&self, name: &str, _mapping: &Mapping, range: Range<usize>) -> io::Result<()> {
        self.calls.fetch_add(1, Relaxed);
        let mut books = self.books();
        books.syncs += 1;
        if std::mem::take(&mut books.is_failing) {
            return Err(io::Error::other("the disk failed"));
        }
        if books.removed.iter().any(|removed| removed == name) {
            return Err(io::ErrorKind::NotFound.into());
        }
        for (position, is_synced) in &mut books.records {
            let is_in_file = name.ends_with(&format!("0{}.log", position.segment()));
            *is_synced |= is_in_file && range.contains(&(position.offset() as usize));
        }
        Ok(())
    }

    fn unlock(&self) {}
}

/// A file whose mapping starts as a copy of it.
#[derive(Default)]
struct Contents(Mutex<Vec<u8>>);

impl File for Contents {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.lock().unwrap().len() as u64)
    }

    fn read_at(&self, _offset: u64, _buffer: &mut [u8]) -> io::Result<()> {
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let range = offset as usize..offset as usize + bytes.len();
        self.resize(self.size()?.max(range.end as u64))?;
        self.0.lock().unwrap()[range].copy_from_slice(bytes);
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.0.lock().unwrap().resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self, _purpose: Purpose) -> io::Result<Arc<Mapping>> {
        let bytes = self.0.lock().unwrap();
        let mut memory = MmapMut::map_anon(bytes.len())?;
        memory.copy_from_slice(&bytes);
        let mapping = Mapping::new(memory.into());
        // The shim keeps headers apart from the memory.
        for (offset, words) in (0..).step_by(16).zip(bytes.as_chunks::<16>().0) {
            let words = mapping.frame(offset).header.into_iter().zip(words.as_chunks().0);
            for (word, bytes) in words.filter(|it| *it.1 != [0; 8]) {
                word.store(u64::from_ne_bytes(*bytes), Relaxed);
            }
        }
        Ok(Arc::new(mapping))
    }
}
