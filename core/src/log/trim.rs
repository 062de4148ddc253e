//! Giving space back: walking the oldest segments, deleting them, and closing.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Log;
use super::frame::Record;
use super::mapping::Mapping;
use super::mark::Mark;
use super::position::Position;
use super::segment::{self, Segment};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{Guard, pin, yield_now};

/// A segment whose file is gone, and which keeps its blocks until it is unmapped.
pub(super) struct Deleted {
    mapping: Arc<Mapping>,
    /// Alive until every thread that was pinned at the deletion has moved on.
    segment: Weak<()>,
}

impl Log {
    /// Where the oldest record is.
    pub(crate) fn head(&self) -> Position {
        Position::start_of(self.head.load(SeqCst))
    }

    /// How much log lies at or after `from`, with each ended segment counted as at least `least_bytes`.
    pub(crate) fn bytes_from(&self, from: Position, least_bytes: u32) -> u64 {
        let guard = pin();
        let tail = self.tail(&guard);
        let extent = |segment: &Segment| match segment.number == tail.segment() {
            true => tail.offset(),
            false => segment.size().max(least_bytes),
        };
        let segments = (from.segment()..=tail.segment()).filter_map(|n| self.segment(n, &guard));
        let bytes: u64 = segments.map(|segment| u64::from(extent(segment))).sum();
        bytes.saturating_sub(from.offset().into())
    }

    /// The records from `from` to the end of its segment, which is wholly published. They are unverified,
    /// and a batch is followed by its members.
    #[inline(always)]
    pub(crate) fn walk<'g>(
        &'g self,
        from: Position,
        guard: &'g Guard,
    ) -> impl Iterator<Item = Result<Record<'g>>> {
        let (segment, mut next) = (self.segment(from.segment(), guard), Some(from.offset()));
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let offset = next.take()?;
                segment.inspect(|segment| segment.mapping.prefetch_ahead(offset));
                let Some(record) = segment.and_then(|segment| segment.record(offset)) else {
                    return Some(Err(self.damaged(Position::new(from.segment(), offset))));
                };
                next = record.next_offset();
                Some(Ok(record))
            },
        )
    }

    /// Starts the log at segment `head`. Nothing before it is live, and whatever emptied those segments
    /// has been published. Blocks. True if the head has moved, which syncs all that a flush would.
    ///
    /// The segments before it are not synced, so messages that came and went between two flushes never
    /// reach the disk.
    pub(crate) fn move_head(&self, head: u64) -> Result<bool> {
        if head <= self.head().segment() {
            return Ok(false);
        }
        let synced = self.sync_from(head)?;
        self.write_mark(head, synced)?;
        self.commit.raise_synced(synced);
        // A sync that began before now may be in the old segments, which can go once the head has moved.
        drop(self.commit.syncing.lock());
        self.head.fetch_max(head, SeqCst);
        Ok(true)
    }

    /// Deletes the segments before the head, and says whether there were any. Blocks.
    pub(crate) fn delete_before_head(&self) -> Result<bool> {
        let head = self.head().segment();
        let first = self.segments.load(&pin()).first().map_or(head, |first| first.number);
        if first < head {
            let _space = self.space.lock();
            (first..head).try_for_each(|number| self.delete_segment(number))?;
        }
        self.unmap_deleted();
        Ok(first < head)
    }

    /// Unmaps the deleted segments that nothing points into, which returns their blocks.
    pub(crate) fn unmap_deleted(&self) {
        // Readers that were pinned are gone within a few turns of the epoch. A payload that a user
        // holds keeps its segment for a later call.
        for _ in 0..16 {
            let mut deleted = self.deleted.lock();
            deleted.retain(|one| Arc::strong_count(&one.mapping) > 1);
            if deleted.is_empty() {
                return;
            }
            drop(deleted);
            pin().flush();
            yield_now();
        }
    }

    /// Waits for the pinned threads that keep deleted segments mapped, so that a full disk has their
    /// blocks back. It gives up on one that is frozen, and never waits for a payload that a user holds.
    pub(crate) fn await_readers(&self) {
        let deadline = Instant::now() + Duration::from_millis(500);
        let is_pinned = || self.deleted.lock().iter().any(|one| one.segment.strong_count() > 0);
        self.unmap_deleted();
        while is_pinned() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
            self.unmap_deleted();
        }
    }

    /// Ends the active segment if it is mostly used, and `live_bytes` would fill less than half of that.
    /// Only an ended segment can be reclaimed.
    pub(crate) fn seal_if_spent(&self, live_bytes: u64) {
        let guard = pin();
        if let Some(segment) = self.segment(self.active_number(), &guard)
            && segment
                .tail()
                .is_some_and(|used| used > segment.size() / 2 && live_bytes < u64::from(used / 2))
        {
            segment.seal();
        }
    }

    /// Makes every later call fail as closed. Calls that have claimed space still finish.
    pub(crate) fn refuse_calls(&self) {
        let path = self.storage.path("");
        let text = format!("the engine on {} is closed; open it again", path.display());
        self.stop(Error::new(ErrorKind::Closed, text));
    }

    /// Brings the mark to the tail and unlocks the directory. Follows `refuse_calls`, once.
    pub(crate) fn close(&self) -> Result<()> {
        let closed = self.seal_and_sync();
        if let Err(refusal) = self.check() {
            self.commit.abort(refusal);
        }
        // A sync that was under way has let go of the mark file, and no later one writes it.
        drop(self.marks.lock());
        self.unmap_deleted();
        self.storage.unlock();
        closed
    }

    fn seal_and_sync(&self) -> Result<()> {
        let space = self.space.lock();
        let dropped = self.drop_spare();
        drop(space);
        let last = self.active_number();
        if let Some(segment) = self.segment(last, &pin()) {
            segment.seal();
        }
        // Even a log that has failed waits for its writers: the next engine may cut these files.
        self.await_writers(None)?;
        dropped?;
        self.wait(self.ticket(None))?;
        self.commit.finish();
        self.write_mark(0, self.commit.synced())?;
        self.cut_after_end(last)?;
        self.delete_before_head().map(drop)
    }

    /// Gives back the space after the end record of a segment that is wholly published.
    pub(crate) fn cut_after_end(&self, number: u64) -> Result<()> {
        let guard = pin();
        let Some(segment) = self.segment(number, &guard) else { return Ok(()) };
        let Some(size) = segment.end().filter(|end| segment.size() - end >= 4096) else {
            return Ok(());
        };
        segment.set_size(size);
        drop(guard);
        let name = segment::file_name(number);
        let cut = self.storage.open(&name).and_then(|file| file.resize(size.into()));
        cut.map_err(|error| self.io_error("cut", &name, error))
    }

    /// Waits until every claim made so far has been published. False if `deadline` came first.
    pub(crate) fn await_writers(&self, deadline: Option<Instant>) -> Result<bool> {
        let tail = self.tail(&pin());
        for tries in 0_u32.. {
            if self.published()? >= tail {
                break;
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(false);
            }
            if tries < 64 { yield_now() } else { std::thread::sleep(Duration::from_micros(200)) }
        }
        Ok(true)
    }

    /// Raises the head and the synced position in both copies of the mark.
    fn write_mark(&self, head: u64, synced: Position) -> Result<()> {
        let mut marks = self.marks.lock();
        let old = marks.mark;
        let (head, synced) = (head.max(old.head), synced.max(old.synced));
        let mark = Mark { head, synced, time: self.time.now().millis(), ..old };
        marks.write_both(mark).map_err(|error| self.mark_failed(error))
    }

    /// Removes the first or the last segment. The caller holds the space lock.
    pub(super) fn delete_segment(&self, number: u64) -> Result<()> {
        let guard = pin();
        let Some(segment) = self.segment(number, &guard) else { return Ok(()) };
        let (mapping, presence) = (segment.mapping.clone(), Arc::downgrade(&segment.presence));
        self.deleted.lock().push(Deleted { mapping, segment: presence });
        self.segments.remove_with(&guard, |all| all.iter().position(|one| one.number == number));
        drop(guard);
        let name = segment::file_name(number);
        let removed = self.storage.remove(&name);
        removed.map_err(|error| self.fail(&self.io_error("remove", &name, error)))
    }
}
