//! Running what can be delivered now, with no thread and no wait.

use std::cell::RefCell;
use std::future::ready;

use futures_lite::future::block_on;

use super::job::Job;
use super::options::Worker;
use super::run::{handle_batch, handle_batch_async, run_all};
use super::runner::Runner;
use super::settle::HandlerOutcome;
use super::shared::Shared;
use super::summary::Summary;
use crate::admission::{Batch, Failure, Outcomes};
use crate::error::Result;

impl Worker {
    /// Calls `handler` on this thread for each message that can be delivered, one at a time, and returns when none can.
    /// It settles as [`run`](Self::run) does, and counts a panic as a failed attempt. It is for tests, and waits for
    /// no delay or retry: advance the clock, and drain again.
    ///
    /// It starts no thread, so nobody extends a lease or keeps the time limit.
    ///
    /// ```
    /// use std::time::Duration;
    /// use leaseq::{Engine, ManualClock, QueueSpec, worker::Worker};
    ///
    /// let clock = ManualClock::new();
    /// let engine = Engine::options().clock(clock.clone()).open_in_memory()?;
    /// engine.declare(QueueSpec::new("mail"))?.enqueue("welcome ann")?;
    ///
    /// let worker = || Worker::new(engine.clone(), "mail");
    /// assert_eq!(worker().drain(|_| Err("no route to host".into()))?.retried, 1);
    /// clock.advance(Duration::from_secs(2));
    /// assert_eq!(worker().drain(|_| Ok(()))?.succeeded, 1);
    /// # Ok::<(), leaseq::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `run`, and the first error of the store: it waits out no outage.
    pub fn drain(self, mut handler: impl FnMut(Job) -> Result<(), Failure>) -> Result<Summary> {
        self.drain_here(1, |mut jobs| handler(jobs.swap_remove(0)))
    }

    /// As [`drain`](Self::drain), with the handler of [`run_batch`](Self::run_batch).
    pub fn drain_batch(
        self,
        size: usize,
        mut handler: impl FnMut(Batch<Job>) -> Result<Outcomes, Failure>,
    ) -> Result<Summary> {
        self.drain_here(size, |jobs| handle_batch(jobs, &mut handler))
    }

    /// The async twin of [`drain`](Self::drain), which runs as many handlers at once as the worker's concurrency. On
    /// an [engine in memory](crate::Engine::in_memory) it waits for no other thread, so it suits a runtime whose time
    /// is paused.
    pub async fn drain_async<F>(self, handler: impl Fn(Job) -> F) -> Result<Summary>
    where
        F: Future<Output = Result<(), Failure>>,
    {
        self.drain_with(1, false, |mut jobs: Vec<Job>| handler(jobs.swap_remove(0))).await
    }

    /// The async twin of [`drain_batch`](Self::drain_batch).
    pub async fn drain_batch_async<F>(
        self,
        size: usize,
        handler: impl Fn(Batch<Job>) -> F,
    ) -> Result<Summary>
    where
        F: Future<Output = Result<Outcomes, Failure>>,
    {
        self.drain_with(size, false, |jobs| handle_batch_async(jobs, &handler)).await
    }

    fn drain_here<R>(
        self,
        batch: usize,
        handler: impl FnMut(Vec<Job>) -> Result<R, Failure>,
    ) -> Result<Summary>
    where
        HandlerOutcome: From<Result<R, Failure>>,
    {
        // No call of it is ever pending, so the first runner does all the work.
        let handler = RefCell::new(handler);
        block_on(self.drain_with(batch, true, |jobs| ready(handler.borrow_mut()(jobs))))
    }

    async fn drain_with<R, F>(
        self,
        batch: usize,
        may_block: bool,
        handler: impl Fn(Vec<Job>) -> F,
    ) -> Result<Summary>
    where
        F: Future<Output = Result<R, Failure>>,
        HandlerOutcome: From<Result<R, Failure>>,
    {
        let shared = Shared::new(self, batch, may_block, None).await?;
        run_all(Runner::all(&shared), handler).await;
        shared.outcome()
    }
}
