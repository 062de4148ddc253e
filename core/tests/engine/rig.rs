//! A directory, a clock and options, from which a test opens engines.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use leaseq::{Durability, Engine, EngineOptions, ManualClock, Queue, QueueSpec, Receive};
use tempfile::TempDir;

pub(crate) const MODES: [Durability; 2] = [Durability::Process, Durability::Disk];
/// Only a test that fails waits this long.
pub(crate) const PATIENCE: Duration = secs(30);

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) struct Rig {
    pub(crate) dir: TempDir,
    pub(crate) clock: ManualClock,
    pub(crate) options: EngineOptions,
}

impl Rig {
    /// In `Process` mode, with small segments.
    pub(crate) fn new() -> Self {
        Self::with(|options| options)
    }

    pub(crate) fn with(change: impl FnOnce(EngineOptions) -> EngineOptions) -> Self {
        let clock = ManualClock::new();
        let options = Engine::options().durability(Durability::Process).segment_bytes(64 << 10);
        let options = change(options.clock(clock.clone()));
        Self { dir: tempfile::tempdir().unwrap(), clock, options }
    }

    pub(crate) fn open(&self) -> Engine {
        self.options.open(&self.dir).unwrap()
    }

    /// An engine with the queue `jobs`.
    pub(crate) fn jobs(&self) -> (Engine, Queue) {
        self.jobs_with(|spec| spec)
    }

    pub(crate) fn jobs_with(&self, change: impl FnOnce(QueueSpec) -> QueueSpec) -> (Engine, Queue) {
        let engine = self.open();
        let jobs = engine.declare(change(QueueSpec::new("jobs"))).unwrap();
        (engine, jobs)
    }

    pub(crate) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        self.paths().filter_map(|path| Some((path.clone(), fs::read(path).ok()?))).collect()
    }

    /// Oldest first.
    pub(crate) fn segments(&self) -> Vec<PathBuf> {
        let is_segment = |path: &PathBuf| path.extension().is_some_and(|end| end == "log");
        let mut segments: Vec<_> = self.paths().filter(is_segment).collect();
        segments.sort();
        segments
    }

    /// A running engine renames files and trades room between them, so this reads until two listings agree.
    pub(crate) fn directory_bytes(&self) -> u64 {
        let size = |path: PathBuf| Some((path.metadata().ok()?.len(), path));
        let list = || self.paths().filter_map(size).collect::<Vec<_>>();
        loop {
            let files = list();
            if files == list() {
                return files.iter().map(|file| file.0).sum();
            }
        }
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.dir).unwrap().map(|file| file.unwrap().path())
    }
}

/// A payload that starts with its number, and whose other bytes follow from that.
pub(crate) fn numbered(number: u64, bytes: usize) -> Vec<u8> {
    number.to_le_bytes().into_iter().cycle().take(bytes).collect()
}

/// The number of a payload, which must be intact.
pub(crate) fn number_of(payload: &[u8]) -> u64 {
    let number = u64::from_le_bytes(*payload.first_chunk().unwrap());
    assert!(payload == numbered(number, payload.len()), "payload {number} has changed");
    number
}

/// Receives and acknowledges all that is deliverable, and returns the payloads' numbers.
pub(crate) fn drain(queue: &Queue) -> Vec<u64> {
    let mut numbers = Vec::new();
    loop {
        let leases = queue.receive_batch(Receive::up_to(64)).unwrap();
        if leases.is_empty() {
            return numbers;
        }
        numbers.extend(leases.iter().map(|lease| number_of(lease.payload())));
        let receipts = leases.iter().map(|lease| lease.receipt());
        assert_eq!(queue.ack_batch(receipts).unwrap(), leases.len());
    }
}

/// Waits for what another thread is to bring about.
#[track_caller]
pub(crate) fn eventually(mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !has_happened() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
