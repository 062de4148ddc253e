//! A message as a handler gets it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use crate::admission::limiter::Limiter;
use crate::api::Lease;
use crate::call::{Done, Step};
use crate::clock::{Millis, Timeline};
use crate::error::Result;
use crate::handles::{Committed, Transaction};
use crate::sync::signal::Signal;
use crate::sync::wait;

/// Why a handler should stop soon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interruption {
    /// The store has refused to extend the lease, so somebody else may have the message, or it has been
    /// cancelled. Or the store has not answered, and the lease is
    /// [about to lapse](Job::lease_left).
    LeaseLost,
    /// The handler has run for the worker's time limit. A plain one's lease is left to lapse. An async
    /// one is dropped, and its attempt has failed.
    TimeLimit,
    /// A shutdown's grace period has ended, and the message is about to be released.
    Shutdown,
}

/// What all the jobs of one of a worker's queues share.
pub(super) struct Origin {
    pub(super) queue: Arc<str>,
    /// The lower of the worker's limit and the queue's, as the store last told it. 0 for none.
    pub(super) max_attempts: AtomicU32,
    /// Whether the store has told it yet.
    pub(super) is_limit_known: AtomicBool,
    pub(super) timeline: Arc<Timeline>,
    /// Closed when the worker begins to stop.
    pub(super) limiter: Arc<Limiter>,
}

/// What a handler shares with the heartbeat about one lease.
pub(super) struct JobState {
    /// The first [`Interruption`] plus one, or 0.
    reason: AtomicU8,
    /// Likewise, the first that drops an async handler. Separate from `reason`, since a lost lease does
    /// not drop it, and the time limit that follows must.
    drop_reason: AtomicU8,
    signal: Signal,
    /// A [`Millis`] before which the store gives the message to nobody else.
    lapses_at: AtomicU64,
    is_refused: AtomicBool,
    is_excused: AtomicBool,
    is_acked: AtomicBool,
}

impl JobState {
    pub(super) fn new() -> Self {
        Self {
            reason: AtomicU8::new(0),
            drop_reason: AtomicU8::new(0),
            signal: Signal::new(),
            lapses_at: AtomicU64::new(0),
            is_refused: AtomicBool::new(false),
            is_excused: AtomicBool::new(false),
            is_acked: AtomicBool::new(false),
        }
    }

    pub(super) fn interrupt(&self, interruption: Interruption) {
        let set = |cell: &AtomicU8| {
            cell.compare_exchange(0, interruption as u8 + 1, SeqCst, SeqCst).is_ok()
        };
        let is_first = set(&self.reason);
        let is_first_to_drop = interruption != Interruption::LeaseLost && set(&self.drop_reason);
        if is_first || is_first_to_drop {
            self.signal.notify_all();
        }
    }

    pub(super) fn interruption(&self) -> Option<Interruption> {
        decode(&self.reason)
    }

    /// Ends when an async handler is to be dropped.
    pub(super) async fn overdue(&self) -> Option<Interruption> {
        wait::until_async(&self.signal, None, || decode(&self.drop_reason)).await
    }

    pub(super) fn lapses_at(&self) -> Millis {
        // Pairs with the store in `renew`.
        Millis(self.lapses_at.load(Acquire))
    }

    pub(super) fn renew(&self, lapses_at: Millis) {
        // Pairs with the load in `lapses_at`. A reader that sees the older time only stops earlier.
        self.lapses_at.store(lapses_at.0, Release);
    }

    /// Notes that no extension can succeed any more.
    pub(super) fn refuse(&self) {
        self.is_refused.store(true, SeqCst);
    }

    pub(super) fn is_refused(&self) -> bool {
        self.is_refused.load(SeqCst)
    }

    /// Whether the handler has acknowledged the message, so that the worker has nothing left to do for it.
    pub(super) fn is_acked(&self) -> bool {
        self.is_acked.load(SeqCst)
    }

    /// Whether a failure is the fault of the job's surroundings, and so spends no attempt.
    pub(super) fn is_excused(&self) -> bool {
        let is_cut_off = self.interruption().is_some()
            && decode(&self.drop_reason) != Some(Interruption::TimeLimit);
        is_cut_off || self.is_excused.load(SeqCst)
    }
}

fn decode(cell: &AtomicU8) -> Option<Interruption> {
    let code = cell.load(SeqCst);
    let all = [Interruption::LeaseLost, Interruption::TimeLimit, Interruption::Shutdown];
    all.into_iter().find(|&interruption| interruption as u8 + 1 == code)
}

/// One delivery to a handler. It derefs to the [`Lease`], for `payload()`, `attempt()` and the rest.
///
/// The worker settles it by what the handler returns, unless the handler [commits](Self::commit) it.
pub struct Job {
    pub(super) lease: Lease,
    pub(super) origin: Arc<Origin>,
    pub(super) state: Arc<JobState>,
}

impl Job {
    /// The name of its queue.
    pub fn queue(&self) -> &str {
        &self.origin.queue
    }

    /// Whether a failure now would make it a dead letter, by the limit of its queue or of the worker.
    pub fn is_last_attempt(&self) -> bool {
        (1..=self.attempt()).contains(&self.origin.max_attempts.load(SeqCst))
    }

    /// Adds the job's ack to `transaction`, and commits that. The job then counts as a success, whatever the handler
    /// returns. After an error nothing has changed, and the worker settles the job as usual.
    ///
    /// ```
    /// use leaseq::{Engine, QueueSpec, worker::Worker};
    ///
    /// let engine = Engine::in_memory()?;
    /// let invoices = engine.declare(QueueSpec::new("invoices"))?;
    /// engine.declare(QueueSpec::new("orders"))?.enqueue("order 7")?;
    /// let summary = Worker::new(engine.clone(), "orders").drain(|job| {
    ///     let mut step = engine.transaction();
    ///     step.enqueue(&invoices, "invoice 7");
    ///     job.commit(step)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!((summary.succeeded, invoices.stats()?.ready), (1, 1));
    /// # Ok::<(), leaseq::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Transaction::commit`], and [`Invalid`](crate::ErrorKind::Invalid) if the job is not from the
    /// transaction's engine.
    pub fn commit(&self, mut transaction: Transaction<'_>) -> Result<Committed> {
        transaction.ack_job(self.queue(), self.receipt())?;
        transaction.engine.shared().run(|| self.commit_step(&transaction))?
    }

    /// The async twin of [`commit`](Self::commit).
    pub async fn commit_async(&self, mut transaction: Transaction<'_>) -> Result<Committed> {
        transaction.ack_job(self.queue(), self.receipt())?;
        transaction.engine.shared().run_async(|| self.commit_step(&transaction)).await?
    }

    /// Says that the handler has acknowledged the job in another way, such as in an SQL transaction. It then counts as
    /// a success, as after [`commit`](Self::commit).
    pub fn mark_acked(&self) {
        self.state.is_acked.store(true, SeqCst);
    }

    /// Marks the job before the wait for the disk, during which an async handler may be dropped.
    fn commit_step(&self, transaction: &Transaction<'_>) -> Step<Done<Result<Committed>>> {
        transaction
            .step()
            .inspect(|Done(answer, _)| _ = answer.as_ref().inspect(|_| self.mark_acked()))
    }

    /// Whether the worker has begun to stop, so that the grace period is running. A long handler then saves its
    /// progress, and fails with [`Failure::defer`](super::Failure::defer) to leave the attempt unspent.
    pub fn is_stopping(&self) -> bool {
        self.origin.limiter.is_closed()
    }

    /// Blocks until the worker [is stopping](Self::is_stopping), or for `timeout` of real time, and says which.
    pub fn stopping(&self, timeout: Duration) -> bool {
        self.origin.limiter.wait_until(Limiter::is_closed, timeout)
    }

    /// The async twin of [`stopping`](Self::stopping), to race the work against.
    pub async fn stopping_async(&self, timeout: Duration) -> bool {
        self.origin.limiter.wait_until_async(Limiter::is_closed, timeout).await
    }

    /// Why the handler should stop, if it should. A long handler asks between its steps.
    pub fn interruption(&self) -> Option<Interruption> {
        self.state.interruption()
    }

    /// How long the lease is sure to last if the store is never heard from again. Each extension raises
    /// it. It is zero once the store has refused one.
    pub fn lease_left(&self) -> Duration {
        if self.state.is_refused() {
            return Duration::ZERO;
        }
        self.state.lapses_at().since(self.origin.timeline.now().after(0))
    }

    /// Has the message released, with its attempt unspent, if the handler fails.
    pub(crate) fn excuse(&self) {
        self.state.is_excused.store(true, SeqCst);
    }

    /// Blocks until the job is interrupted, or for `timeout` of real time.
    pub fn interrupted(&self, timeout: Duration) -> Option<Interruption> {
        wait::until(&self.state.signal, wait::deadline(timeout), || self.interruption())
    }

    /// The async twin of [`interrupted`](Self::interrupted), to race the work against.
    pub async fn interrupted_async(&self, timeout: Duration) -> Option<Interruption> {
        wait::until_async(&self.state.signal, wait::deadline(timeout), || self.interruption()).await
    }
}

impl Deref for Job {
    type Target = Lease;

    #[inline]
    fn deref(&self) -> &Lease {
        &self.lease
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.lease).field(&self.interruption()).finish()
    }
}
