//! Segments whose files are gone, and which keep blocks until they are unmapped.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::log::format::segment::Segment;
use crate::storage::{Lender, Loans, Storage};
use crate::sync::shim::{Mutex, pin, yield_now};

/// Holds each mapping until nobody else does, so that upkeep and not some caller pays for unmapping.
///
/// The counts are for sizing and metrics, and order nothing, so the loom models leave them out.
pub(crate) struct Deleted {
    /// Those that a thread which was pinned at the deletion may still read, with their sizes.
    readable: Mutex<Vec<(Arc<Lender>, usize)>>,
    readable_bytes: AtomicU64,
    /// Those that only payloads point into.
    lent: Mutex<Vec<Lent>>,
    lent_bytes: AtomicU64,
    lent_count: AtomicU64,
}

struct Lent {
    loans: Loans,
    size: usize,
    /// The ranges that still have blocks.
    ranges: Vec<Range<usize>>,
}

impl Deleted {
    pub(super) fn new() -> Self {
        let [readable_bytes, lent_bytes, lent_count] = Default::default();
        let (readable, lent) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        Self { readable, readable_bytes, lent, lent_bytes, lent_count }
    }

    pub(super) fn add(&self, segment: &Segment) {
        self.readable_bytes.fetch_add(segment.size().into(), SeqCst);
        self.readable.lock().push((segment.lender.clone(), segment.size() as usize));
    }

    /// All that they take of the disk.
    pub(super) fn bytes(&self) -> u64 {
        self.readable_bytes.load(SeqCst) + self.pinned_bytes()
    }

    /// What payloads keep of that.
    pub(crate) fn pinned_bytes(&self) -> u64 {
        self.lent_bytes.load(SeqCst)
    }

    pub(super) fn pinned_segments(&self) -> u64 {
        self.lent_count.load(SeqCst)
    }

    /// Gives back the blocks that nothing points into.
    pub(crate) fn release(&self, storage: &dyn Storage) {
        // Readers that were pinned are gone within a few turns of the epoch.
        for _ in 0..16 {
            if self.release_unread(storage) {
                break;
            }
            pin().flush();
            yield_now();
        }
        let mut lent = self.lent.lock();
        lent.retain_mut(|one| one.shrink(storage));
        self.lent_bytes.store(lent.iter().map(Lent::bytes).sum(), SeqCst);
        self.lent_count.store(lent.len() as u64, SeqCst);
    }

    /// Waits for the pinned threads that keep segments mapped, so that a full disk has their blocks
    /// back. It gives up on one that is frozen, and never waits for a payload that a user holds.
    pub(crate) fn await_readers(&self, storage: &dyn Storage) {
        let deadline = Instant::now() + Duration::from_millis(500);
        self.release(storage);
        while !self.readable.lock().is_empty() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
            self.release(storage);
        }
    }

    /// Shrinks the segments that no thread reads to their payloads. True if no other is left.
    fn release_unread(&self, storage: &dyn Storage) -> bool {
        let mut readable = self.readable.lock();
        let unread: Vec<_> =
            readable.extract_if(.., |one| Arc::strong_count(&one.0) == 1).collect();
        let is_done = readable.is_empty();
        drop(readable);
        for (lender, size) in
            unread.into_iter().filter_map(|it| Some((Arc::into_inner(it.0)?, it.1)))
        {
            let ranges = std::iter::once(0..size).collect();
            let mut one = Lent { loans: lender.into_loans(), size, ranges };
            if one.shrink(storage) {
                let mut lent = self.lent.lock();
                self.lent_bytes.fetch_add(one.bytes(), SeqCst);
                lent.push(one);
            } else {
                drop(one);
            }
            self.readable_bytes.fetch_sub(size as u64, SeqCst);
        }
        is_done
    }
}

impl Lent {
    fn bytes(&self) -> u64 {
        self.ranges.iter().map(|range| range.len() as u64).sum()
    }

    /// Punches out what has been given back since the last call. False if that is all of it.
    fn shrink(&mut self, storage: &dyn Storage) -> bool {
        if self.loans.is_over() {
            return false;
        }
        let mut held = self.loans.held(&self.ranges);
        held.iter_mut().for_each(|range| range.end = range.end.min(self.size));
        let mut rest = held.iter().peekable();
        let punch = |hole: Range<usize>| {
            hole.is_empty() || storage.punch(&self.loans.mapping, hole).is_ok()
        };
        let is_punched = self.ranges.iter().all(|old| {
            let mut start = old.start;
            while let Some(kept) = rest.next_if(|kept| kept.start < old.end) {
                if !punch(std::mem::replace(&mut start, kept.end)..kept.start) {
                    return false;
                }
            }
            punch(start..old.end)
        });
        // A file system that cannot punch holes keeps the file whole until its last payload goes.
        if is_punched {
            self.ranges = held;
        }
        true
    }
}
