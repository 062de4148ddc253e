//! The engine as users hold it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use super::options::EngineOptions;
use super::queue::Queue;
use super::transaction::Transaction;
use crate::api::{Durability, QueueSpec, Upkeep, UpkeepBudget, UpkeepLeft};
use crate::call::{Done, FirstNow, Step};
use crate::engine::Shared;
use crate::engine::upkeep::{self, Manual, ThreadHook};
use crate::error::{Error, Result};
use crate::log::{LogStats, OpenReport};
use crate::queue::QueueState;
use crate::queue::calls::Redeclaring;
use crate::sync::contain::contain;
use crate::sync::locks::Mutex;

/// One directory of durable queues and streams.
///
/// Clones share the engine, and so does every [`Queue`] and [`Stream`](crate::Stream). Dropping the
/// last of them closes it.
///
/// Calls fail as [`Closed`](crate::ErrorKind::Closed) once it is closed, and in a child that `fork` has
/// made since the open. After a failed write they fail as
/// [`Io`](crate::ErrorKind::Io), or [`Damaged`](crate::ErrorKind::Damaged), until it is opened again.
/// A name or a setting that is not allowed is [`Invalid`](crate::ErrorKind::Invalid) or
/// [`TooLarge`](crate::ErrorKind::TooLarge), and a full disk is [`Full`](crate::ErrorKind::Full).
///
/// ```
/// use leaseq::{Engine, QueueSpec};
///
/// # let dir = tempfile::tempdir()?;
/// let engine = Engine::open(dir.path())?;
/// engine.declare(QueueSpec::new("jobs"))?.enqueue("resize 42")?;
/// engine.close()?;
///
/// let jobs = Engine::open(dir.path())?.queue("jobs")?;
/// assert_eq!(jobs.receive()?.payload(), "resize 42");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Engine(Arc<Owner>);

/// Closes the engine when the last handle goes. Background threads hold only the `Shared`.
struct Owner {
    shared: Arc<Shared>,
    running: Mutex<Running>,
}

#[derive(Default)]
struct Running {
    threads: Vec<JoinHandle<()>>,
    closed: Option<Result<()>>,
}

impl Engine {
    /// Opens the engine in `directory` with the default options, which include [`Durability::Disk`].
    /// See [`EngineOptions::open`].
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(directory)
    }

    /// An empty engine with no files and no threads, for tests. See [`EngineOptions::open_in_memory`].
    pub fn in_memory() -> Result<Self> {
        Self::options().open_in_memory()
    }

    /// The default options, to change and then [`open`](EngineOptions::open).
    pub fn options() -> EngineOptions {
        EngineOptions::default()
    }

    /// Creates a queue, or replaces the settings of one that exists and keeps its messages.
    /// Waits for the disk in `Disk` mode.
    pub fn declare(&self, spec: QueueSpec) -> Result<Queue> {
        self.shared().run(self.declare_step(&spec)).map(|state| self.declared(state))
    }

    /// The async twin of [`declare`](Self::declare).
    pub async fn declare_async(&self, spec: QueueSpec) -> Result<Queue> {
        self.shared().run_async(self.declare_step(&spec)).await.map(|state| self.declared(state))
    }

    /// A queue that has been declared, in this run or an earlier one.
    /// Fails as [`NoQueue`](crate::ErrorKind::NoQueue) otherwise.
    pub fn queue(&self, name: &str) -> Result<Queue> {
        self.shared().log.check()?;
        self.shared().catalog.named(name).map(|state| self.handle(state))
    }

    /// Every queue, in the order of their names.
    pub fn queues(&self) -> Result<Vec<Queue>> {
        self.shared().log.check()?;
        Ok(self.shared().catalog.queues().into_iter().map(|state| self.handle(state)).collect())
    }

    /// Removes a queue with all that it holds, and returns how many messages that was. Its handles
    /// then fail as [`NoQueue`](crate::ErrorKind::NoQueue), even if the name is declared again.
    /// Waits for the disk in `Disk` mode.
    pub fn drop_queue(&self, name: &str) -> Result<u64> {
        self.shared().run(self.drop_step(name))
    }

    /// The async twin of [`drop_queue`](Self::drop_queue).
    pub async fn drop_queue_async(&self, name: &str) -> Result<u64> {
        self.shared().run_async(self.drop_step(name)).await
    }

    /// Starts a set of changes to queues and streams that commit together or not at all.
    pub fn transaction<'a>(&self) -> Transaction<'a> {
        Transaction::new(self.clone())
    }

    /// Blocks until every call that has returned would survive power loss.
    pub fn sync(&self) -> Result<()> {
        self.shared().run(|| self.sync_step())
    }

    /// The async twin of [`sync`](Self::sync).
    pub async fn sync_async(&self) -> Result<()> {
        self.shared().run_async(|| self.sync_step()).await
    }

    /// Syncs, stops the background threads and unlocks the directory. Blocks.
    ///
    /// Calls on any handle, waiting ones too, then fail as [`Closed`](crate::ErrorKind::Closed).
    /// Payloads stay valid. Closing again gives the same answer.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    /// The async twin of [`close`](Self::close). An async program calls it rather than let the last
    /// handle drop, which blocks.
    pub async fn close_async(&self) -> Result<()> {
        self.shared().log.status().check_process()?;
        let this = self.clone();
        self.shared().off_executor(move || this.close()).await
    }

    /// The mode that the engine was opened in.
    pub fn durability(&self) -> Durability {
        self.shared().log.config.durability
    }

    /// What the open had to leave out: a torn tail, or skipped damage.
    pub fn open_report(&self) -> &OpenReport {
        &self.shared().report
    }

    /// Disk use and sync times. Never waits for the disk.
    pub fn log_stats(&self) -> LogStats {
        self.shared().log.stats()
    }

    /// Runs the upkeep that is due, for an engine that was opened with [`Upkeep::Manual`]. With nothing due it
    /// makes no system call. Several threads may call it at once, and none waits for another's step.
    ///
    /// Call it every few milliseconds at least, and as often with a budget that
    /// [may wait for the disk](UpkeepBudget::may_wait_for_disk), on a thread that can afford to.
    ///
    /// ```
    /// use std::time::Duration;
    /// use leaseq::{Engine, Upkeep, UpkeepBudget, UpkeepLeft};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let engine = Engine::options().upkeep(Upkeep::Manual).open(dir.path())?;
    /// if engine.run_upkeep(Duration::from_micros(20))? == UpkeepLeft::DiskSteps {
    ///     engine.run_upkeep(UpkeepBudget::new(Duration::from_millis(1)).may_wait_for_disk(true))?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if the engine has its own threads. A step that finds the disk full
    /// is only logged: the call that needs the room gets the error.
    pub fn run_upkeep(&self, budget: impl Into<UpkeepBudget>) -> Result<UpkeepLeft> {
        let shared = self.shared();
        shared.log.check()?;
        let Some(manual) = shared.manual.get() else {
            return Err(Error::invalid(
                "this engine runs its own upkeep; open it with Upkeep::Manual",
            ));
        };
        let left = manual.run(shared, budget.into());
        shared.log.check().map(|()| left)
    }

    pub(crate) fn start(shared: Arc<Shared>, hook: Option<&ThreadHook>) -> Result<Self> {
        let engine = Self::without_threads(shared);
        let shared = engine.shared();
        match shared.settings.log.upkeep {
            Upkeep::Threads => upkeep::start(shared, hook, &mut engine.0.running.lock().threads)?,
            Upkeep::Manual => _ = shared.manual.set(Manual::new(shared)),
        }
        Ok(engine)
    }

    pub(crate) fn without_threads(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Owner { shared, running: Mutex::default() }))
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    pub(crate) fn handle(&self, state: Arc<QueueState>) -> Queue {
        Queue::new(self.clone(), state)
    }

    fn declared(&self, state: Arc<QueueState>) -> Queue {
        self.shared().preallocate_ring(&state);
        self.handle(state)
    }

    fn declare_step(&self, spec: &QueueSpec) -> impl FnMut() -> Step<Done<Arc<QueueState>>> {
        let (Shared { catalog, log, alarms, .. }, mut redeclaring) =
            (&**self.shared(), Redeclaring::default());
        move || {
            spec.check()?;
            catalog.declare(spec, log, alarms, &mut redeclaring)
        }
    }

    fn drop_step(&self, name: &str) -> impl FnMut() -> Step<Done<u64>> {
        let first_now = FirstNow::default();
        move || {
            let (queue, done) = self.shared().catalog.remove(name, &first_now)?;
            self.shared().take_back_ring(&queue);
            Ok(done)
        }
    }

    fn sync_step(&self) -> Step<Done<()>> {
        let log = &self.shared().log;
        log.check().and_then(|()| log.segments.check_present())?;
        Ok(Some(log.ticket(None)).into())
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("durability", &self.durability()).finish_non_exhaustive()
    }
}

impl Owner {
    fn close(&self) -> Result<()> {
        self.shared.log.status().check_process()?;
        let Running { threads, closed } = &mut *self.running.lock();
        let close = || {
            self.shared.log.refuse_calls();
            self.shared.wake_all();
            // A thread that panicked has said so, and the log is closed all the same.
            threads.drain(..).for_each(|thread| drop(thread.join()));
            self.shared.close()
        };
        closed.get_or_insert_with(close).clone()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.shared.log.status().check_process().is_err() {
            // The files and the threads are the parent's, and its threads may have left the rest half changed.
            std::mem::forget((self.shared.clone(), std::mem::take(self.running.get_mut())));
        } else if self.running.get_mut().closed.is_none()
            && let Err(error) = self.close()
        {
            contain(|| tracing::error!(%error, "closing the engine failed"));
        }
    }
}
