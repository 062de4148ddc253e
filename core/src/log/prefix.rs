//! The published prefix: finding where it ends, and putting it on disk.

use super::Log;
use super::frame::kind;
use super::position::Position;
use super::segment::{self, Segment};
use crate::error::Result;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::pin;

impl Log {
    /// Syncs all that has been published in segment `head` and later ones, gaps or not, and returns
    /// the end of the gapless part. A failure stops the log: the sync is never tried again.
    pub(super) fn sync_from(&self, head: u64) -> Result<Position> {
        let _syncing = self.commit.syncing.lock();
        if let Some(error) = self.commit.aborted.get() {
            return Err(error.clone());
        }
        let start = self.commit.synced().max(Position::start_of(head));
        let published = self.published()?;
        let tail = self.tail(&pin());
        for number in start.segment()..=tail.segment() {
            let from = if number == start.segment() { start.offset() } else { 0 };
            let to = if number == tail.segment() { tail.offset() } else { u32::MAX };
            if from.max(segment::HEADER_BYTES) < to {
                self.sync_segment(number, from, to).map_err(|error| self.fail(&error))?;
            }
        }
        Ok(published)
    }

    fn sync_segment(&self, number: u64, from: u32, to: u32) -> Result<()> {
        // No pin is held across the sync, since that would hold back all reclamation of memory.
        let look = |segment: &Segment| {
            (segment.mapping.clone(), segment.size(), segment.is_listed.swap(true, SeqCst))
        };
        let Some((mapping, size, was_listed)) = self.segment(number, &pin()).map(look) else {
            return Ok(());
        };
        let name = segment::file_name(number);
        let from = if from <= segment::HEADER_BYTES { 0 } else { from };
        let _timed = self.commit.times.start();
        self.storage
            .sync_range(&name, &mapping, from as usize..to.min(size) as usize)
            .and_then(|()| if was_listed { Ok(()) } else { self.storage.sync_directory() })
            .map_err(|error| self.io_error("sync", &name, error))
    }

    /// Closes the lanes, and returns the end of the prefix in which every claim has been published.
    pub(crate) fn published(&self) -> Result<Position> {
        let tail = self.tail(&pin());
        let mut next = Position(self.commit.published.load(SeqCst));
        while next < tail {
            let guard = pin();
            let number = next.segment();
            next = match self.segment(number, &guard) {
                Some(segment) => self.published_in(segment, next, tail)?,
                // Deleted, so another caller has been past it.
                None => Position::start_of(number + 1),
            };
            if next.segment() == number {
                break;
            }
        }
        Ok(next.max(Position(self.commit.published.fetch_max(next.0, SeqCst))))
    }

    fn published_in(&self, segment: &Segment, from: Position, tail: Position) -> Result<Position> {
        segment.close_lane();
        let end = if tail.segment() == segment.number { tail.offset() } else { u32::MAX };
        let mut offset = from.offset();
        while offset < end && segment.is_published(offset) {
            segment.mapping.prefetch_ahead(offset);
            let position = Position::new(segment.number, offset);
            match segment.record(offset) {
                None => return Err(self.fail(&self.damaged(position))),
                Some(record) if record.kind() == kind::END => {
                    return Ok(Position::start_of(segment.number + 1));
                }
                Some(record) => offset = record.end(),
            }
        }
        Ok(Position::new(segment.number, offset))
    }
}
