//! One sink with its backlog: what callers and the processor share.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use super::backlog::{Backlog, EXEMPT, UNSENT, may_be_owed};
use super::failure::SinkError;
use super::nesting::{Activity, Nesting};
use super::options::ForwardOptions;
use super::record::BacklogRecord;
use super::report::{Cause, Counters, Report};
use super::sink::Sink;
use super::status::SinkStatus;
use crate::admission::isolate;
use crate::api::{Message, MessageId, StoredMessage};
use crate::error::{ErrorKind, Result};
use crate::handles::Engine;
use crate::limits;
use crate::log::SpaceClass;
use crate::queue::calls::plan::Caps;
use crate::sync::contain::contain;
use crate::sync::locks::{Mutex, MutexGuard, RwLock};
use crate::sync::notify::Notify;
use crate::sync::signal::Signal;

pub(super) struct Link {
    pub(super) engine: Engine,
    pub(super) backlog: Backlog,
    pub(super) options: ForwardOptions,
    pub(super) counters: Counters,
    /// Wakes the processor's thread.
    pub(super) wakeup: Arc<Notify>,
    pub(super) status: Mutex<SinkStatus>,
    pub(super) emptied: Signal,
    /// Whether a pair has moved to the state queue, for the counters alone.
    pub(super) is_owed: AtomicBool,
    /// Whether anything is kept. It changes only under the lock of `status`, and is all that a healthy
    /// send reads.
    has_backlog: AtomicBool,
    /// Held for writing while an exempt entry is enqueued, and for reading while any other is. Until
    /// `last_exempt` names the new entry, another enqueue at the cap could discard it.
    exempt_lock: RwLock<()>,
    sink: Box<dyn Sink>,
}

/// Whether a new message may go to the sink now.
pub(super) enum SendPath {
    /// It may go straight to the sink.
    Direct,
    /// The sink is catching up, and has kept messages with its key.
    Behind,
    /// The sink is down.
    Down { cause: SinkError, is_key_held: bool },
}

/// Whether the backlog's time to live and caps apply to an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bounds {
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
        let (backlog, wakeup) = (Backlog::open(engine, name)?, Arc::new(Notify::new()));
        let mut status = SinkStatus::default();
        // Version 0.1.0 kept pairs that may be owed under the backlog's time to live, with no header.
        let mut can_owed_expire = false;
        let mut spare = |stored: &StoredMessage, entry: &BacklogRecord<'_>| {
            let (is_exempt, is_owed) =
                (stored.header(EXEMPT).is_some(), may_be_owed(stored, entry));
            can_owed_expire |= is_owed && !is_exempt && stored.first_expiry().is_some();
            (is_exempt || is_owed).then(|| stored.id())
        };
        backlog.each_entry(|stored, entry| {
            status.hold(entry.key(), stored.id());
            status.last_exempt = status.last_exempt.max(spare(stored, &entry));
        })?;
        backlog.each_dead_page(|page| {
            let spared = page.iter().map(|(dead, entry)| spare(dead, entry));
            status.last_exempt = spared.fold(status.last_exempt, Ord::max);
            Ok(())
        })?;
        if can_owed_expire {
            match backlog.keep_expired(engine) {
                // The resends must start all the same, since they are what makes room.
                Err(error) if error.kind() == ErrorKind::Full => {}
                outcome => outcome?,
            }
        }
        backlog.each_note(|_, note| {
            if let BacklogRecord::Resending { pair, .. } | BacklogRecord::Owed { pair, .. } = note {
                status.hold(note.key(), pair);
            }
        })?;
        engine.time().watch(&wakeup);
        Ok(Self {
            engine: engine.clone(),
            backlog,
            options: options.clone(),
            counters: Counters::default(),
            wakeup,
            has_backlog: AtomicBool::new(status.newest().is_some()),
            status: Mutex::new(status),
            emptied: Signal::new(),
            is_owed: AtomicBool::new(false),
            exempt_lock: RwLock::new(()),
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
    pub(super) fn send_path(&self, key: &str) -> SendPath {
        if !self.has_backlog() {
            return SendPath::Direct;
        }
        let status = self.status.lock();
        match (status.outage(), status.holds(key)) {
            (Some(cause), is_key_held) => SendPath::Down { cause: cause.clone(), is_key_held },
            (None, true) => SendPath::Behind,
            (None, false) => SendPath::Direct,
        }
    }

    pub(super) fn holds(&self, key: &str) -> bool {
        self.has_backlog() && self.status.lock().holds(key)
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
        let error = match isolate::catch(|| self.sink.send(message)) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) if error.is_permanent() => return Err(error),
            Ok(Err(error)) if self.is_rejection(&error) => return Err(error.into_rejection()),
            Ok(Err(error)) => error,
            Err(panic) => SinkError::uncertain(format!("the sink {panic}")),
        };
        self.counters.failures.add(1);
        Err(error)
    }

    /// Stores an entry in each backlog, in one step. `cause` is a failure that has just come from the
    /// sink. An older one would start the outage again that the processor has ended meanwhile.
    pub(super) fn keep(
        links: &[&Self],
        record: &BacklogRecord<'_>,
        bounds: Bounds,
        cause: Option<&SinkError>,
    ) -> Result<()> {
        let (entry, is_exempt) = (Message::owned(record.encode()), bounds == Bounds::Exempt);
        let entry = if is_exempt {
            entry.ttl(Duration::from_millis(limits::SPAN_MS)).header(EXEMPT, "")
        } else {
            let ttl = record.messages().first().and_then(|message| message.parts().ttl);
            let unsent = matches!(record, BacklogRecord::Pair(_)).then_some(UNSENT);
            let entry = unsent.into_iter().fold(entry, |entry, name| entry.header(name, ""));
            ttl.into_iter().fold(entry, Message::ttl)
        };
        let (mut guards, mut each) = (Vec::new(), Vec::new());
        for link in links {
            let lock = &link.exempt_lock;
            guards.push((is_exempt.then(|| lock.write()), (!is_exempt).then(|| lock.read())));
            let caps = match link.status.lock().last_exempt {
                _ if is_exempt => Caps::Ignored,
                Some(_) => Caps::Sparing,
                None => Caps::AsDeclared,
            };
            each.push((&link.backlog.entries, entry.clone(), caps));
        }
        let ids = links[0].engine.enqueue_each(&each, SpaceClass::Grow)?;
        for (link, &id) in links.iter().zip(&ids).filter(|_| is_exempt) {
            link.status.lock().last_exempt = Some(id);
        }
        drop(guards);
        for (link, id) in links.iter().zip(ids) {
            link.counters.kept.add(1);
            link.hold(record.key(), id, cause);
        }
        Ok(())
    }

    /// As [`keep`](Self::keep), for one sink, and a failure is reported.
    pub(super) fn keep_or_report(
        &self,
        record: &BacklogRecord<'_>,
        bounds: Bounds,
        cause: Option<&SinkError>,
    ) -> Result<()> {
        Self::keep(&[self], record, bounds, cause)
            .inspect_err(|error| self.report(Cause::NotKept(error.clone()), record.messages()))
    }

    /// Stores a record in the state queue. With `SpaceClass::Settle` it must take the place of an entry.
    pub(super) fn note(&self, record: &BacklogRecord<'_>, class: SpaceClass) -> Result<MessageId> {
        let note = (&self.backlog.state, Message::owned(record.encode()), Caps::AsDeclared);
        Ok(self.engine.enqueue_each(&[note], class)?[0])
    }

    /// Frees the keys of the entries that have left the backlog, and returns the newest id that is known
    /// to wait. `owed` is a pair that has left but whose compensation is unsent, so its key stays held.
    pub(super) fn reconcile(&self, owed: Option<MessageId>) -> Result<Option<MessageId>> {
        // A peek first applies all that has expired, which sends must not wait for. After this one,
        // little is left for the one under the lock, which meets any error again.
        drop(self.backlog.next(None));
        loop {
            // Lock before the peek. Otherwise an entry could be kept, and its key held, after a peek that
            // found nothing, and `advance` would free that key for a later message to overtake it.
            let mut status = self.status.lock();
            let first = self.backlog.next(None);
            let front = match first {
                // The backlog has been dropped, so nothing is left to overtake.
                Err(error) if error.kind() == ErrorKind::NoQueue => {
                    self.free_all(status);
                    return Err(error);
                }
                first => first?.map(|first| first.id()).into_iter().chain(owed).min(),
            };
            let Some(front) = front else {
                self.free_all(status);
                self.emptied.notify_all();
                return Ok(None);
            };
            self.has_backlog.store(true, SeqCst);
            if status.advance(front) {
                return Ok(status.newest().max(Some(front)));
            }
            MutexGuard::unlock_fair(status);
        }
    }

    /// Frees every key, and their memory after unlocking. The outage is over too: nothing is left to
    /// probe the sink with but the next send.
    fn free_all(&self, mut status: MutexGuard<'_, SinkStatus>) {
        let ended = mem::take(&mut *status);
        self.has_backlog.store(false, SeqCst);
        drop(status);
        drop(ended);
    }

    /// Unlocks `status` before it logs: a log subscriber may send, and would deadlock on it.
    pub(super) fn fail(&self, mut status: MutexGuard<'_, SinkStatus>, cause: &SinkError) {
        let is_new = status.fail(cause.clone(), self.options.backoff, self.engine.time().now());
        drop(status);
        if is_new {
            contain(|| {
                tracing::warn!(sink = self.name(), %cause, "the sink is down, and its messages are kept");
            });
        }
    }

    /// The listener may send, and that send may fail and be reported in turn, without end. So a report
    /// from inside the listener is only logged, and one from inside that log call is only counted.
    pub(super) fn report(&self, cause: Cause, messages: &[Message<'_>]) {
        self.counters.count(&cause);
        let nesting = Nesting::enter(Activity::Reporting(self.backlog.entries.identity()));
        let report = Report { backlog: self.name(), cause, messages };
        let listener = self.options.on_report.as_ref().filter(|_| nesting.depth == 0);
        if listener.is_none_or(|tell| isolate::catch(|| tell(&report)).is_err())
            && nesting.depth < 2
        {
            contain(|| {
                tracing::warn!("{report}");
            });
        }
    }

    /// Makes later messages with `key` wait for the entry `id`. `cause` is as for [`keep`](Self::keep).
    pub(super) fn hold(&self, key: &str, id: MessageId, cause: Option<&SinkError>) {
        let mut status = self.status.lock();
        status.hold(key, id);
        let was_empty = !self.has_backlog.swap(true, SeqCst);
        // During an outage the processor wakes at `retry_at`, and there is nothing to do sooner.
        if was_empty || status.outage().is_none() {
            if let Some(cause) = cause {
                self.fail(status, cause);
            }
            self.wakeup.notify();
        }
    }

    /// A rule that panics counts as false, so the message is kept and not lost.
    fn is_rejection(&self, error: &SinkError) -> bool {
        let rule = self.options.is_permanent.as_ref();
        rule.is_some_and(|rule| isolate::catch(|| rule(error)).unwrap_or(false))
    }
}
