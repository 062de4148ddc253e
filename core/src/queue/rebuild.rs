//! Building a queue from its records.
//!
//! Any subset of the unsynced records may be missing, and a state record may precede its message within
//! a segment. So nothing here depends on order: removals are final, and the highest version wins.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::{Counts, Event, Stored};
use super::ring::{RUN_SLOTS, ReplayRun};
use super::rules::{Amount, Rules, Seq, State};
use super::state::{Contents, QueueState};
use super::table::{Entry, Holder, Table};
use super::waiters::Alarms;
use crate::api::QueueSpec;
use crate::clock::Millis;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Log, Position, Record};
use crate::sync::shim::pin;

/// What the log has said of one queue so far.
#[derive(Default)]
pub(crate) struct Rebuild {
    /// Runs with a live message, by the number of their first slot.
    runs: BTreeMap<Seq, ReplayRun>,
    /// The run last added to, which the next message most likely belongs to as well.
    newest: Option<(Seq, ReplayRun)>,
    states: BTreeMap<Seq, State>,
    windows: BTreeMap<Seq, (Arc<str>, Holder)>,
    declared: Option<(Box<Rules>, Position)>,
    next_seq: Seq,
    purged_below: Seq,
    discarded: u64,
    logged_counts: Counts,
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
        let (start, index) = locate(stored.seq);
        let run = match &mut self.newest {
            Some((newest, run)) if *newest == start => run,
            _ => self.turn_to(start),
        };
        run.add(index, stored, position);
    }

    /// Makes the run at `start` the newest.
    #[cold]
    fn turn_to(&mut self, start: Seq) -> &mut ReplayRun {
        let run = self.runs.remove(&start).unwrap_or_else(ReplayRun::new);
        self.runs.extend(self.newest.take());
        &mut self.newest.insert((start, run)).1
    }

    /// Whether the message that an event removes or relies on is there, and the original of a copy.
    /// A message whose queue's declaration was lost is not.
    pub(crate) fn supports(&mut self, event: &Event<'_, Box<Rules>, State>, is_copy: bool) -> bool {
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
    pub(crate) fn apply(&mut self, event: Event<'_, Box<Rules>, State>, record: &Record<'_>) {
        match event {
            Event::Removed { first, count } => {
                self.mention(first, count);
                (0..count).for_each(|step| self.remove(first.plus(step)));
            }
            Event::Leased { first, count, deadline, consumer } => {
                let consumer = (!consumer.is_empty()).then(|| Arc::from(consumer));
                let state = State::first_lease(record.epoch(), deadline, consumer);
                (0..count).for_each(|step| self.change(first.plus(step), &state));
            }
            Event::Changed { seq, state } => self.change(seq, &state),
            Event::Declared { rules, next_seq, discarded } => {
                self.mention(next_seq, 0);
                self.discarded = self.discarded.max(discarded);
                self.declared = Some((rules, record.position()));
            }
            Event::Dropped | Event::ReliedOn { .. } => {}
            Event::Counted(counts) => {
                self.mention(counts.next_seq, 0);
                self.discarded = self.discarded.max(counts.discarded);
                self.purge(counts.purged_below);
                self.logged_counts = self.logged_counts.max(counts);
            }
            Event::Purged { below } => self.purge(below),
            Event::Window { seq, epoch, until, key } => {
                self.mention(seq, 1);
                let holder = Holder { seq, epoch, until };
                self.windows.insert(seq, (key.into(), holder));
            }
            Event::Discarded { total } => self.discarded = self.discarded.max(total),
        }
    }

    /// Gives a queue whose declaration was lost to damage another, if it has messages.
    pub(crate) fn declare_lost(&mut self, spec: QueueSpec) -> bool {
        let is_lost = self.declared.is_none() && (self.newest.is_some() || !self.runs.is_empty());
        if is_lost {
            self.declared = Some((Box::new(Rules::new(spec, false)), Position::default()));
        }
        is_lost
    }

    /// `None` if the queue was never declared.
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
        let mut table = Table::default();
        (table.declared_at, table.discarded) = (declared_at, self.discarded);
        let now = log.time.now().millis();
        let mut windows: Vec<_> = std::mem::take(&mut self.windows).into_values().collect();
        windows.sort_by_key(|window| window.1.until);
        for (key, holder) in windows {
            if holder.until > now {
                table.restore_window(key, holder);
            }
        }
        let held = self.fill_table(&mut table, &rules, log)?;
        let ring = ReplayRun::into_ring(self.runs, self.next_seq);
        let contents = Contents {
            ring,
            table,
            held,
            purged_below: self.purged_below,
            logged_counts: self.logged_counts,
        };
        Ok(Some(QueueState::with(number, *rules, contents, log.clone(), alarms.clone())))
    }

    /// Moves to the table what the ring cannot hold, or would waste a run on. Returns all that the
    /// queue holds.
    fn fill_table(&mut self, table: &mut Table, rules: &Rules, log: &Log) -> Result<Amount> {
        self.runs.extend(self.newest.take());
        let last = self.runs.last_key_value().map(|last| *last.0);
        let mut held = Amount::default();
        for (&start, run) in &mut self.runs {
            held += run.held();
            for (index, position) in run.take_tabled(Some(start) != last) {
                let seq = start.plus(index);
                let guard = pin();
                let stored =
                    log.read_unverified(position, &guard).and_then(|record| Stored::read(&record));
                let stored = stored.ok_or_else(|| log.damaged(position))?;
                let entry = entry(&stored, position, self.states.remove(&seq), table);
                table.insert(seq, entry, rules);
            }
        }
        table.take_news();
        Ok(held)
    }

    /// Numbers that any record names are never used again.
    #[inline]
    fn mention(&mut self, first: Seq, count: usize) {
        self.next_seq = self.next_seq.max(first.plus(count));
    }

    fn live_run(&mut self, seq: Seq) -> Option<&mut ReplayRun> {
        let (start, index) = locate(seq);
        let run = match &mut self.newest {
            Some((newest, run)) if *newest == start => run,
            _ => self.runs.get_mut(&start)?,
        };
        run.is_live(index).then_some(run)
    }

    fn change(&mut self, seq: Seq, state: &State) {
        self.mention(seq, 1);
        let Some(run) = self.live_run(seq) else { return };
        run.send_to_table(locate(seq).1);
        if self.states.get(&seq).is_none_or(|known| known.version <= state.version) {
            self.states.insert(seq, state.clone());
        }
    }

    fn remove(&mut self, seq: Seq) {
        let (start, index) = locate(seq);
        let Some(run) = self.live_run(seq) else { return };
        let was_tabled = run.vacate(index);
        if run.is_empty() && self.newest.take_if(|newest| newest.0 == start).is_none() {
            self.runs.remove(&start);
        }
        if was_tabled {
            self.states.remove(&seq);
        }
    }

    fn purge(&mut self, below: Seq) {
        self.mention(below, 0);
        self.purged_below = self.purged_below.max(below);
        let (start, index) = locate(below);
        self.runs.extend(self.newest.take());
        self.runs = self.runs.split_off(&start);
        (0..index).for_each(|step| self.remove(start.plus(step)));
        self.states = self.states.split_off(&below);
        self.windows = self.windows.split_off(&below);
    }
}

fn entry(
    stored: &Stored<'_>,
    position: Position,
    state: Option<State>,
    table: &mut Table,
) -> Box<Entry> {
    let attributes = stored.attributes;
    let initial = State::new(attributes.deliver_at(), attributes.expires_at());
    let state = match state {
        Some(state) if state.expires_at == Millis(0) => {
            State { expires_at: initial.expires_at, ..state }
        }
        Some(state) => state,
        None => initial,
    };
    let mut entry = table.entry(position, stored.size(), stored.priority, state);
    let key = attributes.dedupe_key().map(|key| table.hashed(key));
    table.register_group_and_key(stored.seq, stored.epoch, &mut entry, attributes.group(), key);
    entry
}
