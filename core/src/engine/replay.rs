//! Reading the log into queues, streams and claims.

use std::collections::btree_map::{BTreeMap, Entry};

use crate::claims::{self, Ledger};
use crate::clock::Millis;
use crate::error::Result;
use crate::log::{Record, Recovery, Scan};
use crate::queue::Rebuild;
use crate::queue::record::{
    self as queue_record, Decoded, Event, MESSAGE, Stored, decode, is_copy, read_state,
};
use crate::reclaim::{Inventory, KeySet, Need, Sieve};
use crate::stream::{self, record::StreamRecord};

#[derive(Default)]
pub(super) struct Replay {
    /// Every queue number that a record names, unless it is in `dropped`.
    pub(super) queues: BTreeMap<u32, Rebuild>,
    /// The same for streams.
    pub(super) streams: BTreeMap<u32, stream::Rebuild>,
    pub(super) claims: Ledger,
    dropped: KeySet,
    /// The highest number of a subject that is dropped, or has any record in a kept segment. If it were
    /// given out again, losing the keep list would make those records count for the new subject.
    highest_gone: u32,
    /// The time of the latest enqueue or append that `streams` does not show.
    time: Millis,
}

/// The records of one segment that wait for its end, in the order in which they are then applied.
#[derive(Default)]
struct Deferred<'a> {
    /// Whether the segment is on the keep list, where the order of records says nothing.
    is_kept: bool,
    /// First, so that what they remove costs nothing further.
    removals: Vec<Record<'a>>,
    changes: Vec<Record<'a>>,
    /// Last, since they take windows too.
    purges: Vec<Record<'a>>,
}

impl Replay {
    /// A number that no record names.
    pub(super) fn next_number(&self) -> u64 {
        let highest = self.queues.keys().next_back().max(self.streams.keys().next_back());
        u64::from(highest.map_or(0, |&number| number).max(self.highest_gone)) + 1
    }

    /// The time of the latest enqueue, append or claim.
    pub(super) fn time(&self) -> Millis {
        self.streams
            .values()
            .map(|stream| stream.time)
            .fold(self.time.max(self.claims.time), Millis::max)
    }

    /// Takes in the live records of the kept segments. Returns which those are, unless damage hides it.
    pub(super) fn kept(&mut self, recovery: &mut Recovery) -> Result<Option<Inventory>> {
        let (segments, live) = recovery.keep_list();
        let inventory = live.map(|live| Inventory::decode(live, segments));
        if let Some(None) = inventory {
            recovery.distrust_keep_list("its contents are malformed")?;
        }
        let inventory = inventory.flatten();
        let mut sieve = inventory.as_ref().map(|inventory| Sieve::new(inventory, |_| true));
        // A message may have been copied to a later segment than its state.
        let mut changes = Vec::new();
        recovery.replay_kept(is_well_formed, |scan| {
            let mut deferred = Deferred { is_kept: true, ..Deferred::default() };
            for record in scan.flat_map(Record::parts) {
                self.highest_gone = self.highest_gone.max(record.subject());
                let is_live = |sieve: &mut Sieve| match need(&record) {
                    Need::While(keys) => sieve.live(&record, keys).next().is_some(),
                    Need::Never | Need::Unknown => false,
                };
                if sieve.as_mut().is_none_or(is_live) {
                    self.take(&record, &mut deferred);
                }
            }
            changes.extend(deferred.in_order().map(|record| record.position()));
        })?;
        let changes = changes.into_iter().filter_map(|position| recovery.kept_record(position));
        changes.for_each(|record| self.apply(&record));
        Ok(inventory)
    }

    pub(super) fn segment(&mut self, scan: &mut Scan<'_>) {
        let mut deferred = Deferred::default();
        while let Some(record) = scan.next() {
            let is_independent = || {
                !record.is_batch()
                    && !is_copy(&record)
                    && !stream::record::is_ours(record.kind())
                    && !claims::record::is_ours(record.kind())
            };
            if !(scan.is_synced() || is_independent() || self.supports_all(record)) {
                // Its queue, a message that it removes or an earlier event was lost. Taking the rest of
                // a transaction would do its step a second time.
                scan.void();
            } else if record.is_batch() {
                for member in record.parts() {
                    self.take(&member, &mut deferred);
                }
            } else {
                self.take(&record, &mut deferred);
            }
        }
        deferred.in_order().for_each(|record| self.apply(&record));
    }

    fn apply(&mut self, record: &Record<'_>) {
        let Some(queue) = self.queue(record) else { return };
        if let Some((seq, state)) = read_state(record) {
            queue.apply_state(seq, &state);
        } else if let Some(Decoded::Event(event)) = decode(record) {
            queue.apply(event, record);
        }
    }

    /// Frees what is known of a queue or a stream, and has its later records ignored.
    fn drop_subject(&mut self, number: u32) {
        self.queues.remove(&number);
        self.time = self.streams.remove(&number).map_or(self.time, |it| it.time.max(self.time));
        self.dropped.insert(number.into());
        self.highest_gone = self.highest_gone.max(number);
    }

    #[inline]
    fn take<'a>(&mut self, record: &Record<'a>, deferred: &mut Deferred<'a>) {
        let Some(stored) = Stored::read(record) else { return self.take_other(*record, deferred) };
        self.time = self.time.max(stored.enqueued_at);
        if let Some(queue) = self.queue(record) {
            queue.add(&stored, record.position());
        }
    }

    /// As `take`, for what is no message.
    #[inline(never)]
    fn take_other<'a>(&mut self, record: Record<'a>, deferred: &mut Deferred<'a>) {
        if queue_record::is_state(record.kind()) {
            if deferred.is_kept || !self.apply_if_lasting(&record) {
                deferred.changes.push(record);
            }
            return;
        }
        match decode(&record) {
            None | Some(Decoded::Message(_)) => {
                if let Some(change) = stream::record::decode(&record) {
                    match (change, self.stream(&record)) {
                        (StreamRecord::Dropped, _) => self.drop_subject(record.subject()),
                        (_, Some(stream)) if deferred.is_kept => {
                            stream.apply_cold(change, record.position())
                        }
                        (_, Some(stream)) => stream.apply(change, record.position()),
                        (_, None) => {}
                    }
                } else if let Some(change) = claims::record::decode(&record) {
                    let apply = if deferred.is_kept { Ledger::apply_cold } else { Ledger::apply };
                    apply(&mut self.claims, change, record.position());
                }
            }
            Some(Decoded::Event(event)) => match event {
                Event::Removed { .. } => deferred.removals.push(record),
                Event::Leased { .. } | Event::Changed { .. } | Event::ReliedOn { .. } => {}
                Event::Purged { .. } | Event::Counted(_) => deferred.purges.push(record),
                Event::Dropped => self.drop_subject(record.subject()),
                // A window counts at once, since a later batch of this segment may rely on it.
                Event::Window { .. } | Event::Declared { .. } | Event::Discarded { .. } => {
                    if let Some(queue) = self.queue(&record) {
                        queue.apply(event, &record);
                    }
                }
            },
        }
    }

    /// Applies a state that its segment is unlikely to remove, while the record is in the cache. False if it
    /// is another, or its message has not come yet.
    #[inline]
    fn apply_if_lasting(&mut self, record: &Record<'_>) -> bool {
        read_state(record).is_some_and(|(seq, state)| {
            Rebuild::is_lasting(&state)
                && self
                    .queues
                    .get_mut(&record.subject())
                    .is_some_and(|it| it.apply_state(seq, &state))
        })
    }

    /// Whether all that an unsynced record or batch depends on has survived.
    fn supports_all(&mut self, record: Record<'_>) -> bool {
        // A batch holds each stream's events in one run.
        let (mut subject, mut events) = (0, 0);
        record.parts().all(|part| {
            let Some(change) = stream::record::decode(&part) else { return self.supports(&part) };
            let ahead = if part.subject() == subject { events } else { 0 };
            subject = part.subject();
            events = ahead + u64::from(stream::record::is_event(part.kind()));
            self.stream(&part).is_some_and(|stream| stream.supports(change, ahead))
        })
    }

    fn supports(&mut self, record: &Record<'_>) -> bool {
        if let Some(change) = claims::record::decode(record) {
            return self.claims.supports(change);
        }
        // A lock-free enqueue may land behind the drop of its queue, and goes with that.
        let Some(queue) = self.queue(record) else { return true };
        match decode(record) {
            Some(Decoded::Event(event)) => queue.supports(&event, is_copy(record)),
            Some(Decoded::Message(stored)) => queue.supports_message(&stored, is_copy(record)),
            None => false,
        }
    }

    /// `None` if it has been dropped.
    #[inline(always)]
    fn queue(&mut self, record: &Record<'_>) -> Option<&mut Rebuild> {
        unless_dropped(self.queues.entry(record.subject()), &self.dropped)
    }

    #[inline]
    fn stream(&mut self, record: &Record<'_>) -> Option<&mut stream::Rebuild> {
        unless_dropped(self.streams.entry(record.subject()), &self.dropped)
    }
}

impl<'a> Deferred<'a> {
    fn in_order(self) -> impl Iterator<Item = Record<'a>> {
        self.removals.into_iter().chain(self.changes).chain(self.purges)
    }
}

#[inline(always)]
fn unless_dropped<'a, T: Default>(entry: Entry<'a, u32, T>, dropped: &KeySet) -> Option<&'a mut T> {
    match entry {
        Entry::Occupied(known) => Some(known.into_mut()),
        new => (!dropped.contains((*new.key()).into())).then(|| new.or_default()),
    }
}

#[inline(always)]
pub(super) fn need(record: &Record<'_>) -> Need {
    match record.kind() {
        kind if stream::record::is_ours(kind) => stream::record::need(record),
        kind if claims::record::is_ours(kind) => claims::record::need(record),
        _ => queue_record::need(record),
    }
}

#[inline]
pub(crate) fn is_well_formed(record: &Record<'_>) -> bool {
    Stored::read(record).is_some()
        || read_state(record).is_some_and(|(_, state)| state.note.is_none_or(<[u8]>::is_ascii))
        || decode(record).is_some()
        || stream::record::decode(record).is_some()
        || claims::record::decode(record).is_some()
}

/// Whether a record of this kind holds a user's bytes.
pub(crate) fn has_payload(kind: u8) -> bool {
    kind == MESSAGE || stream::record::is_event(kind)
}
