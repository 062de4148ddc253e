//! One sink, and a backlog for the times when it is away.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::failure::{SinkError, SinkErrorKind};
use super::link::{Bounds, SendPath};
use super::options::ForwardOptions;
use super::outcome::{SendError, Sent, SinkOutcome};
use super::record::{BacklogRecord, key_of};
use super::report::SinkStats;
use super::route::Route;
use super::sink::Sink;
use crate::api::Message;
use crate::error::{Error, Result};
use crate::handles::Engine;
use crate::sync::pool;
use crate::sync::wait;

/// Sends straight to a sink while that is healthy, and otherwise keeps messages and resends them in
/// order. The [module](super) has an example.
///
/// A message's group is its ordering key, and those without a group share one. Clones share the outbox.
/// Dropping the last stops the processor, and blocks until a resend in flight has ended.
#[derive(Clone)]
pub struct Outbox(Arc<Route>);

impl Outbox {
    /// As [`open_with`](Self::open_with), with the default options.
    pub fn open(engine: &Engine, backlog: &str, sink: impl Sink) -> Result<Self> {
        Self::open_with(engine, backlog, sink, &ForwardOptions::new())
    }

    /// Starts the processor on what an earlier run has left. Blocks while it reads the backlog.
    ///
    /// `backlog` names a queue, in up to 58 characters. It is declared if need be, and otherwise keeps
    /// its settings. The outbox also owns the queue `{backlog}.state`.
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if the queue holds other messages or serves another sink,
    /// and [`NewerFormat`](crate::ErrorKind::NewerFormat). Both leave it as it was.
    pub fn open_with(
        engine: &Engine,
        backlog: &str,
        sink: impl Sink,
        options: &ForwardOptions,
    ) -> Result<Self> {
        if options.has_journal == Some(true) {
            return Err(Error::invalid(
                "an outbox has no journal, since it has no second send; leave the option out",
            ));
        }
        let mut route = Route::open(engine, backlog, sink, options)?;
        route.start()?;
        Ok(Self(Arc::new(route)))
    }

    /// Sends a message, or keeps it: if the sink fails, is down, or is catching up on its ordering key.
    /// Blocks for the sink, and in `Disk` mode for the sync of what it keeps.
    ///
    /// # Errors
    /// If the message is past the engine's limits, is rejected by the sink or cannot be kept.
    pub fn send<'a>(&self, message: impl Into<Message<'a>>) -> Result<Sent, SendError> {
        let (link, message) = (self.0.link(), message.into());
        link.engine.check_message(&message).map_err(SendError::before_sending)?;
        let (failure, outage) = match link.send_path(key_of(&message)) {
            SendPath::Direct => match link.send(&message) {
                Ok(()) => return Ok(Sent::Delivered),
                Err(error) if error.kind() == SinkErrorKind::AlreadyExists => {
                    return Ok(Sent::Duplicate);
                }
                Err(error) if error.is_permanent() => return Err(self.failed(Some(error), None)),
                Err(error) => (Some(error), None),
            },
            SendPath::Behind => (None, None),
            SendPath::Down { cause, .. } => (None, Some(cause)),
        };
        match link.keep_or_report(&BacklogRecord::Single(message), Bounds::Usual, failure.as_ref())
        {
            Ok(()) => Ok(Sent::Deferred),
            Err(error) => Err(self.failed(failure.or(outage), Some(error))),
        }
    }

    /// The async twin of [`send`](Self::send). It copies the message to another thread, where a send
    /// that has begun completes even if the future is dropped.
    pub async fn send_async<'a>(&self, message: impl Into<Message<'a>>) -> Result<Sent, SendError> {
        let (this, message) = (self.clone(), message.into().into_owned());
        pool::unblock(move || this.send(message)).await
    }

    /// Does on this thread what the processor would do now: reports discards, and once the backoff has
    /// passed, resends until the backlog is empty or the sink fails. Only the engine's errors fail it.
    /// Called from a sink or a listener, it leaves a busy processor to go on by itself.
    pub fn process(&self) -> Result<()> {
        self.0.process()
    }

    /// The async twin of [`process`](Self::process).
    pub async fn process_async(&self) -> Result<()> {
        let this = self.clone();
        pool::unblock(move || this.process()).await
    }

    /// Blocks until the processor has emptied the backlog. False if `timeout` of real time passes first.
    pub fn wait_until_empty(&self, timeout: Duration) -> Result<bool> {
        self.0.wait_until_empty(wait::deadline(timeout))
    }

    /// The async twin of [`wait_until_empty`](Self::wait_until_empty).
    pub async fn wait_until_empty_async(&self, timeout: Duration) -> Result<bool> {
        self.0.wait_until_empty_async(wait::deadline(timeout)).await
    }

    /// The sink's counters.
    pub fn stats(&self) -> Result<SinkStats> {
        self.0.stats()
    }

    #[cold]
    fn failed(&self, failure: Option<SinkError>, keep_failure: Option<Error>) -> SendError {
        let outcome =
            SinkOutcome { keep_failure, ..SinkOutcome::new(self.0.link().name(), failure) };
        SendError { sinks: vec![outcome], local: None }
    }
}

impl fmt::Debug for Outbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outbox").field(&self.0.link().name()).finish()
    }
}
