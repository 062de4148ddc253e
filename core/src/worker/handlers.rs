//! A handler for each queue of a set.

use std::collections::HashMap;
use std::fmt;
use std::pin::Pin;

use super::job::Job;
use super::options::Worker;
use super::summary::Summary;
use crate::admission::Failure;
use crate::error::{Error, Result};

type Handler = dyn Fn(Job) -> Result<(), Failure> + Send + Sync;
type Handling<'a> = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'a>>;
type AsyncHandler<'a> = dyn Fn(Job) -> Handling<'a> + Send + Sync + 'a;

/// Plain handlers by the name of their queue, for [`Worker::run_each`].
#[derive(Default)]
#[must_use]
pub struct Handlers(HashMap<String, Box<Handler>>);

/// Async handlers by the name of their queue, for [`Worker::run_each_async`].
#[derive(Default)]
#[must_use]
pub struct AsyncHandlers<'a>(HashMap<String, Box<AsyncHandler<'a>>>);

impl Handlers {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the handler of a queue, in place of any earlier one.
    pub fn on(
        mut self,
        queue: impl Into<String>,
        handler: impl Fn(Job) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(queue.into(), Box::new(handler));
        self
    }
}

impl<'a> AsyncHandlers<'a> {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the handler of a queue, in place of any earlier one.
    pub fn on<F>(
        mut self,
        queue: impl Into<String>,
        handler: impl Fn(Job) -> F + Send + Sync + 'a,
    ) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'a,
    {
        self.0.insert(queue.into(), Box::new(move |job| Box::pin(handler(job))));
        self
    }
}

impl Worker {
    /// As [`run`](Self::run), with a handler for each queue. All share the worker's threads.
    ///
    /// ```
    /// use leaseq::worker::{Handlers, Worker};
    /// use leaseq::{Engine, QueueSet, QueueSpec};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let engine = Engine::open(dir.path())?;
    /// engine.declare(QueueSpec::new("mail"))?.enqueue("welcome ann")?;
    /// engine.declare(QueueSpec::new("images"))?.enqueue("resize 42")?;
    ///
    /// let handlers = Handlers::new()
    ///     .on("mail", |job| Ok(println!("sending {:?}", job.payload())))
    ///     .on("images", |job| Ok(println!("resizing {:?}", job.payload())));
    /// let worker = Worker::for_set(engine, QueueSet::weighted([("mail", 3), ("images", 1)])?);
    /// assert_eq!(worker.concurrency(4).until_empty(true).run_each(handlers)?.succeeded, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of `run`, and [`Invalid`](crate::ErrorKind::Invalid) unless the handlers are for exactly its queues.
    pub fn run_each(self, Handlers(handlers): Handlers) -> Result<Summary> {
        self.check_handlers(&handlers)?;
        self.run(move |job| handlers[job.queue()](job))
    }

    /// The async twin of [`run_each`](Self::run_each).
    pub async fn run_each_async(
        self,
        AsyncHandlers(handlers): AsyncHandlers<'_>,
    ) -> Result<Summary> {
        self.check_handlers(&handlers)?;
        self.run_async(|job: Job| handlers[job.queue()](job)).await
    }

    fn check_handlers<H>(&self, handlers: &HashMap<String, H>) -> Result<()> {
        let set = self.queues.as_ref().map_err(Error::clone)?;
        if let Some((queue, _)) = set.queues().find(|(queue, _)| !handlers.contains_key(*queue)) {
            return Err(Error::invalid(format!("queue {queue:?} has no handler; give it one")));
        }
        match handlers.keys().find(|queue| set.member(queue).is_none()) {
            Some(queue) => Err(Error::invalid(format!(
                "queue {queue:?} has a handler, but is not in the worker's set; add it"
            ))),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handlers").field(&self.0.keys()).finish()
    }
}

impl fmt::Debug for AsyncHandlers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncHandlers").field(&self.0.keys()).finish()
    }
}
