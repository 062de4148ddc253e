//! Two sinks that end with the same messages in force.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::failure::{SinkError, SinkErrorKind};
use super::journal::Unsettled;
use super::link::{Bounds, Link, SendPath};
use super::options::ForwardOptions;
use super::outcome::{Kept, SendError, Sent, SinkOutcome};
use super::record::{BacklogRecord, key_of};
use super::report::{Cause, SinkStats};
use super::route::Route;
use super::sink::Sink;
use crate::api::Message;
use crate::error::{Error, ErrorKind, Result};
use crate::handles::Engine;
use crate::log::SpaceClass;
use crate::sync::contain::contain;
use crate::sync::pool;
use crate::sync::wait;

type Compensate = dyn Fn(&Message<'_>) -> Message<'static> + Send + Sync;

/// Writes each message to two sinks. If only one takes it, that one is sent a compensation, which your
/// function makes and which undoes the message.
///
/// | one sink | the other | what happens |
/// |---|---|---|
/// | takes it | takes it | delivered |
/// | takes it | fails | the first is sent the compensation; both messages are kept for the other |
/// | takes it | fails permanently | the first is sent the compensation; nothing is kept |
/// | fails | fails | nothing is kept, except both messages for a sink whose failure is uncertain |
///
/// Ordering keys, clones and dropping are as for an [`Outbox`](super::Outbox).
#[derive(Clone)]
pub struct Replicator(Arc<Shared>);

struct Shared {
    routes: [Route; 2],
    compensate: Box<Compensate>,
    unsettled: Unsettled,
}

/// A sink's first answer to a message.
enum Answer {
    Took,
    /// It will take the message in its turn, once that has been kept.
    Behind,
    /// It is down, and has kept messages with the same key, so it was not called.
    Down(SinkError),
    Failed(SinkError),
}

impl Replicator {
    /// As [`open_with`](Self::open_with), with the default options.
    pub fn open(
        engine: &Engine,
        first: (&str, impl Sink),
        second: (&str, impl Sink),
        compensate: impl Fn(&Message<'_>) -> Message<'static> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::open_with(engine, first, second, compensate, &ForwardOptions::new())
    }

    /// Opens each sink with the name of its backlog, as [`Outbox::open_with`](super::Outbox::open_with)
    /// does. Whatever a crash has left in the journal is kept for both sinks, with its compensation.
    /// If the disk is too full for that, each later send or `process` tries again, and fails until then.
    ///
    /// `compensate` is called for every message before either send, so that its panic changes nothing.
    pub fn open_with(
        engine: &Engine,
        first: (&str, impl Sink),
        second: (&str, impl Sink),
        compensate: impl Fn(&Message<'_>) -> Message<'static> + Send + Sync + 'static,
        options: &ForwardOptions,
    ) -> Result<Self> {
        let first = Route::open(engine, first.0, first.1, options)?;
        let second = Route::open(engine, second.0, second.1, options)?;
        let unsettled = Unsettled::load([first.link(), second.link()])?;
        let mut shared =
            Shared { routes: [first, second], compensate: Box::new(compensate), unsettled };
        let unless_full = |outcome: Result<()>| match outcome {
            Err(error) if error.kind() == ErrorKind::Full => Ok(false),
            outcome => outcome.map(|()| true),
        };
        // Settling writes to the backlogs, which may be what fills the disk. Resending them makes room.
        if !unless_full(shared.settle())? && !unless_full(shared.process())? {
            contain(|| {
                tracing::warn!(
                    "the disk is full, so sends fail until the journal has been settled"
                );
            });
        }
        shared.routes.iter_mut().try_for_each(Route::start)?;
        Ok(Self(Arc::new(shared)))
    }

    /// Sends a message to the first sink and then to the second. Blocks for both, and in `Disk` mode
    /// for the syncs of the journal and of what it keeps.
    ///
    /// A sink that has kept messages with the same ordering key is not called. While it is down it
    /// counts as failed. While it catches up the message is queued behind them, and is
    /// [`Deferred`](Sent::Deferred), unless the other sink fails.
    ///
    /// # Errors
    /// For every row of the table but the first. Before either send, if a message is past the engine's
    /// limits or the journal cannot be written.
    pub fn send<'a>(&self, message: impl Into<Message<'a>>) -> Result<Sent, SendError> {
        let ([first, _], message) = (self.0.links(), message.into());
        let compensation = (self.0.compensate)(&message);
        let pair = [message, compensation];
        let checked = pair.iter().try_for_each(|message| first.engine.check_message(message));
        checked.and_then(|()| self.0.settle()).map_err(SendError::before_sending)?;
        if first.options.has_journal == Some(false) {
            return self.0.send(&pair);
        }
        let intent = first.note(&BacklogRecord::Intent(pair.clone()), SpaceClass::Grow);
        let intent = intent.map_err(SendError::before_sending)?;
        let sent = self.0.send(&pair);
        let unkept =
            sent.as_ref().err().and_then(|failed| failed.sinks.iter().find_map(unkept_undo));
        let ended = unkept.map_or_else(|| first.backlog.state.ack_ids(&[intent]), Err);
        let Err(error) = ended else { return sent };
        self.0.unsettled.add(0, intent, pair);
        let untroubled = || self.0.links().map(|link| SinkOutcome::new(link.name(), None)).into();
        let sinks = sent.err().map_or_else(untroubled, |failed| failed.sinks);
        Err(SendError { sinks, local: Some(error) })
    }

    /// The async twin of [`send`](Self::send). It copies the message to another thread, where a send
    /// that has begun completes even if the future is dropped.
    pub async fn send_async<'a>(&self, message: impl Into<Message<'a>>) -> Result<Sent, SendError> {
        let (this, message) = (self.clone(), message.into().into_owned());
        pool::unblock(move || this.send(message)).await
    }

    /// As [`Outbox::process`](super::Outbox::process), for each sink in turn.
    pub fn process(&self) -> Result<()> {
        self.0.process()
    }

    /// The async twin of [`process`](Self::process).
    pub async fn process_async(&self) -> Result<()> {
        let this = self.clone();
        pool::unblock(move || this.process()).await
    }

    /// Blocks until the processors have emptied both backlogs. False if `timeout` of real time passes
    /// first.
    pub fn wait_until_empty(&self, timeout: Duration) -> Result<bool> {
        let ([first, second], deadline) = (&self.0.routes, wait::deadline(timeout));
        Ok(first.wait_until_empty(deadline)? && second.wait_until_empty(deadline)?)
    }

    /// The async twin of [`wait_until_empty`](Self::wait_until_empty).
    pub async fn wait_until_empty_async(&self, timeout: Duration) -> Result<bool> {
        let ([first, second], deadline) = (&self.0.routes, wait::deadline(timeout));
        Ok(first.wait_until_empty_async(deadline).await?
            && second.wait_until_empty_async(deadline).await?)
    }

    /// The counters of the first sink and of the second.
    pub fn stats(&self) -> Result<[SinkStats; 2]> {
        Ok([self.0.routes[0].stats()?, self.0.routes[1].stats()?])
    }
}

impl Shared {
    #[inline]
    fn links(&self) -> [&Link; 2] {
        self.routes.each_ref().map(Route::link)
    }

    fn process(&self) -> Result<()> {
        let [first, second] = self.routes.each_ref().map(Route::process);
        first.and(second).and_then(|()| self.settle())
    }

    #[inline]
    fn settle(&self) -> Result<()> {
        self.unsettled.settle(self.links())
    }

    fn send(&self, pair: &[Message<'_>; 2]) -> Result<Sent, SendError> {
        let links = self.links();
        let answers = links.map(|link| Answer::of(link, &pair[0]));
        let mut keep_failure = None;
        let behind: &[&Link] = match answers {
            [Answer::Took, Answer::Took] => return Ok(Sent::Delivered),
            [Answer::Behind, Answer::Behind] => &links,
            [Answer::Behind, Answer::Took] => &links[..1],
            [Answer::Took, Answer::Behind] => &links[1..],
            _ => &[],
        };
        if !behind.is_empty() {
            match Link::keep(behind, &BacklogRecord::Single(pair[0].clone()), Bounds::Usual, None) {
                Ok(()) => return Ok(Sent::Deferred),
                Err(error) => keep_failure = Some(error),
            }
        }

        let is_taken = answers.iter().any(|answer| matches!(answer, Answer::Took));
        let mut sinks = links.map(|link| SinkOutcome::new(link.name(), None));
        // Compensations go first: a crash after them leaves the message in force nowhere.
        for ((link, answer), outcome) in links.iter().zip(&answers).zip(&mut sinks) {
            if let Answer::Took = answer {
                compensate(link, pair, outcome);
            }
        }
        for ((link, answer), outcome) in links.iter().zip(answers).zip(&mut sinks) {
            let (bounds, fresh_failure) = match (&answer, &keep_failure) {
                (Answer::Took, _) => continue,
                (Answer::Behind, Some(error)) => {
                    link.report(Cause::NotKept(error.clone()), &pair[..1]);
                    outcome.keep_failure = Some(error.clone());
                    continue;
                }
                (Answer::Behind, None) => continue,
                (Answer::Down(_), _) => (is_taken.then_some(Bounds::Usual), None),
                (Answer::Failed(error), _) if error.kind() == SinkErrorKind::Uncertain => {
                    (Some(Bounds::Exempt), Some(error))
                }
                (Answer::Failed(error), _) => {
                    ((is_taken && !error.is_permanent()).then_some(Bounds::Usual), Some(error))
                }
            };
            if let Some(bounds) = bounds {
                match link.keep_or_report(&BacklogRecord::Pair(pair.clone()), bounds, fresh_failure)
                {
                    Ok(()) => outcome.kept = Kept::Both,
                    Err(error) => outcome.keep_failure = Some(error),
                }
            }
            if let Answer::Down(error) | Answer::Failed(error) = answer {
                outcome.failure = Some(error);
            }
        }
        Err(SendError { sinks: sinks.into(), local: None })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.routes.iter().for_each(Route::stop);
    }
}

impl Answer {
    #[inline]
    fn of(link: &Link, message: &Message<'_>) -> Self {
        match link.send_path(key_of(message)) {
            SendPath::Direct | SendPath::Down { is_key_held: false, .. } => {
                link.send(message).map_or_else(Self::Failed, |()| Self::Took)
            }
            SendPath::Behind => Self::Behind,
            SendPath::Down { cause, is_key_held: true } => {
                let text = format!("it is down, with kept messages of this ordering key: {cause}");
                Self::Down(SinkError::new(SinkErrorKind::Unavailable, text))
            }
        }
    }
}

/// Undoes the original at a sink that took it.
fn compensate(link: &Link, [original, message]: &[Message<'_>; 2], outcome: &mut SinkOutcome) {
    let key = key_of(original);
    outcome.has_taken = true;
    if !link.holds(key) {
        outcome.compensation_failure = link.send(message).err();
        outcome.is_compensated = outcome.compensation_failure.is_none();
        if outcome.compensation_failure.as_ref().is_none_or(SinkError::is_permanent) {
            return;
        }
    }
    let record = BacklogRecord::Compensation { key, message: message.clone() };
    match link.keep_or_report(&record, Bounds::Exempt, outcome.compensation_failure.as_ref()) {
        Ok(()) => outcome.kept = Kept::Compensation,
        Err(error) => outcome.keep_failure = Some(error),
    }
}

/// Why nothing was kept for a sink at which the original is in force, or may be.
fn unkept_undo(outcome: &SinkOutcome) -> Option<Error> {
    let may_have_it = outcome
        .failure
        .as_ref()
        .map_or(outcome.has_taken, |failure| failure.kind() == SinkErrorKind::Uncertain);
    outcome.keep_failure.clone().filter(|_| may_have_it)
}

impl fmt::Debug for Replicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = self.0.links().map(Link::name);
        f.debug_tuple("Replicator").field(&first).field(&second).finish()
    }
}
