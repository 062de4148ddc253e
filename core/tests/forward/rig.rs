//! Sinks that do as they are told, and an engine to restart under them.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use leaseq::forward::{
    Backoff, Cause, ForwardOptions, Outbox, Replicator, Report, Sink, SinkError,
};
use leaseq::{Durability, Engine, EngineOptions, ManualClock, Message};
use parking_lot::Mutex;
use tempfile::TempDir;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
/// Longer than anything that works takes.
pub(crate) const AGES: Duration = Duration::from_secs(60);

/// How a sink answers one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Take,
    Fail,
    TimeOut,
    Exists,
    Corrupt,
    Panic,
}

impl Fate {
    pub(crate) fn answer(self) -> Result<(), SinkError> {
        match self {
            Self::Take => Ok(()),
            Self::Fail => Err(SinkError::grpc(14, "no route")),
            Self::TimeOut => Err(SinkError::grpc(4, "too slow")),
            Self::Exists => Err(SinkError::grpc(6, "seen before")),
            Self::Corrupt => Err(SinkError::grpc(15, "bad checksum")),
            // Not `panic!`, which would fill the tests' output.
            Self::Panic => std::panic::resume_unwind(Box::new("out of its mind")),
        }
    }
}

/// Meets its calls with the fates of its script, and then takes everything unless it is down.
#[derive(Clone, Default)]
pub(crate) struct Scripted(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    fates: VecDeque<Fate>,
    is_down: bool,
    calls: usize,
    taken: Vec<Message<'static>>,
}

impl Scripted {
    pub(crate) fn will(&self, fates: &[Fate]) {
        self.0.lock().fates.extend(fates);
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.0.lock().is_down = is_down;
    }

    pub(crate) fn calls(&self) -> usize {
        self.0.lock().calls
    }

    pub(crate) fn messages(&self) -> Vec<Message<'static>> {
        self.0.lock().taken.clone()
    }

    pub(crate) fn taken(&self) -> Vec<String> {
        self.messages().iter().map(text).collect()
    }
}

impl Sink for Scripted {
    fn send(&self, message: &Message<'_>) -> Result<(), SinkError> {
        let mut script = self.0.lock();
        script.calls += 1;
        let usual = if script.is_down { Fate::Fail } else { Fate::Take };
        script.fates.pop_front().unwrap_or(usual).answer()?;
        script.taken.push(message.clone().into_owned());
        Ok(())
    }
}

pub(crate) struct Rig {
    pub(crate) engine: Engine,
    pub(crate) clock: ManualClock,
    pub(crate) sinks: [Scripted; 2],
    /// Manual, with a backoff of a second.
    pub(crate) options: ForwardOptions,
    reports: Arc<Mutex<Vec<String>>>,
    engine_options: EngineOptions,
    pub(crate) dir: TempDir,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Engine::options().durability(Durability::Process))
    }

    pub(crate) fn with(engine_options: EngineOptions) -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let engine_options = engine_options.clock(clock.clone());
        let reports = Arc::new(Mutex::new(Vec::new()));
        let heard = reports.clone();
        let options = ForwardOptions::new().manual(true).backoff(Backoff::fixed(SECOND));
        let options = options.on_report(move |report| heard.lock().push(summary(report)));
        let engine = engine_options.open(dir.path()).unwrap();
        Self { engine, clock, sinks: Default::default(), options, reports, engine_options, dir }
    }

    /// Before the first sink, with the backlog "a".
    pub(crate) fn outbox(&self) -> Outbox {
        Outbox::open_with(&self.engine, "a", self.sinks[0].clone(), &self.options).unwrap()
    }

    /// With the backlogs "a" and "b".
    pub(crate) fn replicator(&self) -> Replicator {
        let [a, b] = self.sinks.clone();
        Replicator::open_with(&self.engine, ("a", a), ("b", b), undo, &self.options).unwrap()
    }

    /// Reopens the engine after `downtime`.
    pub(crate) fn restart(&mut self, downtime: Duration) {
        self.engine.close().unwrap();
        self.clock.advance(downtime);
        self.engine = self.engine_options.open(self.dir.path()).unwrap();
    }

    /// The reports since the last call.
    pub(crate) fn reports(&self) -> Vec<String> {
        mem::take(&mut self.reports.lock())
    }
}

pub(crate) fn undo(message: &Message<'_>) -> Message<'static> {
    Message::owned(format!("undo {}", text(message)))
}

pub(crate) fn text(message: &Message<'_>) -> String {
    String::from_utf8_lossy(message.payload()).into_owned()
}

pub(crate) fn summary(report: &Report<'_>) -> String {
    let cause = match &report.cause {
        Cause::Expired => "expired".to_owned(),
        Cause::Discarded(count) => format!("discarded {count}"),
        Cause::Permanent(error) => format!("{:?}", error.kind()),
        Cause::NotKept(error) => format!("{:?}", error.kind()),
        other => panic!("{other:?} is new"),
    };
    let messages: Vec<String> = report.messages.iter().map(text).collect();
    format!("{} {cause}: {}", report.backlog, messages.join(", "))
}
