//! Reading the log into queues.

use std::collections::BTreeMap;

use crate::clock::Millis;
use crate::log::{Record, Scan};
use crate::queue::Rebuild;
use crate::queue::record::{Decoded, Event, decode};

#[derive(Default)]
pub(super) struct Replay {
    /// Every queue number that a record names.
    pub(super) queues: BTreeMap<u32, Rebuild>,
    /// The time of the latest enqueue.
    pub(super) time: Millis,
}

/// The records of one segment that wait for its end, in the order in which they are then applied.
#[derive(Default)]
struct Deferred<'a> {
    /// First, so that what they remove costs nothing further.
    removals: Vec<Record<'a>>,
    changes: Vec<Record<'a>>,
    /// Last, since they take windows too.
    purges: Vec<Record<'a>>,
}

impl Replay {
    pub(super) fn segment(&mut self, scan: &mut Scan<'_>) {
        let mut deferred = Deferred::default();
        while let Some(record) = scan.next() {
            if !record.is_batch() {
                if !self.take(record, &mut deferred) {
                    scan.reject();
                }
            } else if !record.parts().all(|part| decode(&part).is_some()) {
                scan.reject();
            } else if scan.is_synced() || record.parts().all(|part| self.supports(&part)) {
                for part in record.parts() {
                    self.take(part, &mut deferred);
                }
            } else {
                // Its queue, or a message that it removes, was lost. Taking the rest of a transaction
                // would do its step a second time.
                scan.void();
            }
        }
        let Deferred { removals, changes, purges } = deferred;
        for record in removals.iter().chain(&changes).chain(&purges) {
            if let Some(Decoded::Event(event)) = decode(record) {
                self.queue(record).apply(event, record);
            }
        }
    }

    /// False if the record is malformed.
    #[inline]
    fn take<'a>(&mut self, record: Record<'a>, deferred: &mut Deferred<'a>) -> bool {
        match decode(&record) {
            None => return false,
            Some(Decoded::Message(stored)) => {
                self.time = self.time.max(stored.enqueued_at);
                self.queue(&record).add(&stored, record.position());
            }
            Some(Decoded::Event(event)) => match event {
                Event::Removed { .. } => deferred.removals.push(record),
                Event::Leased { .. } | Event::Changed { .. } | Event::Window { .. } => {
                    deferred.changes.push(record);
                }
                Event::Purged { .. } => deferred.purges.push(record),
                Event::Declared { .. } | Event::Dropped | Event::Discarded { .. } => {
                    self.queue(&record).apply(event, &record);
                }
            },
        }
        true
    }

    /// Whether what an unsynced record depends on has survived.
    fn supports(&mut self, record: &Record<'_>) -> bool {
        let queue = self.queue(record);
        match decode(record) {
            Some(Decoded::Event(event)) => queue.supports(&event),
            _ => queue.is_declared(),
        }
    }

    #[inline]
    fn queue(&mut self, record: &Record<'_>) -> &mut Rebuild {
        self.queues.entry(record.subject()).or_default()
    }
}
