//! An engine's schedules in memory, and the steps that change them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::slice;
use std::sync::Arc;

use super::record;
use super::spec::{Schedule, Scheduled};
use super::timing::{Advance, RETRY_MS, Timing};
use crate::api::{Message, MessageId, Peeked};
use crate::call::{Done, FirstNow, Stall, Step, atomic_commit};
use crate::clock::Millis;
use crate::engine::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::log::Ticket;
use crate::queue::calls::plan::{Part, Plan};
use crate::queue::{QueueState, calls};
use crate::sync::locks::Mutex;
use crate::sync::notify::Notify;
use crate::sync::shim::pin;

pub(crate) struct Schedules {
    /// Taken before the catalog's lock and any queue's.
    book: Mutex<Book>,
    /// A wall time, as are all here.
    opened_at: Millis,
    /// Notified when the first tick may have become earlier.
    pub(crate) changed: Arc<Notify>,
}

#[derive(Default)]
struct Book {
    by_name: BTreeMap<String, Arc<Entry>>,
    /// By `Entry::try_at`.
    by_time: BTreeSet<(Millis, String)>,
}

#[derive(Clone)]
struct Entry {
    schedule: Schedule,
    /// An error if this build or this machine cannot read what another has stored, such as a zone.
    timing: Result<Timing>,
    next_at: Millis,
    /// After `next_at` if that tick has been refused.
    try_at: Millis,
    refusal: Option<Error>,
}

impl Schedules {
    pub(crate) fn new(opened_at: Millis, changed: Arc<Notify>) -> Self {
        Self { book: Mutex::default(), opened_at, changed }
    }

    /// Takes in the stored schedules, oldest first. Returns those that a later one outdates, which only damage leaves.
    pub(crate) fn load(&self, stored: &[Peeked]) -> Result<Vec<MessageId>> {
        let (mut book, mut newest, mut outdated) = (self.book.lock(), BTreeMap::new(), Vec::new());
        for message in stored {
            let name = message.dedupe_key().unwrap_or_default();
            let unreadable = || {
                Error::new(
                    ErrorKind::Damaged,
                    format!("schedule {name:?} cannot be read; restore a backup"),
                )
            };
            let (schedule, next_at) =
                record::decode(name, message.payload()).ok_or_else(unreadable)?;
            let timing = schedule.checked(limits::BATCH_BYTES);
            book.insert(Entry::new(schedule, timing, next_at));
            outdated.extend(newest.insert(name, message.id()));
        }
        Ok(outdated)
    }

    pub(crate) fn set(&self, shared: &Shared, schedule: &Schedule) -> Step<Done<()>> {
        let (timing, now) =
            (schedule.checked(shared.max_payload_bytes())?, shared.log.time.wall_now());
        shared.catalog.named(&schedule.0.queue).map_err(|error| schedule.named(error))?;
        let mut book = self.book.lock();
        let old = book.by_name.get(schedule.name());
        if old.is_some_and(|old| old.schedule == *schedule) {
            return Ok(shared.log.commit().into());
        }
        let next_at =
            schedule.next_when_set(&timing, old.map(|old| (&old.schedule, old.next_at)), now)?;
        let count = book.by_name.len() + usize::from(old.is_none());
        limits::at_most("a schedule count", count, limits::SCHEDULES, "schedules")?;
        let ticket = store(shared, schedule, next_at, None)?;
        book.insert(Entry::new(schedule.clone(), Ok(timing), next_at));
        self.changed.notify();
        Ok(ticket.into())
    }

    pub(crate) fn remove(&self, shared: &Shared, name: &str) -> Step<Done<bool>> {
        shared.log.check().and(limits::name("schedule", name))?;
        let mut book = self.book.lock();
        if let Some(queue) = shared.catalog.schedules_queue() {
            calls::discard_keyed(&queue, name)?;
        }
        Ok(Done(book.remove(name), shared.log.commit()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<Scheduled> {
        let entry = self.book.lock().by_name.get(name).cloned();
        entry.map(|entry| entry.listed())
    }

    /// Up to `count` of those whose names follow `name`.
    pub(crate) fn after(&self, name: &str, count: usize) -> Vec<Scheduled> {
        let later = (Bound::Excluded(name), Bound::Unbounded);
        let entries: Vec<_> = self
            .book
            .lock()
            .by_name
            .range::<str, _>(later)
            .take(count)
            .map(|it| it.1.clone())
            .collect();
        entries.iter().map(|entry| entry.listed()).collect()
    }

    /// When [`tick`](Self::tick) next has work.
    pub(crate) fn due(&self) -> Option<Millis> {
        self.book.lock().by_time.first().map(|first| first.0)
    }

    /// Stores the first tick, if it is due. It stalls only for room in the log, or at the end of a slice.
    pub(crate) fn tick(&self, shared: &Shared) -> Step<()> {
        let (mut book, now) = (self.book.lock(), shared.log.time.wall_now());
        let Some(entry) = book.first_due(now) else { return Ok(()) };
        match self.advance(shared, &entry, now) {
            Ok(next_at) => {
                book.insert(Entry::new(entry.schedule.clone(), entry.timing.clone(), next_at))
            }
            Err(Stall::AtCap(error, _) | Stall::Failed(error)) => {
                book.insert(entry.refused(error, now))
            }
            Err(stall) => return Err(stall),
        }
        Ok(())
    }

    /// Puts off the tick for which no room could be made.
    pub(crate) fn refuse_first(&self, error: Error, now: Millis) {
        let mut book = self.book.lock();
        if let Some(entry) = book.first_due(now) {
            book.insert(entry.refused(error, now));
        }
    }

    fn advance(&self, shared: &Shared, entry: &Entry, now: Millis) -> Step<Millis> {
        let Entry { schedule, timing, next_at: tick, refusal, .. } = entry;
        let timing = timing.as_ref().map_err(Error::clone)?;
        let Advance { gives_message, next_at } =
            timing.advance(*tick, schedule.0.missed, refusal.is_some(), self.opened_at, now);
        let queue = gives_message.then(|| shared.catalog.named(&schedule.0.queue)).transpose()?;
        if store(
            shared,
            schedule,
            next_at,
            queue.map(|queue| (queue, schedule.message_for(*tick))),
        )?
        .is_some()
        {
            shared.log.status().sync_wanted.notify();
        }
        Ok(next_at)
    }
}

impl Book {
    fn first_due(&self, now: Millis) -> Option<Arc<Entry>> {
        let (_, name) = self.by_time.first().filter(|first| first.0 <= now)?;
        self.by_name.get(name).cloned()
    }

    fn insert(&mut self, entry: Entry) {
        let name = entry.schedule.name().to_owned();
        self.remove(&name);
        self.by_time.extend((entry.try_at != Millis::NEVER).then(|| (entry.try_at, name.clone())));
        self.by_name.insert(name, entry.into());
    }

    fn remove(&mut self, name: &str) -> bool {
        self.by_name
            .remove_entry(name)
            .map(|(name, old)| self.by_time.remove(&(old.try_at, name)))
            .is_some()
    }
}

impl Entry {
    fn new(schedule: Schedule, timing: Result<Timing>, next_at: Millis) -> Self {
        Self { refusal: timing.as_ref().err().cloned(), schedule, timing, next_at, try_at: next_at }
    }

    fn refused(&self, error: Error, now: Millis) -> Self {
        Self { try_at: now.plus(RETRY_MS), refusal: Some(error), ..self.clone() }
    }

    fn listed(&self) -> Scheduled {
        Scheduled {
            schedule: self.schedule.clone(),
            next_at: (self.next_at != Millis::NEVER).then(|| self.next_at.to_system_time()),
            error: self.refusal.as_ref().map(Error::to_string),
        }
    }
}

/// Replaces the stored schedule, and enqueues the message of a `tick`, in one batch.
fn store(
    shared: &Shared,
    schedule: &Schedule,
    next_at: Millis,
    tick: Option<(Arc<QueueState>, Message<'_>)>,
) -> Step<Option<Ticket>> {
    let own =
        Message::owned(record::encode(schedule, next_at)).dedupe_key(schedule.name()).replace(true);
    let own = (shared.catalog.declare_schedules_queue(&shared.log, &shared.alarms)?, own);
    let mut each: Vec<_> = tick.into_iter().chain([own]).collect();
    each.sort_by_key(|(queue, _)| queue.number);
    let (guard, first_now) = (pin(), FirstNow::default());
    let plans = each.iter().map(|(queue, message)| {
        Plan::new(
            &Part { queue, acks: &[], messages: slice::from_ref(message), first_now: &first_now },
            &guard,
        )
    });
    atomic_commit::commit(&shared.log, &guard, &mut plans.collect::<Step<Vec<_>>>()?)
}
