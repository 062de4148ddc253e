//! The published prefix: finding where it ends, and putting it on disk.

use std::time::{Duration, Instant};

use super::sync_times::SyncTimes;
use crate::error::Result;
use crate::log::append::Segments;
use crate::log::format::Position;
use crate::log::format::frame::kind;
use crate::log::format::record::{Record, is_published};
use crate::log::format::segment::Segment;
use crate::log::format::segment_header::HEADER_BYTES;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicU64, Mutex, horizon, pin, tracks_pins, yield_now};

/// A look for deleted files after every sync would cost a quick disk a twentieth of its rate.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// A large folio, which the kernel writes as one.
const SLICE_BYTES: u32 = 2 << 20;

pub(crate) struct Prefix {
    /// This and the next are positions (C1).
    published: AtomicU64,
    synced: AtomicU64,
    /// Held across a sync (C2). It has the time of the last look for deleted files.
    syncing: Mutex<Option<Instant>>,
    /// Held while a side chunk is closed, so that it has been padded when the next closer returns.
    closing: Mutex<()>,
    pub(crate) times: SyncTimes,
}

impl Prefix {
    pub(crate) fn new(synced: Position) -> Self {
        let [published, synced] = [synced.0; 2].map(AtomicU64::new);
        let (syncing, closing) = (Mutex::new(None), Mutex::new(()));
        Self { published, synced, syncing, closing, times: SyncTimes::default() }
    }

    pub(crate) fn synced(&self) -> Position {
        Position(self.synced.load(SeqCst))
    }

    /// `to` is what [`sync`](Self::sync) has returned.
    pub(crate) fn raise_synced(&self, to: Position) {
        self.synced.fetch_max(to.0, SeqCst);
    }

    /// The caller has seen every record before `to` published.
    pub(crate) fn raise_published(&self, to: Position) {
        self.published.fetch_max(to.0, SeqCst);
    }

    /// Waits for a sync that is under way.
    pub(crate) fn await_sync(&self) {
        drop(self.syncing.lock());
    }

    /// Makes the directory's entries durable. A failure stops the log (C2).
    pub(crate) fn sync_directory(&self, segments: &Segments) -> Result<()> {
        let _syncing = self.syncing.lock();
        segments.status.sync_failure().map_or(Ok(()), Err)?;
        segments.storage.sync_directory().map_err(|error| segments.fail("sync", "", error))
    }

    /// Syncs all that has been published in each segment that `counts`, gaps or not, and returns the end
    /// of the gapless part. A failure stops the log (C2).
    pub(crate) fn sync(
        &self,
        segments: &Segments,
        counts: impl Fn(u64) -> bool,
    ) -> Result<Position> {
        let mut checked_at = self.syncing.lock();
        segments.status.sync_failure().map_or(Ok(()), Err)?;
        let (synced, published) = (self.synced(), self.published(segments)?);
        debug_assert!(synced <= published, "C1");
        let tail = segments.tail(&pin());
        for number in (synced.segment()..=tail.segment()).filter(|&number| counts(number)) {
            let from = if number == synced.segment() { synced.offset() } else { 0 };
            let to = if number == tail.segment() { tail.offset() } else { u32::MAX };
            if from.max(HEADER_BYTES) < to {
                self.sync_segment(segments, number, from, to)?;
            }
        }
        if checked_at.is_none_or(|at| at.elapsed() >= CHECK_INTERVAL) {
            segments.check_present()?;
            *checked_at = Some(Instant::now());
        }
        Ok(published)
    }

    /// Does a slice of the next [`sync`](Self::sync) beforehand, from `from` on, and returns where the next
    /// slice starts. `None` if so little is left that the sync is as short as a slice.
    pub(crate) fn sync_ahead(
        &self,
        segments: &Segments,
        from: Position,
    ) -> Result<Option<Position>> {
        let _syncing = self.syncing.lock();
        segments.status.sync_failure().map_or(Ok(()), Err)?;
        let (from, guard) = (from.max(self.synced()), pin());
        let (number, end) = (from.segment(), (from.offset() / SLICE_BYTES + 1) * SLICE_BYTES);
        let is_last = segments.get(number, &guard).is_none_or(|segment| end >= segment.size());
        let to = if is_last { Position::start_of(number + 1) } else { Position::new(number, end) };
        if to > segments.tail(&guard) {
            return Ok(None);
        }
        drop(guard);
        self.published_until(segments, to)?;
        self.sync_segment(segments, number, from.offset(), end).map(|()| Some(to))
    }

    fn sync_segment(&self, segments: &Segments, number: u64, from: u32, to: u32) -> Result<()> {
        // The mapping is cloned so that no pin is held across the sync: one would keep every retired
        // block and segment in memory meanwhile.
        let look = |segment: &Segment| {
            let is_entry_synced = segment.is_entry_synced.swap(true, SeqCst);
            (segment.name.clone(), segment.mapping.clone(), segment.size(), is_entry_synced)
        };
        let Some((name, mapping, size, is_entry_synced)) = segments.get(number, &pin()).map(look)
        else {
            return Ok(());
        };
        let storage = &segments.storage;
        let from = if from <= HEADER_BYTES { 0 } else { from };
        let _timed = self.times.start();
        storage
            .sync_range(&name, &mapping, from.min(size) as usize..to.min(size) as usize)
            .and_then(|()| if is_entry_synced { Ok(()) } else { storage.sync_directory() })
            .map_err(|error| segments.fail("sync", &name, error))
    }

    /// Closes the side chunks, and returns the end of the prefix in which every extent is published.
    pub(crate) fn published(&self, segments: &Segments) -> Result<Position> {
        let tail = segments.tail(&pin());
        self.published_until(segments, tail)
    }

    /// As [`published`](Self::published), but it reads no record. It passes each segment that was left before
    /// the oldest pin began: every extent there borrowed an older one, and has been dropped (L1).
    pub(crate) fn published_unread(&self, segments: &Segments) -> Position {
        loop {
            let (published, guard) = (Position(self.published.load(SeqCst)), pin());
            let has_no_writer = |segment: &&Segment| {
                tracks_pins()
                    && matches!(segment.left_at.load(SeqCst), at @ 1.. if at < horizon().0)
            };
            let Some(segment) = segments.get(published.segment(), &guard).filter(has_no_writer)
            else {
                return published;
            };
            self.close_side_chunk(segment);
            self.raise_published(Position::start_of(segment.number + 1));
        }
    }

    /// Pads the rest of the side chunk, which would otherwise hold back the published prefix.
    pub(crate) fn close_side_chunk(&self, segment: &Segment) {
        let _closing = tracks_pins().then(|| self.closing.lock());
        segment.close_side_chunk();
    }

    /// It may go further than `tail`, which lies no later than the log's.
    fn published_until(&self, segments: &Segments, tail: Position) -> Result<Position> {
        let mut next = self.published_unread(segments);
        while next < tail {
            let guard = pin();
            let number = next.segment();
            next = match segments.get(number, &guard).inspect(|it| self.close_side_chunk(it)) {
                Some(segment) => published_in(segment, next, tail)
                    .map_err(|position| segments.status.fail(&segments.damaged(position)))?,
                // Only a published segment is deleted, so another caller has been past this one.
                None => Position::start_of(number + 1),
            };
            if next.segment() == number {
                break;
            }
        }
        Ok(next.max(Position(self.published.fetch_max(next.0, SeqCst))))
    }

    /// Waits until every extent allocated so far has been published. False if `deadline` came first.
    pub(crate) fn await_writers(
        &self,
        segments: &Segments,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let tail = segments.tail(&pin());
        for tries in 0_u32.. {
            if self.published(segments)? >= tail {
                break;
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(false);
            }
            if tries < 64 { yield_now() } else { std::thread::sleep(Duration::from_micros(200)) }
        }
        Ok(true)
    }
}

/// Where the published records from `from` on end. Fails with the position of a damaged header.
fn published_in(segment: &Segment, from: Position, tail: Position) -> Result<Position, Position> {
    let end = if tail.segment() == segment.number { tail.offset() } else { u32::MAX };
    let mut offset = from.offset();
    while offset < end && is_published(segment, offset) {
        segment.mapping.prefetch_ahead(offset);
        let record = Record::at(segment, offset).ok_or(Position::new(segment.number, offset))?;
        if record.kind() == kind::END {
            return Ok(Position::start_of(segment.number + 1));
        }
        offset = record.end();
    }
    Ok(Position::new(segment.number, offset))
}
