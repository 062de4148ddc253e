//! An engine beside its model, and how one call is made on both.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Debug};
use std::hash::Hash;
use std::time::{SystemTime, UNIX_EPOCH};

use tracing::subscriber::DefaultGuard;

use super::callbacks::{Panicking, Sleeper};
use super::coverage::{Activity, Kind};
use super::dice::Dice;
use super::disk::Disk;
use super::flow_calls::SET;
use super::ledger::{Cause, Ledger, Step, SubjectPart};
use super::model::{Model, Name, Serial, Subject};
use super::plain_queue::ms;
use crate::engine::upkeep::Manual;
use crate::{
    Durability, Engine, ManualClock, MessageId, Queue, QueueSet, Receipt, Result, Stream,
    StreamPosition,
};

pub(super) struct World {
    pub(super) dice: Dice,
    pub(super) disk: Disk,
    pub(super) clock: ManualClock,
    /// `None` between two lives.
    pub(super) engine: Option<Engine>,
    /// The shipped scheduler, whose steps are the engine's only upkeep beside the forced rounds.
    pub(super) upkeep: Option<Manual>,
    pub(super) durability: Durability,
    pub(super) model: Model,
    pub(super) ledger: Ledger,
    pub(super) ids: Issued<MessageId>,
    pub(super) receipts: Issued<Receipt>,
    pub(super) positions: Issued<StreamPosition>,
    /// Whether callers go away once their records are written, as when a future is dropped.
    pub(super) is_hasty: bool,
    /// Since the engine last opened.
    pub(super) has_lost_power: bool,
    pub(super) last_drop: Step,
    /// What the call in progress has to tell the ledger.
    pub(super) remarks: Vec<Remark>,
    /// How far the wall clock has been ahead of the model's time, from the last sync on.
    pub(super) wall_offsets: Vec<i64>,
    pub(super) sleepers: Vec<Sleeper>,
    /// At most one for each stream.
    pub(super) followers: HashMap<Name, crate::Follower>,
    /// It outlasts the engine's lives.
    pub(super) set: QueueSet,
    /// Every message from which another has taken its key.
    pub(super) outdone: HashSet<Serial>,
    is_verbose: bool,
    _subscriber: DefaultGuard,
}

/// What a call promises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guarantee {
    /// All or nothing, with a wait in `Disk` mode.
    Whole,
    /// The same, but a crash may keep some of its parts.
    Parts,
    /// The same, and even a call that fails may have done some.
    Some,
    /// The same, with no wait.
    SomeUnawaited,
    /// No wait. The model follows the engine's answer, where otherwise it goes first.
    Lease,
    /// It changes nothing that a caller can see.
    Nothing(Activity),
    /// Everything before it survives a power cut.
    Sync(Activity),
}

pub(super) enum Remark {
    Restates(Subject),
    ReliesOn(SubjectPart),
    /// The answer says that this is stored.
    Shows(SubjectPart),
}

/// The life in which a call was made has ended.
pub(super) struct Restarted;

/// All the names of one kind that were ever given out.
pub(super) struct Issued<T> {
    pub(super) in_order: Vec<T>,
    pub(super) by_serial: HashMap<Serial, T>,
    seen: HashSet<T>,
}

impl<T: Copy + Eq + Hash + Debug> Issued<T> {
    fn new() -> Self {
        Self { in_order: Vec::new(), by_serial: HashMap::new(), seen: HashSet::new() }
    }

    pub(super) fn add(&mut self, new: T) {
        assert!(self.seen.insert(new), "{new:?} was given out twice");
        self.in_order.push(new);
    }

    /// Takes in the name of a message or an event, or checks it if it is known.
    pub(super) fn learn(&mut self, serial: Serial, name: T) {
        match self.by_serial.insert(serial, name) {
            Some(known) => assert_eq!(name, known, "number {serial} has changed its name"),
            None => self.add(name),
        }
    }
}

pub(super) fn unix_ms(time: SystemTime) -> u64 {
    ms(time.duration_since(UNIX_EPOCH).unwrap())
}

impl World {
    pub(super) fn new(mut dice: Dice, is_verbose: bool) -> Self {
        // The engine draws the versions of followers' positions from the thread's generator.
        fastrand::seed(dice.seed());
        let clock = ManualClock::new();
        clock.reboot();
        let disk = Disk::new(dice.seed());
        let mut this = Self {
            _subscriber: tracing::subscriber::set_default(Panicking(disk.clone())),
            disk,
            wall_offsets: vec![0],
            sleepers: Vec::new(),
            followers: HashMap::new(),
            set: QueueSet::weighted(SET).unwrap(),
            outdone: HashSet::new(),
            engine: None,
            upkeep: None,
            durability: Durability::Disk,
            model: Model::new(unix_ms(clock.now())),
            ledger: Ledger::default(),
            ids: Issued::new(),
            receipts: Issued::new(),
            positions: Issued::new(),
            is_hasty: false,
            has_lost_power: false,
            last_drop: 0,
            remarks: Vec::new(),
            dice,
            clock,
            is_verbose,
        };
        this.restart();
        this
    }

    #[cfg(test)]
    pub(super) fn coverage(&self) -> super::coverage::Coverage {
        self.disk.count(|coverage| coverage.clone())
    }

    pub(super) fn note(&self, what: fmt::Arguments<'_>) {
        if self.is_verbose {
            println!("{} after step {}: {what}", self.model.now, self.ledger.attempted);
        }
    }

    pub(super) fn engine(&self) -> &Engine {
        self.engine.as_ref().unwrap()
    }

    pub(super) fn queue(&self, name: Name) -> Queue {
        self.engine().queue(name).unwrap()
    }

    pub(super) fn stream(&self, name: Name) -> Stream {
        self.engine().stream(name).unwrap()
    }

    /// Makes a call, which compares its own answers, and passes on any error that the model has not
    /// foreseen. Only the disk may cause one.
    pub(super) fn call(
        &mut self,
        guarantee: Guarantee,
        call: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<(), Restarted> {
        let (before, refusals) = (self.model.clone(), self.disk.refusals());
        self.remarks.clear();
        let outcome = call(self);
        let is_running = self.disk.crashed().is_none() && self.engine().queues().is_ok();
        if let Err(error) = &outcome {
            self.note(format_args!("failed: {error}"));
            assert!(self.disk.refusals() > refusals, "{error}");
            if is_running && matches!(guarantee, Guarantee::Whole | Guarantee::Parts) {
                self.model = before;
                return Ok(());
            }
        }
        self.record(&before, guarantee);
        if outcome.is_ok() && self.disk.crashed().is_none() {
            self.keep(guarantee);
        }
        if is_running
            && (outcome.is_ok() || !matches!(guarantee, Guarantee::Some | Guarantee::SomeUnawaited))
        {
            self.ledger.returned = self.ledger.attempted;
            return Ok(());
        }
        self.give_up(match guarantee {
            Guarantee::Nothing(activity) | Guarantee::Sync(activity) => activity,
            _ => Activity::Call,
        });
        Err(Restarted)
    }

    /// Notes what the clock, or the showing of what was hidden, does to the model.
    pub(super) fn reach(&mut self, subjects: &[Subject]) {
        subjects.iter().for_each(|&subject| self.model.reach(subject));
        self.ledger.record(&self.model, subjects, Cause::Clock);
    }

    pub(super) fn reach_all(&mut self) {
        self.reach(&Subject::all().collect::<Vec<_>>());
    }

    pub(super) fn record(&mut self, before: &Model, guarantee: Guarantee) {
        let subjects = self.model.touched_since(before);
        self.outdone.extend(self.model.queues.values().flat_map(|queue| &queue.outdone));
        let cause = if guarantee == Guarantee::Whole { Cause::Whole } else { Cause::Piecewise };
        self.ledger.record(&self.model, &subjects, cause);
        for remark in &self.remarks {
            match *remark {
                Remark::Restates(subject) => self.ledger.restate(subject),
                Remark::ReliesOn(message) if self.ledger.attempted > self.ledger.returned => {
                    self.ledger.rely_on(message);
                }
                _ => {}
            }
        }
        self.reach(&subjects);
    }

    /// Holds the engine to the promise of a call that has returned.
    fn keep(&mut self, guarantee: Guarantee) {
        let waits = self.durability == Durability::Disk && !self.is_hasty;
        let has_changed = self.ledger.attempted > self.ledger.returned;
        self.ledger.returned = self.ledger.attempted;
        if has_changed && !self.is_hasty {
            self.disk.count(|coverage| coverage.count(Kind::ConfirmedChange));
        }
        let is_durable = match guarantee {
            Guarantee::Whole | Guarantee::Parts | Guarantee::Some => waits && has_changed,
            Guarantee::SomeUnawaited | Guarantee::Lease | Guarantee::Nothing(_) => false,
            Guarantee::Sync(_) => true,
        };
        if is_durable {
            self.ledger.durable = self.ledger.attempted;
            self.confirm_wall_clock();
        }
        for remark in self.remarks.iter().filter(|_| waits) {
            if let Remark::Shows(place) = *remark {
                self.ledger.confirm(place);
            }
        }
    }
}
