//! Segments that have been deleted, and keep blocks until they are unmapped or reused.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::pool::{Pool, Reusable};
use crate::error::Result;
use crate::log::append::Segments;
use crate::log::format::segment::Segment;
use crate::storage::{Lender, Loans, Purpose, Storage};
use crate::sync::rcu_list::Unlinked;
use crate::sync::shim::{Mutex, yield_now};

/// Holds each mapping until nobody else does, so that upkeep and not some caller pays for unmapping.
///
/// The counts are for sizing and metrics, and order nothing, so the loom models leave them out.
pub(crate) struct Deleted {
    /// Those that a thread which was pinned at the deletion may still read.
    readable: Mutex<Vec<Readable>>,
    readable_bytes: AtomicU64,
    /// Those that only payloads point into.
    lent: Mutex<Vec<Lent>>,
    lent_bytes: AtomicU64,
    lent_count: AtomicU64,
    pub(crate) pool: Pool,
}

struct Readable {
    segment: Unlinked<Segment>,
    /// The name that its file still has, if it is meant for the pool.
    name: Option<String>,
}

struct Lent {
    loans: Loans,
    size: usize,
    /// The ranges that still have blocks.
    ranges: Vec<Range<usize>>,
}

impl Deleted {
    pub(super) fn new(purpose: Purpose) -> Self {
        let [readable_bytes, lent_bytes, lent_count] = Default::default();
        let (readable, lent) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        Self { readable, readable_bytes, lent, lent_bytes, lent_count, pool: Pool::new(purpose) }
    }

    pub(super) fn add(&self, segment: Unlinked<Segment>, name: Option<String>) {
        self.readable_bytes.fetch_add(segment.size().into(), SeqCst);
        self.readable.lock().push(Readable { segment, name });
    }

    /// Removes every file that is meant for the pool, or is in it.
    pub(crate) fn remove_files(&self, segments: &Segments) -> Result<()> {
        let names: Vec<_> =
            self.readable.lock().iter_mut().filter_map(|one| one.name.take()).collect();
        names.iter().try_for_each(|name| segments.remove_file(name))?;
        self.pool.empty(segments).map(drop)
    }

    /// All that they take of the disk, but for the pool.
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
    pub(crate) fn release(&self, segments: &Segments) {
        // A reader that was pinned is mostly gone once it has had its turn on this processor.
        for _ in 0..16 {
            if self.release_unread(segments) {
                break;
            }
            yield_now();
        }
        let mut lent = self.lent.lock();
        lent.retain_mut(|one| one.shrink(&*segments.storage));
        self.lent_bytes.store(lent.iter().map(Lent::bytes).sum(), SeqCst);
        self.lent_count.store(lent.len() as u64, SeqCst);
    }

    /// Waits for the pinned threads that keep segments mapped, so that a full disk has their blocks
    /// back. It gives up on one that is frozen, and never waits for a payload that a user holds.
    pub(crate) fn await_readers(&self, segments: &Segments) {
        let deadline = Instant::now() + Duration::from_millis(500);
        self.release(segments);
        while !self.readable.lock().is_empty() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
            self.release(segments);
        }
    }

    /// Pools the segments that no thread reads, or shrinks them to their payloads. True if no other is left.
    pub(crate) fn release_unread(&self, segments: &Segments) -> bool {
        let (mut readable, mut unread) = (self.readable.lock(), Vec::new());
        for Readable { segment, name } in std::mem::take(&mut *readable) {
            let (lender, size) = (segment.lender.clone(), segment.size() as usize);
            match segment.free_if_unread() {
                Ok(()) => unread.push((lender, size, name)),
                Err(segment) => readable.push(Readable { segment, name }),
            }
        }
        let is_done = readable.is_empty();
        drop(readable);
        for (lender, size, name) in unread {
            let loans = Arc::into_inner(lender).map(Lender::into_loans);
            if let Some(loans) = loans.and_then(|loans| self.pool_or_remove(loans, name, segments))
            {
                let mut one = Lent { loans, size, ranges: std::iter::once(0..size).collect() };
                if one.shrink(&*segments.storage) {
                    let mut lent = self.lent.lock();
                    self.lent_bytes.fetch_add(one.bytes(), SeqCst);
                    lent.push(one);
                }
            }
            self.readable_bytes.fetch_sub(size as u64, SeqCst);
        }
        is_done
    }

    /// Gives `loans` back, with no file left, unless that has gone to the pool.
    fn pool_or_remove(
        &self,
        loans: Loans,
        name: Option<String>,
        segments: &Segments,
    ) -> Option<Loans> {
        let Some(name) = name else { return Some(loans) };
        match loans.into_mapping() {
            Ok(mapping) => {
                self.pool.put(Reusable {
                    name,
                    mapping: mapping.into(),
                    is_used: true,
                    ready_bytes: 0,
                });
                None
            }
            Err(loans) => {
                // A failure has stopped the log, and the next open removes the file.
                let _ = segments.remove_file(&name);
                Some(loans)
            }
        }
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
