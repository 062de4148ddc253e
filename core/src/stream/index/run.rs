//! Consecutive events whose records lie in one segment, in their order.

use super::gaps::Gaps;
use super::walk::Walk;
use crate::clock::Millis;
use crate::log::{Position, framed};
use crate::stream::record::StoredEvent;

/// This and the next bound what a reader steps over to reach one event.
const MOST_EVENTS: u64 = 256;
const MOST_PAYLOAD_BYTES: u32 = 1 << 20;

/// What a search compares. No field falls along a stream.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub(crate) seq: u64,
    /// The running total of the payloads before the event.
    pub(crate) bytes: u64,
    pub(crate) time: Millis,
    pub(crate) wall_time: Millis,
}

/// An event that comes to the index.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) point: Point,
    pub(crate) payload_bytes: u32,
    start: Position,
    end: Position,
}

impl Entry {
    /// For the event whose record is at `start`, after a running total of `bytes`.
    #[inline]
    pub(crate) fn new(event: &StoredEvent<'_>, start: Position, bytes: u64) -> Self {
        let StoredEvent { id, time, wall_time, payload, .. } = *event;
        Self {
            point: Point { seq: id.seq, bytes, time, wall_time },
            payload_bytes: payload.len() as u32,
            start,
            end: start.after(framed(event.body_bytes())),
        }
    }

    /// Where its record ends.
    #[inline]
    pub(super) fn end(&self) -> Position {
        self.end
    }

    #[inline]
    fn point_after(&self) -> Point {
        Point { bytes: self.point.bytes + u64::from(self.payload_bytes), ..self.point }
    }
}

pub(super) struct Run {
    /// Of the last event, but with the running total after it.
    pub(super) end: Point,
    /// Where the first record starts, and the last one ends.
    pub(super) start: Position,
    records_end: Position,
    gaps: Gaps,
    payload_bytes: u32,
    count: u16,
    /// How many events have been cut off its front. `gaps` still has theirs.
    cut: u16,
}

impl Run {
    pub(super) fn new(entry: &Entry) -> Self {
        Self {
            end: entry.point_after(),
            start: entry.start,
            records_end: entry.end,
            gaps: Gaps::default(),
            payload_bytes: entry.payload_bytes,
            count: 1,
            cut: 0,
        }
    }

    /// False, with nothing done, if `entry` must begin a run of its own.
    #[inline]
    pub(super) fn extend(&mut self, entry: &Entry) -> bool {
        let is_next = entry.point.seq == self.end.seq + 1
            && entry.start.segment() == self.start.segment()
            && entry.start >= self.records_end;
        let has_room = u64::from(self.count + self.cut) < MOST_EVENTS
            && self.payload_bytes < MOST_PAYLOAD_BYTES;
        if !(is_next && has_room) {
            self.gaps.shrink();
            return false;
        }
        self.gaps.push((entry.start.0 - self.records_end.0) as u32);
        (self.end, self.records_end) = (entry.point_after(), entry.end);
        self.payload_bytes += entry.payload_bytes;
        self.count += 1;
        true
    }

    /// Sets the running total before it, and returns that after it.
    pub(super) fn count_from(&mut self, bytes_before: u64) -> u64 {
        self.end.bytes = bytes_before + u64::from(self.payload_bytes);
        self.end.bytes
    }

    pub(super) fn walk(&self) -> Walk {
        #[cfg(test)]
        crate::stream::tests::touch(1);
        let seqs = self.end.seq + 1 - u64::from(self.count)..=self.end.seq;
        let bytes = self.end.bytes - u64::from(self.payload_bytes)..=self.end.bytes;
        Walk::new(seqs, bytes, self.start, self.gaps.after(self.cut))
    }

    /// Takes off the events that `walk` has passed, which are some and not all.
    pub(super) fn cut(&mut self, walk: &Walk) {
        let passed = (walk.seq - walk.origin.0) as u16;
        (self.count, self.cut) = (self.count - passed, self.cut + passed);
        // The run may have grown past the walk's end, so that only it knows this gap.
        let gap = self.gaps.after(self.cut - 1).next();
        self.start = Position(walk.passed_end.0 + u64::from(gap));
        self.payload_bytes = (self.end.bytes - walk.bytes) as u32;
    }
}

#[cfg(test)]
impl Drop for Run {
    fn drop(&mut self) {
        crate::stream::tests::touch(1);
    }
}
