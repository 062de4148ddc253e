//! The log's segments: finding one, allocating in the active one, and moving on to the spare.

use std::io;

use super::extent::Extent;
use super::status::Status;
use crate::error::{Error, Result};
use crate::log::format::record::Record;
use crate::log::format::segment::{self, Segment};
use crate::log::format::{Position, checkpoint};
use crate::storage::Storage;
use crate::sync::rcu_list::{RcuList, Unlinked};
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicU64, Guard, pin, stamp, tracks_pins};

/// An allocation that does not fit seals the segment. So one above this size checks for room first, and
/// leaves the rest of the segment to smaller records.
const LARGE_BYTES: u32 = 1024;
/// The low bit of `Segments::active`.
const SPARE_IS_READY: u64 = 1;

pub(crate) struct Segments {
    pub(crate) storage: Box<dyn Storage>,
    pub(crate) status: Status,
    /// In the order of [`rank`] (L3). The last may be the spare, which is not yet active.
    list: RcuList<Segment>,
    /// The number of the active segment, shifted left by one, and [`SPARE_IS_READY`] (L4). Until a run's
    /// first append it names a sealed segment, or one that does not exist.
    active: AtomicU64,
}

impl Segments {
    /// `sealed` is what recovery has left, and `next` the number after the log's last.
    pub(crate) fn new(storage: Box<dyn Storage>, mut sealed: Vec<Segment>, next: u64) -> Self {
        sealed.sort_by_key(|segment| rank(segment.number));
        let (list, active) = (RcuList::new(sealed), AtomicU64::new((next - 1) << 1));
        Self { storage, status: Status::new(), list, active }
    }

    /// The cold ones, and then the others oldest first.
    pub(crate) fn all<'g>(&'g self, guard: &'g Guard) -> &'g [&'g Segment] {
        self.list.load(guard)
    }

    #[inline(always)]
    pub(crate) fn get<'g>(&'g self, number: u64, guard: &'g Guard) -> Option<&'g Segment> {
        let list = self.list.load(guard);
        // Numbers are consecutive from the head on, so most are found by their distance from the last.
        let distance = list.last()?.number.wrapping_sub(number) as usize;
        match list.get((list.len() - 1).wrapping_sub(distance)) {
            Some(segment) if segment.number == number => Some(segment),
            _ => index_of(list, number).ok().map(|index| list[index]),
        }
    }

    #[inline]
    pub(crate) fn active_number(&self) -> u64 {
        self.active.load(SeqCst) >> 1
    }

    pub(crate) fn has_spare(&self) -> bool {
        self.active.load(SeqCst) & SPARE_IS_READY != 0
    }

    /// The segment that is ready to follow `number`, if that one is active.
    pub(crate) fn spare<'g>(&'g self, number: u64, guard: &'g Guard) -> Option<&'g Segment> {
        let is_ready = self.active.load(SeqCst) == number << 1 | SPARE_IS_READY;
        is_ready.then(|| self.get(number + 1, guard))?
    }

    /// Every extent allocated so far starts before this.
    pub(crate) fn tail(&self, guard: &Guard) -> Position {
        let number = self.active_number();
        match self.get(number, guard).and_then(Segment::tail) {
            Some(offset) => Position::new(number, offset),
            None => Position::start_of(number + 1),
        }
    }

    /// Takes `bytes` in the active segment, or in the spare. `None` if neither has room, or
    /// `is_allowed` says no: that is asked again for each segment, since the next may be for others.
    #[inline(always)]
    pub(crate) fn allocate<'g>(
        &'g self,
        bytes: u32,
        in_side_chunk: bool,
        is_allowed: impl Fn() -> bool,
        guard: &'g Guard,
    ) -> Option<Extent<'g>> {
        while is_allowed() {
            let number = self.active_number();
            if let Some(segment) = self.get(number, guard)
                && (bytes <= LARGE_BYTES || segment.has_room(bytes))
                && let Some(offset) = match in_side_chunk {
                    true => segment.take_from_side_chunk(bytes),
                    false => segment.take(bytes),
                }
            {
                // Later records go to fresh pages, which are in no cache of this core.
                segment.mapping.prefetch_lines(offset + 1024, bytes);
                return Some(Extent::new(segment, offset, bytes));
            }
            if !self.roll(number, bytes, guard) {
                break;
            }
        }
        None
    }

    /// Moves on from segment `number` (L4). False if no spare with room for `bytes` is ready.
    #[cold]
    fn roll(&self, number: u64, bytes: u32, guard: &Guard) -> bool {
        if self.spare(number, guard).is_some_and(|spare| spare.can_begin_with(bytes)) {
            let full = self.get(number, guard).inspect(|full| full.seal());
            let (ready, next) = (number << 1 | SPARE_IS_READY, (number + 1) << 1);
            if self.active.compare_exchange(ready, next, SeqCst, SeqCst).is_ok() {
                full.filter(|_| tracks_pins())
                    .inspect(|full| full.left_at.store(stamp().0, SeqCst));
                self.status.prepare_wanted.notify();
            }
            return true;
        }
        self.active_number() != number
    }

    /// Whether no record seen so far lies in a later segment than `extent`. A caller who has allocated
    /// before reading a slot checks this before swapping it, to keep L5.
    #[inline]
    pub(crate) fn is_current(&self, extent: &Extent<'_>) -> bool {
        self.active_number() == extent.segment_number()
    }

    /// The caller holds the lock of `Space`, and has found no spare (L3, L4).
    pub(crate) fn add_spare(&self, spare: Segment) {
        let (number, mut spare) = (spare.number, Some(Box::new(spare)));
        // Nobody else changes the list, so the first try succeeds.
        self.list.push_with(&pin(), |_| spare.take());
        let active = self.active.fetch_or(SPARE_IS_READY, SeqCst);
        debug_assert_eq!(active, (number - 1) << 1, "L4");
    }

    /// Keeps the spare from becoming active, and returns its number for the caller to remove it.
    pub(crate) fn withdraw_spare(&self) -> Option<u64> {
        let active = self.active.fetch_and(!SPARE_IS_READY, SeqCst);
        (active & SPARE_IS_READY != 0).then_some((active >> 1) + 1)
    }

    /// The caller holds the lock of `Space` (L3).
    pub(crate) fn add_cold(&self, cold: Segment) {
        let number = cold.number;
        self.list.insert_with(&pin(), cold, |all| index_of(all, number).unwrap_or_else(|at| at));
    }

    /// The caller holds the lock of `Space` (L3).
    pub(crate) fn remove(&self, number: u64, guard: &Guard) -> Option<Unlinked<Segment>> {
        self.list.unlink_with(guard, |all| index_of(all, number).ok())
    }

    /// For a log that is closed, in which no call is under way.
    pub(crate) fn remove_all(&self) -> Vec<Unlinked<Segment>> {
        self.list.unlink_front(&pin(), |all| all.len())
    }

    /// The size of the segments that are not cold from `from` on, with their unused space.
    pub(crate) fn bytes_from(&self, from: Position) -> u64 {
        let guard = pin();
        let all = self.all(&guard);
        let later = &all[index_of(all, from.segment()).unwrap_or_else(|at| at)..];
        let bytes: u64 = later.iter().map(|segment| u64::from(segment.size())).sum();
        bytes.saturating_sub(from.offset().into())
    }

    /// The records from `from` to the end of its segment. The caller stops where the published ones do.
    /// They are unverified, and a batch is followed by its members.
    #[inline]
    pub(crate) fn walk<'g>(
        &'g self,
        from: Position,
        guard: &'g Guard,
    ) -> impl Iterator<Item = Result<Record<'g>>> {
        let (segment, mut next) = (self.get(from.segment(), guard), Some(from.offset()));
        std::iter::from_fn(move || {
            let offset = next.take()?;
            segment.inspect(|segment| segment.mapping.prefetch_ahead(offset));
            let Some(record) = segment.and_then(|segment| Record::at(segment, offset)) else {
                return Some(Err(self.damaged(Position::new(from.segment(), offset))));
            };
            next = record.next_offset();
            Some(Ok(record))
        })
    }

    #[cold]
    pub(crate) fn damaged(&self, position: Position) -> Error {
        let path = self.storage.path(&segment::file_name(position.segment()));
        segment::damaged(&path, position.offset().into(), "a record fails its checksum")
    }

    /// Stops the log if its directory, its checkpoint or its active segment has been deleted. Writes
    /// would go on succeeding, and be gone with the process.
    pub(crate) fn check_present(&self) -> Result<()> {
        let (checkpoint, number) = (checkpoint::FILE_NAME, self.active_number());
        self.storage
            .check_present(checkpoint)
            .map_err(|error| self.fail("keep", checkpoint, error))?;
        let Some(name) = self.get(number, &pin()).map(|active| active.name.clone()) else {
            return Ok(());
        };
        match self.storage.check_present(&name) {
            // The log takes a segment off its list before it deletes the file itself.
            Err(error) if self.get(number, &pin()).is_some() => {
                Err(self.fail("keep", &name, error))
            }
            _ => Ok(()),
        }
    }

    /// A failure stops the log.
    pub(crate) fn remove_file(&self, name: &str) -> Result<()> {
        match self.storage.remove(name) {
            // Somebody has deleted a file that held nothing.
            Err(error) if error.kind() == io::ErrorKind::NotFound && segment::is_reusable(name) => {
                Ok(())
            }
            removed => removed.map_err(|error| self.fail("remove", name, error)),
        }
    }

    /// Stops the log after a call on the file `name` has failed, and returns the reason to give.
    #[cold]
    pub(crate) fn fail(&self, action: &str, name: &str, source: io::Error) -> Error {
        self.status.fail(&self.storage.error(action, name, source))
    }
}

/// Puts the cold segments first.
#[inline]
fn rank(number: u64) -> u64 {
    number ^ Position::COLD
}

/// Where segment `number` is in the list, or else belongs.
#[inline(never)]
fn index_of(list: &[&Segment], number: u64) -> Result<usize, usize> {
    list.binary_search_by_key(&rank(number), |segment| rank(segment.number))
}
