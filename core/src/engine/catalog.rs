//! An engine's queues and streams, by name and by number.
//!
//! Nobody who holds the catalog's lock waits for that of a queue or a stream, so a lookup never does.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::replay;
use crate::api::{QueueSpec, Setting};
use crate::call::{Done, FirstNow, Stall, Step};
use crate::claims::{self, Claims};
use crate::error::{Error, ErrorKind, Result, within};
use crate::limits;
use crate::log::{ColdWriter, Log, Position, Record, Ticket};
use crate::queue::record::SCHEDULES_QUEUE;
use crate::queue::{self, Alarms, QueueState, calls};
use crate::reclaim::{self, Need, Subject};
use crate::stream::{StreamSpec, StreamState};
use crate::sync::locks::{Mutex, MutexGuard, RwLock};

/// How many names a listing reads under one hold of the lock.
const PAGE_NAMES: usize = 256;

pub(crate) struct Catalog {
    shelves: RwLock<Shelves>,
    /// Held from the check of a `dead_letter_to` until it is in force, so that two cannot close a circle together.
    /// It comes before the other locks.
    routes: Mutex<()>,
    pub(crate) claims: Arc<Claims>,
}

struct Shelves {
    queues: Shelf<QueueState>,
    streams: Shelf<StreamState>,
    /// Above every number that a record in the log names.
    next_number: u64,
}

/// The subjects of one kind.
struct Shelf<T> {
    kind: &'static str,
    missing: ErrorKind,
    by_name: BTreeMap<String, (u32, Arc<T>)>,
    by_number: BTreeMap<u32, Arc<T>>,
}

impl Catalog {
    pub(crate) fn new(next_number: u64, claims: Claims) -> Self {
        let shelves = RwLock::new(Shelves {
            queues: Shelf::new("queue", ErrorKind::NoQueue),
            streams: Shelf::new("stream", ErrorKind::NoStream),
            next_number,
        });
        Self { shelves, routes: Mutex::new(()), claims: claims.into() }
    }

    /// Adds a replayed queue. Returns an older one of the same name, whose drop was lost.
    pub(crate) fn restore(&self, queue: Arc<QueueState>) -> Option<Arc<QueueState>> {
        self.shelves.write().queues.insert(&queue.name, queue.number, &queue)
    }

    pub(crate) fn named(&self, name: &str) -> Result<Arc<QueueState>> {
        let Shelves { queues, streams, .. } = &*self.shelves.read();
        queues.named(name).cloned().map_err(|error| streams.hint(name, error))
    }

    /// The queues, in the order of their names.
    pub(crate) fn queues(&self) -> Vec<Arc<QueueState>> {
        in_pages::<QueueState>(|last| self.queues_after(last.map_or("", |it| &it.name), PAGE_NAMES))
    }

    /// Up to `count` of the queues whose names follow `name`.
    pub(crate) fn queues_after(&self, name: &str, count: usize) -> Vec<Arc<QueueState>> {
        self.shelves.read().queues.after(name.max(SCHEDULES_QUEUE), count)
    }

    /// No listing has it.
    pub(crate) fn schedules_queue(&self) -> Option<Arc<QueueState>> {
        self.shelves.read().queues.get(SCHEDULES_QUEUE)
    }

    /// The caller's own change follows the declaration in the log, so its sync covers both.
    pub(crate) fn declare_schedules_queue(
        &self,
        log: &Arc<Log>,
        alarms: &Arc<Alarms>,
    ) -> Step<Arc<QueueState>> {
        let declare =
            || self.declare(&QueueSpec::new(SCHEDULES_QUEUE), log, alarms, &mut Default::default());
        self.schedules_queue().map_or_else(|| declare().map(|done| done.0), Ok)
    }

    /// `spec` has been checked.
    pub(crate) fn declare(
        &self,
        spec: &QueueSpec,
        log: &Arc<Log>,
        alarms: &Arc<Alarms>,
        redeclaring: &mut calls::Redeclaring,
    ) -> Step<Done<Arc<QueueState>>> {
        let _routes = self.check_route(spec)?;
        let mut shelves = self.shelves.write();
        if let Some(queue) = shelves.queues.get(spec.name()).filter(|it| !it.is_dropped()) {
            drop(shelves);
            let step = calls::redeclare(&queue, |_| Ok(spec.clone()), redeclaring);
            let ticket = again_if(step, || queue.is_dropped())?;
            return Ok(Done(queue, ticket));
        }
        let number = shelves.free_number()?;
        let queue = QueueState::new(number, spec.clone(), log.clone(), alarms.clone());
        let ticket = calls::store(&queue)?;
        shelves.next_number += 1;
        shelves.queues.insert(spec.name(), number, &queue);
        Ok(Done(queue, ticket))
    }

    /// Changes some of a queue's settings.
    pub(crate) fn alter(
        &self,
        queue: &QueueState,
        settings: &[Setting],
        redeclaring: &mut calls::Redeclaring,
    ) -> Step<Option<Ticket>> {
        let named = QueueSpec::new(&*queue.name);
        let _routes = self.check_route(&settings.iter().cloned().fold(named, QueueSpec::with))?;
        calls::redeclare(queue, |old| old.altered(settings), redeclaring)
    }

    fn check_route(&self, spec: &QueueSpec) -> Result<Option<MutexGuard<'_, ()>>> {
        let Some(target) = &spec.settings().dead_letter_to else { return Ok(None) };
        let (routes, next) = (self.routes.lock(), |name: &str| self.named(name).ok()?.route());
        if next(spec.name()).as_ref() != Some(target) {
            let refused = |error| within(format_args!("queue {:?}", spec.name()), error);
            spec.settings().check_route(next).map_err(refused)?;
        }
        Ok(Some(routes))
    }

    pub(crate) fn remove(
        &self,
        name: &str,
        first_now: &FirstNow,
    ) -> Step<(Arc<QueueState>, Done<u64>)> {
        let queue = self.shelves.read().queues.named(name)?.clone();
        let done = calls::destroy(&queue, first_now)?;
        self.shelves.write().queues.remove(name, queue.number);
        Ok((queue, done))
    }

    /// As [`restore`](Self::restore).
    pub(crate) fn restore_stream(&self, stream: Arc<StreamState>) -> Option<Arc<StreamState>> {
        self.shelves.write().streams.insert(&stream.name, stream.number, &stream)
    }

    pub(crate) fn stream_named(&self, name: &str) -> Result<Arc<StreamState>> {
        let Shelves { queues, streams, .. } = &*self.shelves.read();
        streams.named(name).cloned().map_err(|error| queues.hint(name, error))
    }

    /// In the order of their names.
    pub(crate) fn streams(&self) -> Vec<Arc<StreamState>> {
        in_pages::<StreamState>(|last| {
            self.streams_after(last.map_or("", |it| &it.name), PAGE_NAMES)
        })
    }

    /// As [`queues_after`](Self::queues_after).
    pub(crate) fn streams_after(&self, name: &str, count: usize) -> Vec<Arc<StreamState>> {
        self.shelves.read().streams.after(name, count)
    }

    pub(crate) fn declare_stream(
        &self,
        spec: &StreamSpec,
        log: &Arc<Log>,
    ) -> Step<Done<Arc<StreamState>>> {
        spec.check()?;
        let mut shelves = self.shelves.write();
        if let Some(stream) = shelves.streams.get(spec.name()).filter(|it| !it.is_dropped()) {
            drop(shelves);
            let ticket = again_if(stream.redeclare(spec), || stream.is_dropped())?;
            return Ok(Done(stream, ticket));
        }
        let stream = StreamState::new(shelves.free_number()?, spec.clone(), log.clone());
        let ticket = stream.store()?;
        shelves.next_number += 1;
        shelves.streams.insert(spec.name(), stream.number, &stream);
        Ok(Done(stream, ticket))
    }

    pub(crate) fn remove_stream(&self, name: &str) -> Step<Done<u64>> {
        let stream = self.shelves.read().streams.named(name)?.clone();
        let done = stream.destroy()?;
        self.shelves.write().streams.remove(name, stream.number);
        Ok(done)
    }
}

impl reclaim::Subjects for Catalog {
    #[inline(always)]
    fn need(record: &Record<'_>) -> Need {
        replay::need(record)
    }

    fn version(record: &Record<'_>) -> u64 {
        queue::record::version(record)
    }

    fn copy(record: &Record<'_>, key: u64, cold: &mut ColdWriter<'_>) -> Position {
        queue::record::copy(record, key, cold).unwrap_or_else(|| cold.add(record))
    }

    fn numbered(&self, number: u32) -> Option<Arc<dyn Subject>> {
        let Shelves { queues, streams, .. } = &*self.shelves.read();
        match queues.by_number.get(&number) {
            Some(queue) => Some(queue.clone()),
            None if number == claims::record::SUBJECT => Some(self.claims.clone()),
            None => Some(streams.by_number.get(&number)?.clone()),
        }
    }
}

impl Shelves {
    /// The number for one more, if there may be one more.
    fn free_number(&self) -> Result<u32> {
        let count = self.queues.by_name.len() + self.streams.by_name.len() + 1;
        limits::at_most("a queue count", count, limits::QUEUES, "queues and streams")?;
        let used_up = |_| Error::invalid("the directory has used all its queue and stream numbers");
        u32::try_from(self.next_number).map_err(used_up)
    }
}

impl<T> Shelf<T> {
    fn new(kind: &'static str, missing: ErrorKind) -> Self {
        Self { kind, missing, by_name: BTreeMap::new(), by_number: BTreeMap::new() }
    }

    fn named(&self, name: &str) -> Result<&Arc<T>> {
        limits::name(self.kind, name)?;
        let text = || format!("{} {name:?} does not exist; declare it first", self.kind);
        self.by_name.get(name).map(|(_, one)| one).ok_or_else(|| Error::new(self.missing, text()))
    }

    /// Adds to the other shelf's error that the name is on this one.
    #[cold]
    fn hint(&self, name: &str, error: Error) -> Error {
        match self.by_name.contains_key(name) {
            true => Error::new(error.kind(), format!("{error} (a {} has this name)", self.kind)),
            false => error,
        }
    }

    fn get(&self, name: &str) -> Option<Arc<T>> {
        self.by_name.get(name).map(|(_, one)| one.clone())
    }

    fn after(&self, name: &str, count: usize) -> Vec<Arc<T>> {
        let later = self.by_name.range::<str, _>((Excluded(name), Unbounded));
        later.take(count).map(|(_, (_, one))| one.clone()).collect()
    }

    /// Returns the one that had the name before.
    fn insert(&mut self, name: &str, number: u32, one: &Arc<T>) -> Option<Arc<T>> {
        self.by_number.insert(number, one.clone());
        let (older, _) = self.by_name.insert(name.to_owned(), (number, one.clone()))?;
        self.by_number.remove(&older)
    }

    /// A declaration may have given the name to another meanwhile.
    fn remove(&mut self, name: &str, number: u32) {
        if self.by_number.remove(&number).is_some() {
            self.by_name.remove(name);
        }
    }
}

/// All the pages that `next` gives, each after the last item so far.
fn in_pages<T>(next: impl Fn(Option<&Arc<T>>) -> Vec<Arc<T>>) -> Vec<Arc<T>> {
    let mut all = Vec::new();
    loop {
        match next(all.last()) {
            page if page.is_empty() => return all,
            page => all.extend(page),
        }
    }
}

/// A declaration whose subject has just been dropped runs again, and makes a new one.
fn again_if<T>(step: Step<T>, is_dropped: impl FnOnce() -> bool) -> Step<T> {
    step.map_err(|stall| if is_dropped() { Stall::Yield } else { stall })
}
