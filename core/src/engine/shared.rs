//! What an engine's handles and its background threads share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::cancellations::Cancellations;
use super::catalog::Catalog;
use super::replay::{Replay, is_well_formed};
use super::upkeep::Manual;
use crate::api::{Page, QueueSpec, Upkeep};
use crate::call::driver::{self, Host, WaitLimit, answered};
use crate::call::{Done, FirstNow, Step};
use crate::claims::Claims;
use crate::clock::{ManualClock, Timeline};
use crate::error::{ErrorKind, Result};
use crate::log::{Config, Demand, Log, OpenReport, Recovery, unmap_closed};
use crate::queue::{Alarms, QueueState, calls};
use crate::reclaim::Reclaimer;
use crate::schedule::Schedules;
use crate::storage::Storage;
use crate::stream::StreamSpec;
use crate::sync::pool;

/// About what the small messages of a ring's block take in the log.
const LOG_BYTES_IN_BLOCK: u64 = 1 << 20;
/// Enough for producers and consumers to be in different ones, while two more wait for old readers.
const BLOCKS_IN_RING: u64 = 4;

/// The options of one run, after they have been checked.
pub(crate) struct Settings {
    pub(crate) log: Config,
    pub(crate) clock: Option<ManualClock>,
    pub(crate) max_payload_bytes: usize,
    pub(crate) flush_interval: Duration,
    pub(crate) release_leases: bool,
    pub(crate) skip_damage: bool,
    /// Nothing can then wait for a disk, so calls do all upkeep that is due themselves.
    pub(crate) is_in_memory: bool,
}

pub(crate) struct Shared {
    pub(crate) log: Arc<Log>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) alarms: Arc<Alarms>,
    pub(crate) schedules: Schedules,
    pub(crate) cancellations: Cancellations,
    pub(crate) reclaimer: Reclaimer<Catalog>,
    pub(crate) settings: Settings,
    pub(crate) report: OpenReport,
    /// Set once an engine under [`Upkeep::Manual`] is open.
    pub(crate) manual: OnceLock<Manual>,
    /// How many more blocks the rings of queues may be given beforehand. Only a count.
    ring_blocks: AtomicU64,
}

impl Shared {
    pub(crate) fn open(storage: Box<dyn Storage>, settings: Settings) -> Result<Arc<Self>> {
        let mut recovery = Recovery::begin(storage, settings.skip_damage)?;
        let mut replay = Replay::default();
        let inventory = replay.kept(&mut recovery)?;
        recovery.replay(is_well_formed, |scan| replay.segment(scan))?;
        let reached = recovery.time().max(replay.time());
        let time = Timeline::resume(settings.clock.clone(), reached, recovery.calibration());
        let time = if settings.log.upkeep == Upkeep::Manual { time.timing_upkeep() } else { time };
        let (log, report) = Log::open(recovery, settings.log, time)?;
        let log = Arc::new(log);
        let claims = Claims::new(std::mem::take(&mut replay.claims), log.clone());
        let catalog = Arc::new(Catalog::new(replay.next_number(), claims));
        let (reclaimer, alarms) =
            (Reclaimer::new(log.clone(), catalog.clone(), inventory), Arc::new(Alarms::new()));
        let ring_blocks = settings.log.preallocated_bytes.div_ceil(LOG_BYTES_IN_BLOCK).into();
        let manual = OnceLock::new();
        let this = Arc::new(Self {
            schedules: Schedules::new(log.time.wall_now(), alarms.outbound.changed.clone()),
            cancellations: Cancellations::default(),
            log,
            catalog,
            alarms,
            reclaimer,
            settings,
            report,
            manual,
            ring_blocks,
        });
        this.restore(replay).map(|()| this)
    }

    fn restore(self: &Arc<Self>, replay: Replay) -> Result<()> {
        let (mut renamed, mut replaced) = (Vec::new(), Vec::new());
        for (number, mut rebuild) in replay.queues {
            let is_lost = !self.report.skipped.is_empty()
                && rebuild.declare_lost(QueueSpec::new(format!("recovered-{number}")));
            if let Some(queue) = rebuild.finish(number, &self.log, &self.alarms)? {
                renamed.extend(is_lost.then(|| queue.clone()));
                replaced.extend(self.catalog.restore(queue));
            }
        }
        let (mut renamed_streams, mut replaced_streams) = (Vec::new(), Vec::new());
        for (number, mut rebuild) in replay.streams {
            let is_lost = !self.report.skipped.is_empty()
                && rebuild.declare_lost(StreamSpec::new(format!("recovered-{number}")));
            if let Some(stream) = rebuild.finish(number, &self.log) {
                renamed_streams.extend(is_lost.then(|| stream.clone()));
                replaced_streams.extend(self.catalog.restore_stream(stream));
            }
        }
        let queues = self
            .catalog
            .queues()
            .into_iter()
            .chain(self.catalog.schedules_queue())
            .map(|queue| queue.number);
        self.reclaimer.count(queues.chain(self.catalog.streams().iter().map(|it| it.number)));
        // Only now may anything be written: making room deletes what the catalog does not need.
        for queue in renamed {
            self.run(|| calls::store(&queue).map(Done::from))?;
        }
        for queue in replaced {
            let first_now = FirstNow::default();
            self.run(|| calls::destroy(&queue, &first_now))?;
        }
        for stream in renamed_streams {
            self.run(|| stream.store().map(Done::from))?;
        }
        for stream in replaced_streams {
            self.run(|| stream.destroy())?;
        }
        for queue in self.catalog.queues().iter().filter(|_| self.settings.release_leases) {
            self.run(|| calls::end_leases(queue).map(Done::now))?;
        }
        self.load_schedules()?;
        self.route_all()?;
        self.catalog.queues().iter().for_each(|queue| self.preallocate_ring(queue));
        let mut allocator = self.log.allocator();
        // A full directory has to open, so that it can drain.
        match allocator.prepare().and_then(|()| allocator.preallocate()) {
            Err(error) if error.kind() != ErrorKind::Full => Err(error),
            _ => Ok(()),
        }
    }

    fn load_schedules(self: &Arc<Self>) -> Result<()> {
        let Some(queue) = self.catalog.schedules_queue() else { return Ok(()) };
        let mut listing = calls::Listing::new(Page::first(usize::MAX));
        let stored = self.run(|| calls::peek(&queue, &mut listing).map(Done::now))?;
        let outdated = self.schedules.load(&stored)?;
        outdated.into_iter().try_for_each(|id| self.run(|| calls::cancel(&queue, id)).map(drop))
    }

    /// Follows the drop of a queue.
    pub(crate) fn take_back_ring(&self, queue: &QueueState) {
        self.ring_blocks.fetch_add(u64::from(queue.is_preallocated()) * BLOCKS_IN_RING, Relaxed);
    }

    /// Gives a queue its share of the preallocated blocks, while they last.
    pub(crate) fn preallocate_ring(&self, queue: &QueueState) {
        let take = |left: u64| (left > 0).then(|| left.saturating_sub(BLOCKS_IN_RING));
        if !queue.is_preallocated() && self.ring_blocks.fetch_update(Relaxed, Relaxed, take).is_ok()
        {
            queue.preallocate(BLOCKS_IN_RING as usize);
        }
    }

    /// Runs a call that never waits for a message or a cap.
    #[inline]
    pub(crate) fn run<T>(self: &Arc<Self>, step: impl FnMut() -> Step<Done<T>>) -> Result<T> {
        answered(driver::run(self, WaitLimit::none(), step))
    }

    pub(crate) async fn run_async<T>(
        self: &Arc<Self>,
        step: impl FnMut() -> Step<Done<T>>,
    ) -> Result<T> {
        answered(driver::run_async(self, WaitLimit::none(), step).await)
    }

    /// Runs work that may wait for the disk on a thread of the pool. An engine in memory does it at once: an executor
    /// with a paused clock takes a wait for another thread as a reason to jump ahead.
    pub(crate) fn off_executor<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = T> + Send + use<T, W> {
        let is_in_memory = self.settings.is_in_memory;
        async move { if is_in_memory { work() } else { pool::unblock(work).await } }
    }

    /// The same for work that nobody awaits.
    fn detach(&self, work: impl FnOnce() + Send + 'static) {
        if self.settings.is_in_memory { work() } else { pool::detach(work) }
    }

    #[inline]
    pub(crate) fn max_payload_bytes(&self) -> usize {
        self.settings.max_payload_bytes
    }

    /// Syncs and unlocks the directory, once the log refuses calls and the threads have ended.
    pub(crate) fn close(&self) -> Result<()> {
        self.manual.get().inspect(|manual| manual.await_steps());
        // A caller who was refused space may still be reclaiming.
        let closed = self.reclaimer.exclusively(Log::close);
        unmap_closed(&self.log);
        closed
    }

    /// Wakes everyone who waits, once the log has stopped.
    pub(crate) fn wake_all(&self) {
        self.catalog.queues().iter().for_each(|queue| queue.wake_all());
        self.catalog.streams().iter().for_each(|stream| stream.dismiss_followers());
        self.alarms.changed.notify();
        self.schedules.changed.notify();
        self.reclaimer.wanted.notify();
    }
}

impl Host for Arc<Shared> {
    #[inline]
    fn log(&self) -> &Log {
        &self.log
    }

    fn make_room(&self, demand: Demand) -> Result<()> {
        self.reclaimer.make_room(demand)
    }

    fn make_room_async(&self, demand: Demand) -> impl Future<Output = Result<()>> + Send {
        let this = self.clone();
        self.off_executor(move || this.make_room(demand))
    }

    #[inline]
    fn has_no_threads(&self) -> bool {
        self.manual.get().is_some()
    }

    #[inline(always)]
    fn keep_up(&self) {
        if let Some(manual) = self.manual.get() {
            manual.catch_up(self);
        }
    }

    #[inline]
    fn keep_up_elsewhere(&self) {
        if self.manual.get().is_some_and(|manual| manual.claim_if_overdue(self)) {
            let this = self.clone();
            self.detach(move || _ = this.manual.get().inspect(|it| it.run_overdue(&this)));
        }
    }

    fn sync_elsewhere(&self) {
        if self.has_no_threads() && self.log.status().check_process().is_ok() {
            let log = self.log.clone();
            // Those who hold a ticket hear of a failure.
            self.detach(move || _ = log.serve_tickets());
        } else {
            self.log.status().sync_wanted.notify();
        }
    }
}
