//! The four ways to run a worker: plain or async, one job or a batch at a time.

use std::future::{pending, ready};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_lite::future::block_on;
use futures_lite::{FutureExt, StreamExt};
use futures_util::stream::FuturesUnordered;
use tracing::Span;

use super::callers::{Callers, catch_store_panic, spawn};
use super::heartbeat;
use super::job::{Interruption, Job};
use super::options::Worker;
use super::runner::Runner;
use super::settle::HandlerOutcome;
use super::shared::Shared;
use super::slot::Stage;
use super::summary::Summary;
use crate::admission::span::ContainedSpan;
use crate::admission::{Batch, Failure, Outcome, Outcomes, isolate};
use crate::error::Result;
use crate::sync::locks::RwLock;

impl Worker {
    /// Calls `handler` for each message, on threads of the worker's own, and blocks until the worker
    /// has shut down. `Ok` acknowledges the message. An error or a panic is a failed attempt.
    ///
    /// A handler that outlasts a shutdown's grace period is interrupted. If it has not returned a second
    /// later it is left behind on its thread, and so is a call that the store does not answer.
    ///
    /// # Errors
    /// A setting is not allowed, the queue does not exist, or the store has closed or failed for good.
    /// An outage of a remote store is waited out, and logged.
    pub fn run(
        self,
        handler: impl Fn(Job) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Result<Summary> {
        self.on_threads(1, move |mut jobs| handler(jobs.swap_remove(0)))
    }

    /// As [`run`](Self::run), for up to `size` messages at a time: as many as are there, with no wait
    /// for more. Each is settled by its own outcome, and one that was not attempted is released. An
    /// error, a panic or outcomes for another batch fail them all.
    pub fn run_batch(
        self,
        size: usize,
        handler: impl Fn(Batch<Job>) -> Result<Outcomes, Failure> + Send + Sync + 'static,
    ) -> Result<Summary> {
        self.on_threads(size, move |jobs| handle_batch(jobs, &handler))
    }

    /// The async twin of [`run`](Self::run), for any runtime. Handlers run concurrently inside this
    /// future, so they can use that runtime, and spawn on it if they need more than one core.
    ///
    /// A handler is dropped at the time limit, which fails its attempt, and at the end of a shutdown's
    /// grace period. Dropping this future drops them all, and releases their messages.
    ///
    /// An `async move` closure cannot lend what it has captured to its future. To share state, write
    /// `move |job| handle(job, state.clone())`.
    pub async fn run_async<F>(self, handler: impl Fn(Job) -> F) -> Result<Summary>
    where
        F: Future<Output = Result<(), Failure>>,
    {
        self.in_task(1, |mut jobs: Vec<Job>| handler(jobs.swap_remove(0))).await
    }

    /// The async twin of [`run_batch`](Self::run_batch).
    pub async fn run_batch_async<F>(
        self,
        size: usize,
        handler: impl Fn(Batch<Job>) -> F,
    ) -> Result<Summary>
    where
        F: Future<Output = Result<Outcomes, Failure>>,
    {
        self.in_task(size, |jobs| handle_batch_async(jobs, &handler)).await
    }

    fn on_threads<R: Send>(
        self,
        batch: usize,
        handler: impl Fn(Vec<Job>) -> Result<R, Failure> + Send + Sync + 'static,
    ) -> Result<Summary>
    where
        HandlerOutcome: From<Result<R, Failure>>,
    {
        let (is_fresh, handler) = (self.has_fresh_threads, Arc::new(handler));
        let mut callers = Callers::start(&self.stopper)?;
        let shared = block_on(Shared::new(self, batch, true, Some(&mut callers)))?;
        // No runner takes a message until all have threads. Until then no heartbeat would keep its lease,
        // and its handler could use up the threads that the system has left.
        let (gate, mut threads) = (Arc::new(RwLock::new(())), Vec::new());
        let closed_gate = gate.write();
        for runner in Runner::all(&shared) {
            let (runner_shared, handler, gate) = (shared.clone(), handler.clone(), gate.clone());
            let work = move || {
                drop(gate.read());
                let handle = |jobs, span: &ContainedSpan| {
                    // The runner has entered the span on this thread.
                    let span = || if is_fresh { span.get().clone() } else { Span::none() };
                    ready(isolate::call(is_fresh, span, || handler(jobs)).into())
                };
                if let Err(error) = catch_store_panic(|| block_on(runner.run(handle))) {
                    runner_shared.fail(error);
                }
            };
            match spawn(work) {
                Ok(thread) => threads.push(thread),
                Err(error) => shared.fail(error),
            }
        }
        drop(closed_gate);
        let summary = run_heartbeat(&shared, callers);
        // The threads hold the store and the handler, which the caller expects to be dropped when this
        // returns. A handler or a call that was given up may never return, so then we do not wait.
        if shared.slots.iter().all(|slot| slot.lock().stage == Stage::Ended) {
            threads.into_iter().for_each(|thread| drop(thread.join()));
        }
        summary
    }

    async fn in_task<R, F>(self, batch: usize, handler: impl Fn(Vec<Job>) -> F) -> Result<Summary>
    where
        F: Future<Output = Result<R, Failure>>,
        HandlerOutcome: From<Result<R, Failure>>,
    {
        let mut callers = Callers::start(&self.stopper)?;
        let shared = Shared::new(self, batch, false, Some(&mut callers)).await?;
        let (runners, heartbeat_shared) = (Runner::all(&shared), shared.clone());
        let (end_sender, end) = oneshot::channel();
        spawn(move || {
            let summary = run_heartbeat(&heartbeat_shared, callers);
            // Drop the store before the caller resumes: it may reopen the engine's directory at once.
            drop(heartbeat_shared);
            let _future_was_dropped = end_sender.send(summary);
        })?;

        let work = async {
            run_all(runners, handler).await;
            pending().await
        };
        async { end.await.expect("the heartbeat's thread catches panics") }.or(work).await
    }
}

/// Polls the runners of an async worker until all have ended.
pub(super) async fn run_all<R, F>(runners: Vec<Runner>, handler: impl Fn(Vec<Job>) -> F)
where
    F: Future<Output = Result<R, Failure>>,
    HandlerOutcome: From<Result<R, Failure>>,
{
    let handler = &handler;
    let handle = |jobs: Vec<Job>, _: &ContainedSpan| {
        // The heartbeat interrupts a batch in order, so the last job hears of it once all have.
        let state = jobs[jobs.len() - 1].state.clone();
        let limit = async move {
            match state.overdue().await {
                Some(Interruption::Shutdown) => Err("the worker is stopping".into()),
                _ => Err("time limit exceeded".into()),
            }
        };
        // The handler is dropped in here, so that a panic of its destructors is caught too.
        let handling =
            AssertUnwindSafe(async move { handler(jobs).or(limit).await }).catch_unwind();
        async move { handling.await.unwrap_or_else(|panic| Err(Failure::from_panic(panic))).into() }
    };
    let mut running = FuturesUnordered::new();
    for runner in runners {
        running.push(async move { runner.run(handle).await });
    }
    while running.next().await.is_some() {}
}

/// The outcome of each job, from a handler of batches.
pub(super) fn handle_batch(
    jobs: Vec<Job>,
    handler: impl FnOnce(Batch<Job>) -> Result<Outcomes, Failure>,
) -> Result<Vec<Outcome>, Failure> {
    let batch = Batch::from(jobs);
    let id = batch.id;
    handler(batch)?.handled(id)
}

/// The async twin of [`handle_batch`].
pub(super) async fn handle_batch_async<F: Future<Output = Result<Outcomes, Failure>>>(
    jobs: Vec<Job>,
    handler: impl FnOnce(Batch<Job>) -> F,
) -> Result<Vec<Outcome>, Failure> {
    let batch = Batch::from(jobs);
    let id = batch.id;
    handler(batch).await?.handled(id)
}

fn run_heartbeat(shared: &Arc<Shared>, callers: Callers) -> Result<Summary> {
    // The heartbeat calls no store, but it does run the wakers of users' futures.
    let summary = catch_store_panic(|| heartbeat::run(shared, callers));
    shared.end();
    summary?
}
