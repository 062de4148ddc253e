//! What the runners of a running worker share with its heartbeat.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use futures_lite::FutureExt;

use super::callers::{Callers, catch_store_panic};
use super::empty_check::EmptyCheck;
use super::job::Origin;
use super::options::Worker;
use super::slot::Slot;
use super::source::Source;
use super::span::SpanHook;
use super::stopper::Stopper;
use super::store_queue::StoreQueue;
use super::summary::Summary;
use crate::admission::Backoff;
use crate::admission::limiter::{Counts, Limiter};
use crate::admission::options::check_handling;
use crate::api::{Lease, QueueSettings, QueueSpec, Receive};
use crate::clock::{Millis, Timeline, span_ms};
use crate::engine::Cancelled;
use crate::error::{Error, Result};
use crate::limits;
use crate::sync::contain::contain;
use crate::sync::locks::Mutex;
use crate::sync::timer::Delay;

/// The wait before a call that [`Shared::persist`] makes again. It is short, since after an outage the
/// call races the lapse of a lease.
const RETRY: Backoff = Backoff::exponential(Duration::from_millis(20), Duration::from_millis(500));
/// The most that [`Shared::notice_ms`] takes from a lease.
const LONGEST_NOTICE_MS: u64 = 3000;

/// What the store said in the end.
pub(super) struct Answer<T> {
    pub(super) value: T,
    /// An earlier try failed in such a way that it may have taken effect.
    pub(super) follows_doubt: bool,
}

pub(super) struct Shared {
    pub(super) source: Source,
    /// Only an engine announces cancellations. Other stores refuse the next extension.
    pub(super) cancelled: Option<Arc<Cancelled>>,
    pub(super) request: Receive,
    pub(super) limiter: Arc<Limiter>,
    pub(super) slots: Box<[CachePadded<Mutex<Slot>>]>,
    pub(super) timeline: Arc<Timeline>,
    pub(super) stopper: Stopper,
    pub(super) visibility_ms: u64,
    pub(super) time_limit_ms: u64,
    pub(super) grace_ms: u64,
    pub(super) backoff: Backoff,
    /// Set if the worker ends with its queue.
    pub(super) empty_check: Option<EmptyCheck>,
    pub(super) has_obedient_handlers: bool,
    /// It has no heartbeat, waits for nothing, and ends at the store's first error.
    pub(super) is_draining: bool,
    /// For each of `source.queues`.
    pub(super) origins: Box<[Arc<Origin>]>,
    pub(super) span_hook: Option<SpanHook>,
    max_attempts: Option<u32>,
    /// The heartbeat has returned, so a runner that is still in a call has been given up.
    has_ended: AtomicBool,
    /// The first error that ended the worker.
    pub(super) error: OnceLock<Error>,
}

impl Shared {
    /// A worker without `callers` drains.
    pub(super) async fn new(
        worker: Worker,
        batch: usize,
        may_block: bool,
        mut callers: Option<&mut Callers>,
    ) -> Result<Arc<Self>> {
        check_handling(worker.concurrency, worker.max_attempts)?;
        // `positive_span` also refuses a very long span, but a very long time limit just means none.
        // Capping the argument leaves only its check for zero.
        limits::positive_span("a time limit", worker.time_limit.min(Duration::from_secs(1)))?;
        let source = Source::open(worker.store, worker.queues?, may_block)?;
        let request = worker.consumer.iter().fold(Receive::up_to(batch), Receive::consumer);
        let request = worker.visibility.into_iter().fold(request, Receive::visibility);
        request.check()?;

        let room = worker.concurrency * batch;
        let limiter = Arc::new(Limiter::new(Counts { pending: room, in_flight: room }));
        worker.stopper.attach(&limiter);
        let mut visibility = worker.visibility.unwrap_or(Duration::MAX);
        for queue in source.queues.iter().filter(|_| worker.visibility.is_none()) {
            let declared = match callers.as_deref_mut().filter(|_| !source.is_engine()) {
                None => queue.settings().await?.map(|it| it.visibility),
                Some(callers) => declared_visibility(queue, &limiter, callers).await?,
            };
            visibility = visibility.min(declared.unwrap_or(QueueSpec::DEFAULT_VISIBILITY));
        }
        let timeline = Arc::new(Timeline::start(worker.clock, Millis(0)));
        timeline.watch(&worker.stopper.wakeup);
        let origin = |queue: &StoreQueue| Origin {
            queue: queue.name.clone(),
            max_attempts: worker.max_attempts.unwrap_or(0).into(),
            is_limit_known: false.into(),
            timeline: timeline.clone(),
            limiter: limiter.clone(),
        };
        let origins = source.queues.iter().map(origin).map(Arc::new).collect();
        Ok(Arc::new(Self {
            origins,
            is_draining: callers.is_none(),
            span_hook: worker.span_hook,
            cancelled: source
                .engine()
                .map(|it| it.shared().cancellations.subscribe(&worker.stopper.wakeup)),
            source,
            request: request.visibility(visibility),
            limiter,
            slots: (0..worker.concurrency).map(|_| CachePadded::default()).collect(),
            timeline,
            stopper: worker.stopper,
            visibility_ms: span_ms(visibility),
            time_limit_ms: span_ms(worker.time_limit),
            grace_ms: span_ms(worker.grace),
            backoff: worker.backoff,
            empty_check: (worker.ends_when_empty && callers.is_some()).then(EmptyCheck::new),
            has_obedient_handlers: worker.has_obedient_handlers,
            max_attempts: worker.max_attempts,
            has_ended: AtomicBool::new(false),
            error: OnceLock::new(),
        }))
    }

    #[inline]
    pub(super) fn now(&self) -> Millis {
        self.timeline.now().millis()
    }

    /// How long after its start, or its last extension, a lease is extended.
    #[inline]
    pub(super) fn extend_after_ms(&self) -> u64 {
        (self.visibility_ms / 3).max(1)
    }

    #[inline]
    pub(super) fn cancellations(&self) -> u64 {
        self.cancelled.as_ref().map_or(0, |it| it.count())
    }

    /// How long before its lease lapses a handler is told, so that it can stop in time.
    pub(super) fn notice_ms(&self) -> u64 {
        (self.visibility_ms / 10).min(LONGEST_NOTICE_MS)
    }

    pub(super) fn visibility(&self) -> Duration {
        Duration::from_millis(self.visibility_ms)
    }

    /// Makes a call until the store answers it. `None` if the store has failed for good, or the worker
    /// has ended.
    ///
    /// The lapse of a lease does not end the tries: its receipt stays good until somebody else takes the
    /// message, and only the store knows whether anybody has.
    pub(super) async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        name: &str,
        call: impl Fn() -> F,
    ) -> Option<Answer<T>> {
        let (mut failures, mut follows_doubt) = (0u32, false);
        loop {
            let error = match call().await {
                Ok(value) => return Some(Answer { value, follows_doubt }),
                Err(error) => error,
            };
            follows_doubt |= error.is_outcome_unknown();
            let is_transient = self.is_transient(&error);
            self.store_failed(name, error);
            if !is_transient || self.has_ended.load(SeqCst) {
                return None;
            }
            failures = failures.saturating_add(1);
            Delay::new(RETRY.delay(failures)).await;
        }
    }

    /// The lower of the worker's limit and that of the queue at `index`.
    pub(super) async fn max_attempts(&self, index: usize) -> Option<u32> {
        let answer = self.persist("spec", || self.source.queues[index].settings()).await;
        self.note_limit(index, answer.and_then(|answer| answer.value))
    }

    /// For [`Job::is_last_attempt`](super::Job::is_last_attempt). It asks the store for a queue's first job, and for
    /// each retry, which may follow a change of the limit. A failure leaves the last answer in force.
    #[inline]
    pub(super) async fn learn_limits(&self, leases: &[(usize, Lease)]) {
        for leases in leases.chunk_by(|a, b| a.0 == b.0) {
            let (index, has_retry) = (leases[0].0, leases.iter().any(|it| it.1.attempt() > 1));
            if (has_retry || !self.origins[index].is_limit_known.load(SeqCst))
                && let Ok(settings) = self.source.queues[index].settings().await
            {
                self.note_limit(index, settings);
            }
        }
    }

    fn note_limit(&self, index: usize, settings: Option<QueueSettings>) -> Option<u32> {
        let declared = settings.and_then(|settings| settings.max_attempts);
        let (limit, origin) =
            (declared.into_iter().chain(self.max_attempts).min(), &self.origins[index]);
        origin.max_attempts.store(limit.unwrap_or(0), SeqCst);
        origin.is_limit_known.store(true, SeqCst);
        limit
    }

    fn is_transient(&self, error: &Error) -> bool {
        !self.is_draining && self.source.is_transient(error)
    }

    /// What the worker answers, once its runners have ended or been given up.
    pub(super) fn outcome(&self) -> Result<Summary> {
        let mut summary = Summary::default();
        for slot in &self.slots {
            let slot = slot.lock();
            summary.add(slot.summary);
            summary.add_unsettled(&slot.held);
        }
        self.error.get().cloned().map_or(Ok(summary), Err)
    }

    /// Logs a failed call of the store, or ends the worker with it if no later call can succeed.
    pub(super) fn store_failed(&self, call: &str, error: Error) {
        if self.is_transient(&error) {
            log_failure(&self.source.name(), call, &error);
        } else {
            self.fail(error);
        }
    }

    pub(super) fn end(&self) {
        self.has_ended.store(true, SeqCst);
        self.stopper.stop();
    }

    pub(super) fn fail(&self, error: Error) {
        self.error.get_or_init(|| error);
        self.stopper.stop();
    }
}

/// The length of the queue's leases, if the store tells it before the worker is stopped.
async fn declared_visibility(
    queue: &StoreQueue,
    limiter: &Limiter,
    callers: &mut Callers,
) -> Result<Option<Duration>> {
    let mut failures = 0u32;
    while !limiter.is_closed() {
        let ((sender, answer), asked) = (oneshot::channel(), queue.clone());
        callers.submit(move || drop(sender.send(catch_store_panic(|| asked.settings_blocking()))));
        let closed = async {
            limiter.wait_until_async(Limiter::is_closed, Duration::MAX).await;
            Ok(Ok(None))
        };
        match async { answer.await.expect("callers make every call") }.or(closed).await? {
            Ok(settings) => return Ok(settings.map(|settings| settings.visibility)),
            Err(error) => log_failure(&queue.name, "spec", &error),
        }
        failures = failures.saturating_add(1);
        limiter.wait_until_async(Limiter::is_closed, RETRY.delay(failures)).await;
    }
    Ok(None)
}

fn log_failure(queue: &str, call: &str, error: &Error) {
    contain(|| {
        tracing::warn!(queue, call, %error, "the store failed a worker's call");
    });
}
