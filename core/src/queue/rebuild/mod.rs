//! Building a queue from its records.
//!
//! Any subset of the unsynced records may be missing, and a state record may precede its message within
//! a segment. So nothing here depends on order: removals are final, and the highest version wins.
//! Messages and windows may come in any order of their numbers, and more than once. The caller only has to
//! bring a message before the records that change or remove it.

mod fill;
mod reader;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::record::{Counts, Event, ReadEvent, Stored};
use super::ring::{RUN_SLOTS, ReplayRun};
use super::rules::{Phase, Rules, Seq, State};
use super::state::{Contents, QueueState};
use super::table::{Holder, Table};
use super::waiters::Alarms;
use crate::api::QueueSpec;
use crate::collections::Packed;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Log, Position, Record};

/// What the log has said of one queue so far.
#[derive(Default)]
pub(crate) struct Rebuild {
    /// Runs with a live message, by the number of their first slot.
    runs: BTreeMap<Seq, Run>,
    /// The run last added to or changed, which the next record most likely belongs to as well.
    newest: Option<(Seq, Run)>,
    windows: BTreeMap<Seq, (Box<str>, Holder)>,
    declared: Option<(Box<Rules>, Position)>,
    next_seq: Seq,
    purged_below: Seq,
    discarded: u64,
    logged_counts: Counts,
    /// The note last read, which the next state most likely has as well.
    note: Rc<str>,
}

type States = Packed<State<Rc<str>>>;

struct Run {
    slots: ReplayRun,
    /// The newest state of each live message that has one.
    states: States,
}

/// The start of a number's run, and its index there.
fn locate(seq: Seq) -> (Seq, usize) {
    let index = seq.0 as usize % RUN_SLOTS;
    (Seq(seq.0 - index as u64), index)
}

impl Rebuild {
    /// Takes in a message, or a later copy of one.
    #[inline]
    pub(crate) fn add(&mut self, stored: &Stored<'_>, position: Position) {
        self.mention(stored.seq, 1);
        if self.is_gone(stored.seq) {
            return;
        }
        let (start, index) = locate(stored.seq);
        self.newest_at(start).slots.add(index, stored, position);
    }

    /// Whether a purge has taken this number's message and window, wherever their records are.
    #[inline]
    fn is_gone(&self, seq: Seq) -> bool {
        seq < self.purged_below
    }

    /// Makes the run at `start` the newest, and adds it if need be.
    #[inline]
    fn newest_at(&mut self, start: Seq) -> &mut Run {
        if self.newest.as_ref().is_none_or(|newest| newest.0 != start) {
            self.turn_to(start);
        }
        &mut self.newest.as_mut().expect("`turn_to` has set it").1
    }

    #[cold]
    fn turn_to(&mut self, start: Seq) {
        let empty = || Run { slots: ReplayRun::new(), states: Packed::default() };
        let run = self.runs.remove(&start).unwrap_or_else(empty);
        self.runs.extend(self.newest.take());
        self.newest = Some((start, run));
    }

    /// Whether the message that an event removes or relies on is there, and the original of a copy.
    /// A message whose queue's declaration was lost is not.
    pub(crate) fn supports(&mut self, event: &ReadEvent<'_>, is_copy: bool) -> bool {
        match *event {
            Event::Removed { .. } | Event::ReliedOn { .. } if self.declared.is_none() => false,
            Event::Removed { first, .. } => self.live_run(first).is_some(),
            Event::ReliedOn { seq } => {
                self.live_run(seq).is_some() || self.windows.contains_key(&seq)
            }
            Event::Window { seq, .. } if is_copy => self.windows.contains_key(&seq),
            _ => true,
        }
    }

    /// Whether a message's queue is there, and the original if it is a copy. An original outlasts the
    /// sync of its copy, so one that is missing was lost, perhaps with a transaction around it.
    pub(crate) fn supports_message(&mut self, stored: &Stored<'_>, is_copy: bool) -> bool {
        if is_copy { self.live_run(stored.seq).is_some() } else { self.declared.is_some() }
    }

    /// Takes in an event. Those that change or remove messages wait until their segment's messages are in.
    pub(crate) fn apply(&mut self, event: ReadEvent<'_>, record: &Record<'_>) {
        match event {
            Event::Removed { first, count } => {
                self.mention(first, count);
                (0..count).for_each(|step| self.remove(first.plus(step)));
            }
            Event::Leased { first, count, deadline, consumer } => {
                let consumer = (!consumer.is_empty()).then(|| self.share(consumer.as_bytes()));
                let state = State::first_lease(record.epoch(), deadline, None).with_note(consumer);
                (0..count).for_each(|step| _ = self.change(first.plus(step), &state));
            }
            Event::Changed { seq, state } => {
                self.apply_state(seq, &state.with_note(state.note.map(str::as_bytes)));
            }
            Event::Declared { rules, next_seq, discarded } => {
                self.mention(next_seq, 0);
                self.discarded = self.discarded.max(discarded);
                self.declared = Some((rules, record.position()));
            }
            Event::Dropped => *self = Self::default(),
            Event::Counted(counts) => {
                self.mention(counts.next_seq, 0);
                self.discarded = self.discarded.max(counts.discarded);
                self.purge(counts.purged_below);
                self.logged_counts = self.logged_counts.max(counts);
            }
            Event::ReliedOn { .. } => {}
            Event::Purged { below } => self.purge(below),
            Event::Window { seq, epoch, until, key } => {
                self.mention(seq, 1);
                if !self.is_gone(seq) {
                    self.windows.insert(seq, (key.into(), Holder { seq, epoch, until }));
                }
            }
            Event::Discarded { total } => self.discarded = self.discarded.max(total),
        }
    }

    /// Takes in the state from a well-formed record. False if its message is not there.
    #[inline]
    pub(crate) fn apply_state(&mut self, seq: Seq, state: &State<&[u8]>) -> bool {
        let state = state.with_note(state.note.map(|note| self.share(note)));
        self.change(seq, &state)
    }

    /// Whether a message with this state mostly stays for long.
    #[inline]
    pub(crate) fn is_lasting(state: &State<&[u8]>) -> bool {
        matches!(state.phase, Phase::Dead | Phase::Delayed)
    }

    /// Gives a queue whose declaration was lost to damage another, if it has messages.
    pub(crate) fn declare_lost(&mut self, spec: QueueSpec) -> bool {
        let is_lost = self.declared.is_none() && (self.newest.is_some() || !self.runs.is_empty());
        if is_lost {
            self.declared = Some((Box::new(Rules::new(spec, false)), Position::default()));
        }
        is_lost
    }

    /// `None` if the queue was dropped, or never declared.
    pub(crate) fn finish(
        mut self,
        number: u32,
        log: &Arc<Log>,
        alarms: &Arc<Alarms>,
    ) -> Result<Option<Arc<QueueState>>> {
        let Some((rules, declared_at)) = self.declared.take() else {
            return Ok(None);
        };
        if self.next_seq.0 >= Seq::LIMIT.0 / 2 {
            // No queue counts that far in centuries, and past the limit its records could not be read.
            let (name, directory) = (rules.spec.name(), log.directory());
            let text = format!(
                "queue {name:?} in {} has a message number that no engine gives out; restore a backup",
                directory.display()
            );
            return Err(Error::new(ErrorKind::Damaged, text));
        }
        let now = log.time.now().millis();
        let (mut table, held) = Table::load(|table| {
            let windows = std::mem::take(&mut self.windows).into_values();
            for (key, holder) in windows.filter(|(_, holder)| now < { holder.until }) {
                table.restore_window(&key, holder);
            }
            self.runs.extend(self.newest.take());
            fill::fill_table(&mut self.runs, table, log)
        });
        (table.declared_at, table.discarded) = (declared_at, self.discarded);
        (table.purged_below, table.logged_counts) = (self.purged_below, self.logged_counts);
        let ring = ReplayRun::into_ring(
            self.runs.into_iter().map(|(start, run)| (start, run.slots)),
            self.next_seq,
        );
        let contents = Contents { ring, table, held: held? };
        Ok(Some(QueueState::with(number, *rules, contents, log.clone(), alarms.clone())))
    }

    /// Numbers that any record names are never used again.
    #[inline]
    fn mention(&mut self, first: Seq, count: usize) {
        self.next_seq = self.next_seq.max(first.plus(count));
    }

    #[inline]
    fn share(&mut self, note: &[u8]) -> Rc<str> {
        if self.note.as_bytes() != note {
            self.note = String::from_utf8_lossy(note).into();
        }
        self.note.clone()
    }

    #[inline]
    fn live_run(&mut self, seq: Seq) -> Option<&mut Run> {
        let (start, index) = locate(seq);
        let run = match &mut self.newest {
            Some((newest, run)) if *newest == start => run,
            _ => self.runs.get_mut(&start)?,
        };
        run.slots.is_live(index).then_some(run)
    }

    /// False if the message is not there.
    #[inline(always)]
    fn change(&mut self, seq: Seq, state: &State<Rc<str>>) -> bool {
        self.mention(seq, 1);
        if self.live_run(seq).is_none() {
            return false;
        }
        let (start, index) = locate(seq);
        let run = self.newest_at(start);
        run.slots.send_to_table(index);
        match run.states.get_mut(index) {
            Some(known) if known.version > state.version => {}
            Some(known) => *known = state.clone(),
            None => _ = run.states.insert(index, state.clone()),
        }
        true
    }

    fn remove(&mut self, seq: Seq) {
        let (start, index) = locate(seq);
        let Some(run) = self.live_run(seq) else { return };
        if run.slots.vacate(index) {
            run.states.remove(index);
        }
        if run.slots.is_empty() && self.newest.take_if(|newest| newest.0 == start).is_none() {
            self.runs.remove(&start);
        }
    }

    fn purge(&mut self, below: Seq) {
        self.mention(below, 0);
        self.purged_below = self.purged_below.max(below);
        let (start, index) = locate(below);
        self.runs.extend(self.newest.take());
        self.runs = self.runs.split_off(&start);
        (0..index).for_each(|step| self.remove(start.plus(step)));
        self.windows = self.windows.split_off(&below);
    }
}
