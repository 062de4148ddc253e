//! A message as a handler gets it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::time::Duration;

use crate::api::Lease;
use crate::clock::{Millis, Timeline};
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
    timeline: Arc<Timeline>,
}

impl JobState {
    pub(super) fn new(timeline: Arc<Timeline>) -> Self {
        Self {
            reason: AtomicU8::new(0),
            drop_reason: AtomicU8::new(0),
            signal: Signal::new(),
            lapses_at: AtomicU64::new(0),
            is_refused: AtomicBool::new(false),
            is_excused: AtomicBool::new(false),
            timeline,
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
/// The worker settles it by what the handler returns. A handler that acknowledges the receipt itself,
/// in a transaction, has the job counted as [`lost`](super::Summary::lost), and no harm is done.
pub struct Job {
    pub(super) lease: Lease,
    pub(super) queue: Arc<str>,
    pub(super) state: Arc<JobState>,
}

impl Job {
    /// The name of its queue.
    pub fn queue(&self) -> &str {
        &self.queue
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
        self.state.lapses_at().since(self.state.timeline.now().after(0))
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
