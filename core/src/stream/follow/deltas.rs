//! The deltas that wait for one follower, and the order in which they are given up.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use bytes::Bytes;

use crate::delivery::Record;
use crate::limits;

/// What one follower holds at most, whatever its capacity. Any one payload fits.
const MOST_DELTAS: u64 = 1 << 16;
const MOST_BYTES: usize = limits::BATCH_BYTES;
/// How many one call removes at most, for each of the two limits.
const SLICE_DELTAS: usize = 32;

/// Numbers the deltas in the order of their arrival.
type Ticket = u64;

/// The victim of an eviction is the oldest delta whose key has a newer one, or else the oldest of all.
/// Trees, so that it takes memory only as it fills, and never rehashes.
#[derive(Default)]
pub(super) struct Deltas {
    queued: BTreeMap<Ticket, Delta>,
    /// The newest delta of each key. The others that have a key are in `superseded`.
    newest: BTreeMap<NonZeroU64, Ticket>,
    superseded: BTreeSet<Ticket>,
    next_ticket: Ticket,
    payload_bytes: usize,
    /// How many of `queued` have been counted as evicted, and are left for later slices to remove.
    doomed: u64,
    /// How many have been evicted since [`take_evictions`](Self::take_evictions).
    evictions: u64,
}

struct Delta {
    /// The stream's tip when it was emitted. It comes after that event.
    after: u64,
    record: Record,
}

impl Deltas {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.queued.len()
    }

    /// Whether a slice of [`limit`](Self::limit) is left to do.
    #[inline]
    pub(super) fn has_doomed(&self) -> bool {
        self.doomed > 0
    }

    #[inline]
    pub(super) fn take_evictions(&mut self) -> u64 {
        std::mem::take(&mut self.evictions)
    }

    /// Adds a delta, and keeps `room` at most. False if it was dropped itself.
    pub(super) fn push(&mut self, after: u64, record: Record, room: u64) -> bool {
        if room == 0 {
            self.evictions += 1;
            return false;
        }
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.superseded.extend(record.key().and_then(|key| self.newest.insert(key, ticket)));
        self.payload_bytes += record.bytes().len();
        self.queued.insert(ticket, Delta { after, record });
        self.limit(room);
        for _ in 0..SLICE_DELTAS {
            if self.payload_bytes <= MOST_BYTES {
                return true;
            }
            self.evictions += u64::from(self.doomed == 0);
            self.remove_victim();
        }
        let fits = self.payload_bytes <= MOST_BYTES;
        if !fits {
            self.evictions += 1;
            self.remove(ticket);
        }
        fits
    }

    /// Evicts all but `room`, and removes a slice of those.
    #[inline]
    pub(super) fn limit(&mut self, room: u64) {
        let excess = (self.len() as u64 - self.doomed).saturating_sub(room.min(MOST_DELTAS));
        self.doomed += excess;
        self.evictions += excess;
        (0..self.doomed.min(SLICE_DELTAS as u64)).for_each(|_| self.remove_victim());
    }

    /// The oldest delta, if it comes before the event that follows `taken`.
    #[inline]
    pub(super) fn pop(&mut self, taken: u64) -> Option<Bytes> {
        debug_assert!(!self.has_doomed(), "a doomed delta might be the oldest");
        let (&ticket, _) = self.queued.first_key_value().filter(|first| first.1.after <= taken)?;
        self.remove(ticket).map(Record::into_bytes)
    }

    fn remove_victim(&mut self) {
        self.doomed = self.doomed.saturating_sub(1);
        if let Some(&ticket) = self.superseded.first().or(self.queued.keys().next()) {
            self.remove(ticket);
        }
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Record> {
        let Delta { record, .. } = self.queued.remove(&ticket)?;
        self.payload_bytes -= record.bytes().len();
        if let Some(key) = record.key().filter(|_| !self.superseded.remove(&ticket)) {
            self.newest.remove(&key);
        }
        Some(record)
    }
}
