//! One sink with its backlog: what callers and the processor share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use super::backlog::Backlog;
use super::failure::{SinkError, SinkErrorKind};
use super::gate::Gate;
use super::options::ForwardOptions;
use super::record::Record;
use super::report::{Cause, Counters, Report};
use super::sink::Sink;
use crate::admission::Failure;
use crate::api::{Message, MessageId};
use crate::engine::Engine;
use crate::error::Result;
use crate::limits;
use crate::sync::bell::Bell;
use crate::sync::signal::Signal;

pub(super) struct Link {
    pub(super) engine: Engine,
    pub(super) backlog: Backlog,
    pub(super) options: ForwardOptions,
    pub(super) counters: Counters,
    /// Wakes the processor's thread.
    pub(super) bell: Arc<Bell>,
    pub(super) gate: Mutex<Gate>,
    pub(super) emptied: Signal,
    /// Whether a compensation waits in the state queue, for the counters alone.
    pub(super) is_owed: AtomicBool,
    /// Whether anything is kept. It changes only under the gate's lock, and is all that a healthy
    /// send reads.
    has_backlog: AtomicBool,
    sink: Box<dyn Sink>,
}

/// Where a new message stands.
pub(super) enum Standing {
    /// It may go straight to the sink.
    Clear,
    /// The sink is catching up, and has kept messages with its key.
    Behind,
    /// The sink is down.
    Down { cause: SinkError, is_key_held: bool },
}

/// Whether the backlog's time to live and caps apply to an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Terms {
    Usual,
    /// For what undoes a message that a sink has, or may have.
    Exempt,
}

impl Link {
    pub(super) fn open(
        engine: &Engine,
        name: &str,
        sink: Box<dyn Sink>,
        options: &ForwardOptions,
    ) -> Result<Self> {
        let (backlog, bell) = (Backlog::open(engine, name)?, Arc::new(Bell::new()));
        let mut gate = Gate::default();
        let mut hold = |id, record: Record<'_>| gate.hold(record.key(), id);
        backlog.each_entry(&mut hold)?;
        backlog.each_note(|_, note| {
            if let Record::Owed { pair, .. } = note {
                hold(pair, note);
            }
        })?;
        engine.time().watch(&bell);
        Ok(Self {
            engine: engine.clone(),
            backlog,
            options: options.clone(),
            counters: Counters::default(),
            bell,
            has_backlog: AtomicBool::new(gate.newest().is_some()),
            gate: Mutex::new(gate),
            emptied: Signal::new(),
            is_owed: AtomicBool::new(false),
            sink,
        })
    }

    pub(super) fn name(&self) -> &str {
        self.backlog.entries.name()
    }

    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        self.has_backlog.load(SeqCst)
    }

    #[inline]
    pub(super) fn standing(&self, key: &str) -> Standing {
        if !self.has_backlog() {
            return Standing::Clear;
        }
        let gate = self.gate.lock();
        match (gate.outage(), gate.holds(key)) {
            (Some(cause), is_key_held) => Standing::Down { cause: cause.clone(), is_key_held },
            (None, true) => Standing::Behind,
            (None, false) => Standing::Clear,
        }
    }

    pub(super) fn holds(&self, key: &str) -> bool {
        self.has_backlog() && self.gate.lock().holds(key)
    }

    /// Sends for a caller, and reports a permanent failure.
    #[inline]
    pub(super) fn send(&self, message: &Message<'_>) -> Result<(), SinkError> {
        let answer = self.call(message);
        match &answer {
            Ok(()) => self.counters.sent.add(1),
            Err(error) if error.is_permanent() => {
                self.report(Cause::Permanent(error.clone()), std::slice::from_ref(message));
            }
            Err(_) => {}
        }
        answer
    }

    /// Calls the sink, and applies the user's rule.
    #[inline]
    pub(super) fn call(&self, message: &Message<'_>) -> Result<(), SinkError> {
        let error = match catch_unwind(AssertUnwindSafe(|| self.sink.send(message))) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) if error.is_permanent() => return Err(error),
            Ok(Err(error)) if self.is_refusal(&error) => return Err(error.into_refusal()),
            Ok(Err(error)) => error,
            Err(panic) => {
                let text = format!("the sink {}", Failure::from_panic(panic));
                SinkError::new(SinkErrorKind::Uncertain, text)
            }
        };
        self.counters.failures.add(1);
        Err(error)
    }

    /// Stores an entry in each backlog, in one step. `cause` is a failure that has just come from the
    /// sink. An older one would start the outage again that the processor has ended meanwhile.
    pub(super) fn keep(
        links: &[&Self],
        record: &Record<'_>,
        terms: Terms,
        cause: Option<&SinkError>,
    ) -> Result<()> {
        let ttl = match terms {
            Terms::Usual => record.messages().first().and_then(|message| message.parts().ttl),
            Terms::Exempt => Some(Duration::from_millis(limits::SPAN_MS)),
        };
        let bytes = record.encode();
        let entry = ttl.into_iter().fold(Message::new(&bytes), Message::ttl);
        let each: Vec<_> =
            links.iter().map(|link| (&link.backlog.entries, entry.clone())).collect();
        let ids = links[0].engine.enqueue_each(&each, terms == Terms::Exempt)?;
        links.iter().zip(ids).for_each(|(link, id)| link.hold(record.key(), id, cause));
        Ok(())
    }

    /// As [`keep`](Self::keep), for one sink, and a failure is reported.
    pub(super) fn keep_or_report(
        &self,
        record: &Record<'_>,
        terms: Terms,
        cause: Option<&SinkError>,
    ) -> Result<()> {
        Self::keep(&[self], record, terms, cause)
            .inspect_err(|error| self.report(Cause::NotKept(error.clone()), record.messages()))
    }

    /// Stores a record in the state queue.
    pub(super) fn note(&self, record: &Record<'_>) -> Result<MessageId> {
        let note = (&self.backlog.state, Message::owned(record.encode()));
        Ok(self.engine.enqueue_each(&[note], false)?[0])
    }

    /// Frees the keys of what has left the backlog, which `owed` has not although it is not there.
    /// Returns the newest id that is known to wait.
    pub(super) fn reconcile(&self, owed: Option<MessageId>) -> Result<Option<MessageId>> {
        // Under the lock, so that the look sees every entry whose key is held.
        let mut gate = self.gate.lock();
        let front = self.backlog.next(None)?.map(|first| first.id()).into_iter().chain(owed).min();
        gate.advance(front);
        self.has_backlog.store(front.is_some(), SeqCst);
        if front.is_none() {
            self.emptied.notify_all();
        }
        Ok(gate.newest().max(front))
    }

    pub(super) fn fail(&self, gate: &mut Gate, cause: SinkError) {
        if gate.outage().is_none() {
            tracing::warn!(sink = self.name(), %cause, "the sink is down, and its messages are kept");
        }
        gate.fail(cause, self.options.backoff, self.engine.time().now());
    }

    pub(super) fn report(&self, cause: Cause, messages: &[Message<'_>]) {
        self.counters.count(&cause);
        let report = Report { backlog: self.name(), cause, messages };
        let listener = self.options.on_report.as_ref();
        if listener.is_none_or(|tell| catch_unwind(AssertUnwindSafe(|| tell(&report))).is_err()) {
            tracing::warn!("{report}");
        }
    }

    fn hold(&self, key: &str, id: MessageId, cause: Option<&SinkError>) {
        self.counters.kept.add(1);
        let mut gate = self.gate.lock();
        gate.hold(key, id);
        let was_empty = !self.has_backlog.swap(true, SeqCst);
        // During an outage the processor has its alarm set already.
        if was_empty || gate.outage().is_none() {
            cause.inspect(|&cause| self.fail(&mut gate, cause.clone()));
            self.bell.ring();
        }
    }

    /// A rule that panics loses nothing.
    fn is_refusal(&self, error: &SinkError) -> bool {
        let rule = self.options.is_permanent.as_ref();
        rule.is_some_and(|rule| catch_unwind(AssertUnwindSafe(|| rule(error))).unwrap_or(false))
    }
}
