//! How an engine is opened.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::engine::Engine;
use crate::api::{Durability, Upkeep};
use crate::clock::ManualClock;
use crate::engine::upkeep::ThreadHook;
use crate::engine::{Settings, Shared};
use crate::error::{Error, Result};
use crate::limits;
use crate::log::{Config, Skipped};
use crate::storage::{Directory, Memory, Storage};
use crate::sync::contain::contain;
use crate::sync::pool;

const SEGMENT_BYTES: std::ops::RangeInclusive<u64> = 4 << 10..=1 << 30;
const LEAST_DISK_BYTES: u64 = 256 << 10;
/// A size limit is at least this many segments, so that the reserve stays a small part of it.
const SEGMENTS_IN_LIMIT: u64 = 128;

/// The settings of an engine, from [`Engine::options`]. None is stored, so each run may differ.
///
/// ```
/// use leaseq::{Durability, Engine};
///
/// # let dir = tempfile::tempdir()?;
/// let engine = Engine::options()
///     .durability(Durability::Process)
///     .max_disk_bytes(1 << 30)
///     .open(dir.path())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct EngineOptions {
    durability: Durability,
    clock: Option<ManualClock>,
    segment_bytes: u64,
    max_disk_bytes: Option<u64>,
    max_payload_bytes: usize,
    flush_interval: Duration,
    release_leases: bool,
    skip_damage: bool,
    preallocated_bytes: u64,
    upkeep: Upkeep,
    on_thread_start: Option<ThreadHook>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            durability: Durability::Disk,
            clock: None,
            segment_bytes: 32 << 20,
            max_disk_bytes: None,
            max_payload_bytes: limits::DEFAULT_PAYLOAD_BYTES,
            flush_interval: Duration::from_secs(1),
            release_leases: false,
            skip_damage: false,
            preallocated_bytes: 0,
            upkeep: Upkeep::Threads,
            on_thread_start: None,
        }
    }
}

impl EngineOptions {
    /// Sets what a call that has returned survives. The default is [`Durability::Disk`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Takes the time from a manual clock, for tests.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Sets the size that the log's files grow to, from 4 KiB to 1 GiB. The default is 32 MiB. Past 2 MiB
    /// they grow only with the log.
    /// Under a size limit it is at most 1/128 of that, and a log of more than 512 such files makes
    /// larger ones.
    pub fn segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    /// Limits the directory's size, to 256 KiB or more. At the limit enqueues fail as
    /// [`Full`](crate::ErrorKind::Full), and everything that drains still works.
    pub fn max_disk_bytes(self, bytes: u64) -> Self {
        Self { max_disk_bytes: Some(bytes), ..self }
    }

    /// Sets the largest payload that may be enqueued, up to 64 MiB. The default is 16 MiB.
    pub fn max_payload_bytes(self, max_payload_bytes: usize) -> Self {
        Self { max_payload_bytes, ..self }
    }

    /// Sets how often changes that did not wait for the disk are synced. The default is a second.
    pub fn flush_interval(self, flush_interval: Duration) -> Self {
        Self { flush_interval, ..self }
    }

    /// Ends all leases at open, for a program whose consumers died with it. Their attempts stay spent,
    /// so a message that crashes the program ends as a dead letter.
    pub fn release_leases(self, release_leases: bool) -> Self {
        Self { release_leases, ..self }
    }

    /// Opens even if synced data is damaged, and gives that data up for good.
    /// [`Engine::open_report`] lists what was skipped.
    pub fn skip_damage(self, skip_damage: bool) -> Self {
        Self { skip_damage, ..self }
    }

    /// Has the open make this many bytes of segments, with their pages in memory, and keeps them for reuse. A few
    /// seconds of traffic is a good size, and half of [`max_disk_bytes`](Self::max_disk_bytes) the most. They are
    /// given up first if the disk fills.
    ///
    /// For each 4 MiB, one queue also gets room in memory for 16,384 messages, which takes 360 KiB: first the queues
    /// that are there at the open, and then those that are declared.
    pub fn preallocate(self, bytes: u64) -> Self {
        Self { preallocated_bytes: bytes, ..self }
    }

    /// Sets who does the work that no caller waits for. The default is [`Upkeep::Threads`].
    pub fn upkeep(self, upkeep: Upkeep) -> Self {
        Self { upkeep, ..self }
    }

    /// Runs `hook` first on each of the five background threads, to set its affinity or its priority. The open
    /// waits for that, and fails if it panics. The threads' names begin with `leaseq-`.
    pub fn on_thread_start(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_thread_start: Some(ThreadHook(Arc::new(hook))), ..self }
    }

    /// Opens the engine in `directory`, which is created if need be. Blocks while it reads the log.
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked), [`Damaged`](crate::ErrorKind::Damaged) and
    /// [`NewerFormat`](crate::ErrorKind::NewerFormat) leave the directory as it was.
    pub fn open(&self, directory: impl AsRef<Path>) -> Result<Engine> {
        self.settings()?;
        self.open_locked(Directory::lock(directory.as_ref())?)
    }

    pub(crate) fn open_locked(&self, directory: Directory) -> Result<Engine> {
        let shared = Shared::open(Box::new(directory), self.settings()?)?;
        for Skipped { file, offset, cause, .. } in &shared.report.skipped {
            contain(|| tracing::warn!(file = %file.display(), offset, cause, "damage was skipped"));
        }
        Engine::start(shared, self.on_thread_start.as_ref())
    }

    /// The async twin of [`open`](Self::open).
    pub async fn open_async(&self, directory: impl AsRef<Path>) -> Result<Engine> {
        let (options, directory) = (self.clone(), directory.as_ref().to_owned());
        pool::unblock(move || options.open(directory)).await
    }

    /// Opens an empty engine that has no files and no threads, and keeps nothing once it is closed. It is for tests.
    ///
    /// Each call first does the upkeep that is due. So after [`ManualClock::advance`], the next call on any queue
    /// finds that schedules have ticked and dead letters have moved. The durability and the upkeep that these options
    /// name are ignored.
    pub fn open_in_memory(&self) -> Result<Engine> {
        let options = self.clone().durability(Durability::Process).upkeep(Upkeep::Manual);
        let settings = Settings { is_in_memory: true, ..options.settings()? };
        Engine::start(Shared::open(Box::<Memory>::default(), settings)?, None)
    }

    /// An engine on `storage` that has no background threads. Unless the options say that the program runs
    /// upkeep, nobody does.
    pub(crate) fn open_manual(&self, storage: Box<dyn Storage>) -> Result<Engine> {
        let shared = Shared::open(storage, self.clone().upkeep(Upkeep::Manual).settings()?)?;
        match self.upkeep {
            Upkeep::Threads => Ok(Engine::without_threads(shared)),
            Upkeep::Manual => Engine::start(shared, None),
        }
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let Self { durability, segment_bytes, max_disk_bytes, preallocated_bytes, upkeep, .. } =
            *self;
        if !SEGMENT_BYTES.contains(&segment_bytes) {
            let text =
                format!("segment_bytes of {segment_bytes} is not allowed; use 4 KiB to 1 GiB");
            return Err(Error::invalid(text));
        }
        if let Some(bytes @ ..LEAST_DISK_BYTES) = max_disk_bytes {
            let text = format!("max_disk_bytes of {bytes} is too small; use at least 256 KiB");
            return Err(Error::invalid(text));
        }
        if let Some(limit) = max_disk_bytes.filter(|limit| preallocated_bytes > limit / 2) {
            return Err(Error::invalid(format!(
                "preallocating {preallocated_bytes} bytes is not allowed; use at most half of the \
                 max_disk_bytes of {limit}"
            )));
        }
        limits::at_most(
            "a max_payload_bytes",
            self.max_payload_bytes,
            limits::BATCH_BYTES,
            "bytes",
        )?;
        limits::positive_span("a flush_interval", self.flush_interval)?;
        let most_bytes = max_disk_bytes.map_or(u64::MAX, |bytes| bytes / SEGMENTS_IN_LIMIT);
        let segment_bytes = (segment_bytes.min(most_bytes) / 4096 * 4096).max(4096) as u32;
        let Self { max_payload_bytes, flush_interval, release_leases, skip_damage, .. } = *self;
        let (log, clock) = (
            Config { durability, segment_bytes, max_disk_bytes, preallocated_bytes, upkeep },
            self.clock.clone(),
        );
        Ok(Settings {
            log,
            clock,
            max_payload_bytes,
            flush_interval,
            release_leases,
            skip_damage,
            is_in_memory: false,
        })
    }
}
