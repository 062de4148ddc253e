//! A worker's settings.

use std::sync::Arc;
use std::time::Duration;

use tracing::Span;

use super::job::Job;
use super::span::SpanHook;
use super::stopper::Stopper;
use crate::admission::Backoff;
use crate::clock::ManualClock;
use crate::error::Result;
use crate::handles::QueueSet;
use crate::store::{AsyncStore, QueueStore};

/// Consumes a queue of any store, or a set of them, with a handler. The [module](super) has an example.
///
/// Set it up, take a [`stopper`](Self::stopper), and call one of the `run` methods, which check the
/// settings.
#[derive(Debug)]
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    pub(super) store: AsyncStore,
    /// An error is reported when the worker runs.
    pub(super) queues: Result<QueueSet>,
    pub(super) concurrency: usize,
    pub(super) visibility: Option<Duration>,
    pub(super) time_limit: Duration,
    pub(super) backoff: Backoff,
    pub(super) max_attempts: Option<u32>,
    pub(super) grace: Duration,
    pub(super) consumer: Option<String>,
    pub(super) ends_when_empty: bool,
    pub(super) has_fresh_threads: bool,
    pub(crate) has_obedient_handlers: bool,
    pub(super) clock: Option<ManualClock>,
    pub(super) span_hook: Option<SpanHook>,
    pub(super) stopper: Stopper,
}

impl Worker {
    /// A worker for a declared queue of `store`, or of an `Arc` or `Box` of one.
    pub fn new(store: impl QueueStore + 'static, queue: impl Into<String>) -> Self {
        Self::on(store, QueueSet::new([queue.into()]))
    }

    /// A worker whose concurrency serves all the queues of a set, by their weights. Give it a handler for each with
    /// [`run_each`](Self::run_each), or one that looks at [`Job::queue`](super::Job::queue).
    pub fn for_set(store: impl QueueStore + 'static, set: QueueSet) -> Self {
        Self::on(store, Ok(set))
    }

    fn on(store: impl QueueStore + 'static, queues: Result<QueueSet>) -> Self {
        Self {
            store: AsyncStore::new(store),
            queues,
            concurrency: 1,
            visibility: None,
            time_limit: Duration::from_secs(60 * 60),
            backoff: Backoff::exponential(Duration::from_secs(1), Duration::from_secs(5 * 60)),
            max_attempts: None,
            grace: Duration::from_secs(30),
            consumer: None,
            ends_when_empty: false,
            has_fresh_threads: false,
            has_obedient_handlers: false,
            clock: None,
            span_hook: None,
            stopper: Stopper::new(),
        }
    }

    /// How many calls of the handler run at once, from 1 (the default) to 10,000.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// How long a lease lasts, and so how soon the messages of a dead worker come back. A running job's
    /// lease is extended after each third of it. The default is the queue's setting, or 30 s if the
    /// store does not [tell](QueueStore::spec) it. For a set it is the shortest of its queues'.
    pub fn visibility(self, visibility: Duration) -> Self {
        Self { visibility: Some(visibility), ..self }
    }

    /// How long a job's lease is kept up before the handler is interrupted. The default is an hour.
    ///
    /// An async handler is then dropped, and its attempt fails with `time limit exceeded`. A plain one
    /// cannot be stopped: it is told, and its lease is left to lapse.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// The wait before a retry. The default is exponential with jitter, from 1 s to 5 minutes.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// Gives a message up when this attempt fails, if the queue's own limit does not come first.
    ///
    /// The error of the last attempt becomes the dead letter's reason. If the store does not
    /// [tell](QueueStore::spec) the queue's limit, repeat it here, or the reason will be
    /// `max attempts exceeded`.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// How long a shutdown waits for running handlers before it interrupts them and releases their
    /// messages. The default is 30 s.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Names the consumer, for `peek` to show.
    pub fn consumer(self, name: impl Into<String>) -> Self {
        Self { consumer: Some(name.into()), ..self }
    }

    /// Shuts down by itself once no queue of its own has a ready, delayed or leased message.
    /// Off by default.
    pub fn until_empty(self, ends_when_empty: bool) -> Self {
        Self { ends_when_empty, ..self }
    }

    /// Gives each call of a plain handler a new thread, so that no thread-local outlives it. Off by
    /// default, since it costs far more than the rest of a delivery.
    pub fn fresh_threads(self, has_fresh_threads: bool) -> Self {
        Self { has_fresh_threads, ..self }
    }

    /// Makes each job's `tracing` span with `hook`, from a trace header for instance. The span covers the handler, the
    /// settlement and what the worker logs of those. The default is a span `job` with the queue, id and attempt.
    ///
    /// The handler of several jobs runs in a span `batch` that follows from theirs.
    pub fn span(self, hook: impl Fn(&Job) -> Span + Send + Sync + 'static) -> Self {
        Self { span_hook: Some(SpanHook(Arc::new(hook))), ..self }
    }

    /// Drives extensions, the time limit and the grace period by `clock`, for tests.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// A handle that shuts the worker down.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }
}
