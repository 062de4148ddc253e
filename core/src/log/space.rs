//! New segments, and the reserve that lets a full log drain.
//!
//! The reserve is a file of allocated blocks that holds nothing. The log grows only while the reserve
//! is whole. When it cannot grow, it shortens the reserve to make segments for settling and removing.

use std::io;

use super::append::{Demand, Need};
use super::position::Position;
use super::segment::{self, Label, Segment};
use super::storage::{File, Purpose, Storage};
use super::{Config, Durability, Log, frame};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{MODEL, pin};

const RESERVE_NAME: &str = "leaseq.reserve";
const BLOCK_BYTES: u64 = if MODEL { 16 } else { 4096 };
/// Segments start at this size and double, so that a quiet engine stays small.
const FIRST_SEGMENT_BYTES: u64 = 256 << 10;
/// The mark file and the directory itself.
const FIXED_BYTES: u64 = 3 * 4096;

pub(super) struct Space {
    reserve: Box<dyn File>,
    next_segment_bytes: u64,
}

impl Space {
    /// Also returns the size of the reserve.
    pub(super) fn open(storage: &dyn Storage, config: &Config) -> Result<(u64, Self)> {
        let open = || {
            let reserve = storage.open(RESERVE_NAME).or_else(|_| storage.create(RESERVE_NAME))?;
            let next_segment_bytes = FIRST_SEGMENT_BYTES.min(config.segment_bytes.into());
            Ok((reserve.size()?, Self { reserve, next_segment_bytes }))
        };
        open().map_err(|error| storage.error("open", RESERVE_NAME, error))
    }
}

impl Log {
    /// Prepares the spare segment, if there is none. Blocks.
    pub(crate) fn prepare(&self) -> Result<()> {
        let mut space = self.space.lock();
        self.restore_reserve(&mut space)?;
        if self.active.load(SeqCst) & 1 == 1 { Ok(()) } else { self.add_spare(&mut space, 0) }
    }

    /// Makes room for `bytes` with the reserve left whole. Blocks.
    pub(crate) fn grow(&self, bytes: usize) -> Result<()> {
        let mut space = self.space.lock();
        if !self.may_grow() {
            self.restore_reserve(&mut space)?;
        }
        if self.has_room_or_drop_spare(bytes)? { Ok(()) } else { self.add_spare(&mut space, bytes) }
    }

    /// Makes room for a demand out of the reserve, after [`grow`](Self::grow) has failed. Blocks.
    ///
    /// With the reserve used up, this goes past the directory's limit rather than refuse to drain.
    pub(crate) fn dip(&self, demand: Demand) -> Result<()> {
        let mut space = self.space.lock();
        self.check()?;
        // The end of the reserve is for removing only, so that a purge always works.
        let last_bytes = 2 * self.small_segment_bytes();
        let keep_bytes = if demand.need == Need::Free { 0 } else { last_bytes };
        if self.reserve_bytes.load(SeqCst) < keep_bytes {
            self.resize_reserve(&mut space, keep_bytes)?;
        }
        if !self.has_room_or_drop_spare(demand.bytes)? {
            let size = self.size_from_reserve(&mut space, keep_bytes).max(fitting(demand.bytes));
            let rest_bytes = self.reserve_bytes.load(SeqCst).saturating_sub(size).max(keep_bytes);
            self.resize_reserve(&mut space, rest_bytes)?;
            self.set_floor(if rest_bytes < last_bytes { Need::Free } else { Need::Settle });
            // A file may cost more than its size, such as a block of the directory.
            let less_bytes = size.saturating_sub(2 * BLOCK_BYTES).max(fitting(demand.bytes));
            return self.create_spare(size).or_else(|error| match error.kind() {
                ErrorKind::Full if less_bytes < size => self.create_spare(less_bytes),
                _ => Err(error),
            });
        }
        if self.floor.load(SeqCst) > demand.need as u8 {
            self.set_floor(demand.need);
        }
        Ok(())
    }

    /// Says how much the log would grow if every message were given a state, for the reserve to cover.
    pub(crate) fn expect_settling(&self, bytes: u64) {
        self.settling_bytes.store(bytes, SeqCst);
    }

    /// The same once the segments and `more_bytes` are full, which may be before the next count. What is
    /// still empty is taken to hold messages as densely as the log so far. That guess may shrink a new
    /// segment freely, but where it refuses enqueues it counts for at most as many again.
    fn settling_bytes_when_full(&self, more_bytes: u64) -> u64 {
        let (guard, number) = (pin(), self.active_number());
        let rest = |segment: &Segment| Some(u64::from(segment.size() - segment.tail()?));
        let open = [self.segment(number, &guard), self.spare(number, &guard)];
        let empty_bytes: u64 = open.into_iter().flatten().filter_map(rest).sum();
        let filled_bytes = self.segment_sizes().0.saturating_sub(empty_bytes).max(1);
        let most_share = if more_bytes > 0 { 8.0 } else { 1.0 };
        let share = ((empty_bytes + more_bytes) as f64 / filled_bytes as f64).min(most_share);
        let bytes = self.settling_bytes.load(SeqCst);
        bytes + (bytes as f64 * share) as u64
    }

    /// False while the log lives on its reserve, and once it has stopped.
    pub(crate) fn may_grow(&self) -> bool {
        self.floor.load(SeqCst) == Need::Grow as u8
    }

    pub(crate) fn largest_segment_bytes(&self) -> u64 {
        self.segment_sizes().1
    }

    /// The size of the directory's files.
    pub(super) fn disk_bytes(&self) -> u64 {
        FIXED_BYTES + self.reserve_bytes.load(SeqCst) + self.segment_sizes().0
    }

    /// The size of segment that the reserve can give. Small segments waste space and syncs, so the
    /// reserve first takes back what reclaiming has freed, up to one of the usual size.
    ///
    /// That is a small share of the log, since compaction is not considered again until it is full.
    fn size_from_reserve(&self, space: &mut Space, keep_bytes: u64) -> u64 {
        let share_bytes = (self.segment_sizes().0 / 64).next_multiple_of(BLOCK_BYTES);
        let (usual_bytes, reserve_bytes) =
            (share_bytes.min(self.config.segment_bytes.into()), self.reserve_bytes.load(SeqCst));
        let free_bytes =
            self.config.max_disk_bytes.unwrap_or(u64::MAX).saturating_sub(self.disk_bytes());
        let wanted_bytes = (keep_bytes + usual_bytes).saturating_sub(reserve_bytes);
        let more_bytes = wanted_bytes.min(free_bytes) / BLOCK_BYTES * BLOCK_BYTES;
        // The disk may have less than the limit allows, and then the reserve stays as it is.
        let _ = self.resize_reserve(space, reserve_bytes + more_bytes);
        (self.reserve_bytes.load(SeqCst) - keep_bytes)
            .min(usual_bytes)
            .max(self.small_segment_bytes())
    }

    /// Removes the spare, unless it has become active.
    pub(super) fn drop_spare(&self) -> Result<()> {
        let active = self.active.fetch_and(!1, SeqCst);
        if active & 1 == 1 { self.delete_segment((active >> 1) + 1) } else { Ok(()) }
    }

    fn has_room_or_drop_spare(&self, bytes: usize) -> Result<bool> {
        let has_room = || {
            let (guard, number) = (pin(), self.active_number());
            let fits = |segment: &Segment| segment.has_room(bytes as u32);
            self.segment(number, &guard).is_some_and(fits)
                || self.spare(number, &guard).is_some_and(fits)
                || self.active_number() != number
        };
        if has_room() {
            return Ok(true);
        }
        self.drop_spare()?;
        Ok(has_room())
    }

    /// Adds a spare of the usual size, or a smaller one if only that fits.
    fn add_spare(&self, space: &mut Space, record_bytes: usize) -> Result<()> {
        let least = fitting(record_bytes).max(self.small_segment_bytes());
        let mut size = space.next_segment_bytes.max(least);
        loop {
            match self.fit_reserve(space, size).and_then(|()| self.create_spare(size)) {
                Err(error) if error.kind() == ErrorKind::Full && size > least => {
                    size = (size / 2).next_multiple_of(BLOCK_BYTES).max(least);
                }
                Err(error) => return Err(error),
                Ok(()) => break,
            }
        }
        space.next_segment_bytes = (2 * size).min(self.config.segment_bytes.into());
        Ok(())
    }

    fn restore_reserve(&self, space: &mut Space) -> Result<()> {
        self.check()?;
        if let Err(error) = self.fit_reserve(space, 0) {
            if self.may_grow() {
                self.set_floor(Need::Settle);
                // No enqueue may use the spare now, and its blocks may be all that the reserve lacks.
                self.drop_spare()?;
            }
            return Err(error);
        }
        self.set_floor(Need::Grow);
        Ok(())
    }

    /// Sizes the reserve for the log with `more_bytes` added: room to compact the largest segment, and
    /// to settle messages until the oldest segments can go.
    fn fit_reserve(&self, space: &mut Space, more_bytes: u64) -> Result<()> {
        let (total_bytes, largest_bytes) = self.segment_sizes();
        let (total_bytes, largest_bytes) =
            (total_bytes + more_bytes, largest_bytes.max(more_bytes));
        let settling_bytes = match self.config.max_disk_bytes {
            // A backlog must be able to fill most of a limit, which settling may then pass.
            Some(_) => total_bytes / 9,
            // The second part is the garbage that may gather before compaction begins.
            None => {
                self.settling_bytes_when_full(more_bytes) + (total_bytes / 16 + largest_bytes / 2)
            }
        };
        let reserve_bytes = (largest_bytes + 3 * self.small_segment_bytes() + settling_bytes)
            .next_multiple_of(BLOCK_BYTES);
        let needed_bytes = FIXED_BYTES + total_bytes + reserve_bytes;
        match self.config.max_disk_bytes {
            Some(limit) if needed_bytes > limit => Err(Error::new(
                ErrorKind::Full,
                format!(
                    "directory {} is full: it would take {needed_bytes} bytes with its reserve, past \
                     max_disk_bytes of {limit}; let the queues drain, or raise the limit",
                    self.storage.path("").display()
                ),
            )),
            _ => self.resize_reserve(space, reserve_bytes).inspect_err(|error| {
                if more_bytes == 0 && error.kind() == ErrorKind::Full {
                    self.take_back(space, reserve_bytes);
                }
            }),
        }
    }

    /// Brings the reserve as near to `goal_bytes` as the disk allows, before others take what is free.
    fn take_back(&self, space: &mut Space, goal_bytes: u64) {
        let mut step_bytes = goal_bytes.saturating_sub(self.reserve_bytes.load(SeqCst)) / 2;
        while step_bytes >= self.small_segment_bytes() {
            let bytes = self.reserve_bytes.load(SeqCst) + step_bytes / BLOCK_BYTES * BLOCK_BYTES;
            // A step that does not fit changes nothing.
            let _ = self.resize_reserve(space, bytes);
            step_bytes /= 2;
        }
    }

    fn resize_reserve(&self, space: &mut Space, bytes: u64) -> Result<()> {
        if bytes != self.reserve_bytes.load(SeqCst) {
            let failed = |error| self.io_error("allocate", RESERVE_NAME, error);
            space.reserve.resize(bytes).map_err(failed)?;
            self.reserve_bytes.store(bytes, SeqCst);
        }
        Ok(())
    }

    fn create_spare(&self, size: u64) -> Result<()> {
        let number = self.active_number() + 1;
        let name = segment::file_name(number);
        let failed = |error| self.io_error("create", &name, error);
        if number > Position::LAST_SEGMENT {
            return Err(failed(io::Error::other("the directory has used all its segment numbers")));
        }
        let file = self.storage.create(&name).map_err(failed)?;
        let mut segment = match self.fill_segment(&*file, number, size) {
            Ok(segment) => Some(segment),
            Err(error) => {
                // A file that stayed would block this number for good.
                self.storage.remove(&name).map_err(|error| self.fail(&failed(error)))?;
                return Err(failed(error));
            }
        };
        // Every change of the list is made under the space lock, so the first try succeeds.
        self.segments.push_with(&pin(), |_| segment.take());
        self.active.fetch_or(1, SeqCst);
        Ok(())
    }

    fn fill_segment(&self, file: &dyn File, number: u64, size: u64) -> io::Result<Segment> {
        let label = Label::new(&*self.storage, self.epoch, self.identity, number);
        file.resize(size)?;
        let segment = Segment::map(file, label, Purpose::Append(self.config.durability))?;
        file.write_at(0, &label.encode())?;
        if self.config.durability == Durability::Disk {
            // Syncing into blocks that have been written once changes no metadata, and is far quicker.
            file.sync()?;
        }
        Ok(segment)
    }

    fn set_floor(&self, floor: Need) {
        let unless_stopped = |old| (old != Self::STOPPED).then_some(floor as u8);
        let _ = self.floor.fetch_update(SeqCst, SeqCst, unless_stopped);
    }

    /// The sum of the segments' sizes, and the largest.
    fn segment_sizes(&self) -> (u64, u64) {
        let guard = pin();
        let sizes = self.segments.load(&guard).iter().map(|segment| u64::from(segment.size()));
        sizes.fold((0, 0), |(total, largest), size| {
            (total + size.next_multiple_of(BLOCK_BYTES), largest.max(size))
        })
    }

    /// The size of a segment that is made when space is short.
    fn small_segment_bytes(&self) -> u64 {
        (u64::from(self.config.segment_bytes) / 8).min(64 << 10).next_multiple_of(BLOCK_BYTES)
    }
}

/// The size of the smallest segment that holds a record.
fn fitting(record_bytes: usize) -> u64 {
    let overhead_bytes = u64::from(segment::HEADER_BYTES + frame::HEADER_BYTES);
    (record_bytes as u64 + overhead_bytes).next_multiple_of(BLOCK_BYTES)
}
