//! Reading the events of one run in turn.

use std::ops::RangeInclusive;

use super::gaps::GapReader;
use super::run::{Entry, Point};
use crate::log::{Place, Position, Record};
use crate::stream::record::StoredEvent;

/// A copy of what the index knew of a run, so it needs no lock. It keeps no segment mapped.
pub(crate) struct Walk {
    /// This and the next two are of the event that comes next.
    pub(crate) seq: u64,
    pub(crate) bytes: u64,
    pub(crate) position: Position,
    /// The sequence and the position at which it began.
    pub(super) origin: (u64, Position),
    /// Where the record before `position` ends, once one has been passed.
    pub(super) passed_end: Position,
    pub(crate) last_seq: u64,
    last_bytes: u64,
    gaps: GapReader,
}

/// An event whose checksum has not been checked.
pub(crate) struct Found<'g> {
    pub(crate) record: Record<'g>,
    pub(crate) event: StoredEvent<'g>,
    pub(crate) entry: Entry,
}

impl Walk {
    pub(super) fn new(
        seqs: RangeInclusive<u64>,
        bytes: RangeInclusive<u64>,
        start: Position,
        gaps: GapReader,
    ) -> Self {
        let ((seq, last_seq), (bytes, last_bytes)) = (seqs.into_inner(), bytes.into_inner());
        let (origin, position, passed_end) = ((seq, start), start, start);
        Self { seq, bytes, position, origin, passed_end, last_seq, last_bytes, gaps }
    }

    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        self.seq > self.last_seq
    }

    /// The next event, from the segment of `place`. `None` if the walk is over, or the header is damaged.
    #[inline]
    pub(crate) fn peek<'g>(&self, place: Place<'g>) -> Option<Found<'g>> {
        #[cfg(test)]
        crate::stream::tests::touch(1);
        let record = (!self.is_over()).then(|| place.read_unverified_at(self.position))??;
        let event = StoredEvent::read(&record).filter(|event| event.id.seq == self.seq)?;
        Some(Found { record, event, entry: Entry::new(&event, self.position, self.bytes) })
    }

    /// Steps over the next event.
    #[inline]
    pub(crate) fn pass(&mut self, entry: &Entry) {
        self.seq += 1;
        // Damage to the attributes' length can change the size of a payload, but not the run's total.
        let bytes = (self.bytes + u64::from(entry.payload_bytes)).min(self.last_bytes);
        self.bytes = if self.is_over() { self.last_bytes } else { bytes };
        self.passed_end = entry.end();
        self.position = Position(self.passed_end.0 + u64::from(self.gaps.next()));
    }

    /// Steps over the events for which `is_passed`, and returns the first for which it is not.
    #[inline]
    pub(crate) fn pass_while<'g>(
        &mut self,
        place: Place<'g>,
        is_passed: impl Fn(Point) -> bool,
    ) -> Option<Found<'g>> {
        loop {
            let found = self.peek(place)?;
            if !is_passed(found.entry.point) {
                return Some(found);
            }
            self.pass(&found.entry);
        }
    }
}
