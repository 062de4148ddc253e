//! Making and removing segments, and keeping the reserve at its size.

use std::io;

use super::class::{Demand, SpaceClass};
use super::pool::Reusable;
use super::reserve;
use super::sizes::{
    BLOCK_BYTES, Config, FIXED_BYTES, Lengths, MOST_CHARGE, STATE_BYTES, Sizes, fitting,
    most_segment_bytes,
};
use super::usage::Space;
use crate::api::Durability;
use crate::error::{Error, ErrorKind, Result};
use crate::log::append::Segments;
use crate::log::format::segment::{self, Segment};
use crate::log::format::segment_header::SegmentHeader;
use crate::log::format::{Position, checkpoint};
use crate::storage::{File, Lender, Purpose};
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{MutexGuard, pin};

/// Segments start at this size and double, so that a quiet engine stays small.
const FIRST_SEGMENT_BYTES: u64 = 256 << 10;
/// The log may grow by this many segments, and at least by the next, while reclaiming catches up.
const LAG_SEGMENTS: u64 = 32;
const LEAST_LAG_BYTES: u64 = 64 << 20;

/// What the lock of [`Space`] guards.
pub(super) struct Owned {
    reserve: Box<dyn File>,
    next_segment_bytes: u64,
    /// This and the next go into each new segment's header.
    epoch: u32,
    identity: u64,
    /// The size of the keep list in force.
    list_bytes: u64,
    /// What compaction has made since the last cut, which the reserve need not hold meanwhile.
    borrowed_bytes: u64,
    /// What the reserve has given up for that.
    lent_bytes: u64,
    /// The size of the segments if reclaiming were level with the writers. `None` before its first pass.
    level_bytes: Option<u64>,
}

impl Owned {
    pub(super) fn new(
        reserve: Box<dyn File>,
        config: Config,
        epoch: u32,
        identity: u64,
        list_bytes: u64,
    ) -> Self {
        let next_segment_bytes = FIRST_SEGMENT_BYTES.min(config.segment_bytes.into());
        let (borrowed_bytes, lent_bytes, level_bytes) = (0, 0, None);
        Self {
            reserve,
            next_segment_bytes,
            epoch,
            identity,
            list_bytes,
            borrowed_bytes,
            lent_bytes,
            level_bytes,
        }
    }
}

/// The holder of the space lock, who alone adds and removes files and resizes the reserve. Its calls
/// block.
pub(crate) struct Allocator<'a> {
    space: &'a Space,
    config: Config,
    sizes: Sizes,
    segments: &'a Segments,
    owned: MutexGuard<'a, Owned>,
}

/// A segment that may be added, or none.
#[derive(Clone, Copy, Default)]
struct Growth {
    size: u64,
    /// The demand that it is made for, if it is oversized and takes no smaller one.
    only_for: Option<Demand>,
}

impl<'a> Allocator<'a> {
    pub(super) fn new(
        space: &'a Space,
        segments: &'a Segments,
        owned: MutexGuard<'a, Owned>,
    ) -> Self {
        Self { space, config: space.sizes.config, sizes: space.sizes, segments, owned }
    }

    /// Makes the reserve whole, and the spare segment if there is none.
    pub(crate) fn prepare(&mut self) -> Result<()> {
        self.restore_reserve()?;
        if self.segments.has_spare() {
            return Ok(());
        }
        self.add_spare(Demand::new(SpaceClass::Grow, 0))
    }

    /// Makes room for `demand`, and leaves the reserve what draining needs.
    pub(crate) fn grow(&mut self, demand: Demand) -> Result<()> {
        self.segments.status.check()?;
        let class = demand.class.min(SpaceClass::Advance);
        if !self.space.allows(SpaceClass::Grow) {
            let restored = self.restore_reserve();
            if !self.space.allows(class) {
                return restored;
            }
        }
        if self.has_room_or_drop_spare(demand.bytes)? {
            return Ok(());
        }
        if self.space.allows(SpaceClass::Grow) {
            match self.add_spare(Demand { class: SpaceClass::Grow, ..demand }) {
                Err(error) if error.kind() == ErrorKind::Full && class > SpaceClass::Grow => {}
                added => return added,
            }
            self.allow_from(class);
        }
        self.add_spare(Demand { class, ..demand })
    }

    /// Makes room for a demand out of the reserve, after [`grow`](Self::grow) has failed.
    ///
    /// With the reserve used up, this goes past the directory's limit rather than refuse to drain.
    pub(crate) fn grow_from_reserve(&mut self, Demand { class, bytes, .. }: Demand) -> Result<()> {
        self.segments.status.check()?;
        let last_bytes = self.sizes.last_reserve_bytes();
        let keep_bytes = if class == SpaceClass::Free { 0 } else { last_bytes };
        if self.reserve_bytes() < keep_bytes {
            self.resize_reserve(keep_bytes)?;
        }
        if !self.has_room_or_drop_spare(bytes)? {
            let size = self.size_from_reserve().max(fitting(bytes));
            let rest_bytes = self.reserve_bytes().saturating_sub(size).max(keep_bytes);
            self.resize_reserve(rest_bytes)?;
            let is_last = rest_bytes < last_bytes;
            self.allow_from(if is_last { SpaceClass::Free } else { SpaceClass::Settle });
            return self.create_spare_on_a_full_disk(size, fitting(bytes));
        }
        if !self.space.allows(class) {
            self.allow_from(class);
        }
        Ok(())
    }

    /// Whether a segment made from the reserve would cut into the room to compact.
    pub(crate) fn is_reserve_low(&mut self) -> bool {
        self.take_back_freed() < self.sizes.small_segment_bytes()
    }

    /// Creates a file of `size` for compaction, at the reserve's cost if need be. One that `frees_segments`
    /// may take the last of it, and pass the directory's limit.
    pub(crate) fn create_for_compaction(
        &mut self,
        name: &str,
        size: u64,
        frees_segments: bool,
    ) -> Result<Box<dyn File>> {
        self.segments.status.check()?;
        let bytes = size.next_multiple_of(BLOCK_BYTES);
        if bytes > self.free_bytes() {
            self.empty_pool()?;
        }
        let keep_bytes = if frees_segments { 0 } else { self.sizes.last_reserve_bytes() };
        let lacking_bytes = bytes.saturating_sub(self.free_bytes());
        if !frees_segments && lacking_bytes > self.reserve_bytes().saturating_sub(keep_bytes) {
            return Err(self.full(self.space.disk_bytes(self.segments) + lacking_bytes));
        }
        let creation_bytes = self.sizes.creation_bytes;
        let mut create_lending = |lent_bytes: u64| {
            let reserve_bytes = self.reserve_bytes();
            let rest_bytes = reserve_bytes.saturating_sub(lent_bytes) / BLOCK_BYTES * BLOCK_BYTES;
            self.resize_reserve(rest_bytes.max(keep_bytes).min(reserve_bytes))?;
            self.owned.lent_bytes += reserve_bytes - self.reserve_bytes();
            self.create_file(name, |file| file.resize(size)).map(|(file, ())| file)
        };
        let file = create_lending(lacking_bytes).or_else(|error| match error.kind() {
            ErrorKind::Full => create_lending(bytes + 2 * BLOCK_BYTES + creation_bytes),
            _ => Err(error),
        })?;
        self.space.other_bytes.fetch_add(bytes, SeqCst);
        self.owned.borrowed_bytes += bytes;
        Ok(file)
    }

    /// Undoes [`create_for_compaction`](Self::create_for_compaction). A failure stops the log.
    pub(crate) fn remove_for_compaction(&mut self, name: &str, size: u64) -> Result<()> {
        self.space.other_bytes.fetch_sub(size.next_multiple_of(BLOCK_BYTES), SeqCst);
        self.segments.remove_file(name)
    }

    /// Counts a file that was created for compaction with `size` as a segment from now on.
    pub(crate) fn add_cold(&mut self, mut cold: Segment, size: u64) {
        cold.lender = Lender::new(cold.mapping.clone(), true).into();
        cold.copies_payloads = self.space.is_much_pinned().into();
        self.segments.add_cold(cold);
        self.space.other_bytes.fetch_sub(size.next_multiple_of(BLOCK_BYTES), SeqCst);
    }

    /// Follows a cut, which has left a keep list of `list_bytes`. The reserve takes back what it has lent
    /// before others take that from the disk.
    pub(crate) fn end_compaction(&mut self, list_bytes: u64) {
        self.owned.list_bytes = list_bytes;
        // Even past a limit that has been lowered, or compaction could not bring the log down to it.
        let room = |limit: u64| limit.checked_sub(self.space.file_bytes(self.segments));
        let room_bytes = self.config.max_disk_bytes.and_then(room).unwrap_or(u64::MAX);
        let lent_bytes = std::mem::take(&mut self.owned.lent_bytes).min(room_bytes);
        let _ = self.resize_reserve(self.reserve_bytes() + lent_bytes / BLOCK_BYTES * BLOCK_BYTES);
        if std::mem::take(&mut self.owned.borrowed_bytes) > 0
            || !self.space.allows(SpaceClass::Grow)
        {
            // Whoever needs the room tries again, and gets the error.
            let _ = self.restore_reserve();
        }
    }

    /// Says that reclaiming has yet to look at, or to give back, `lag_bytes` of the segments.
    pub(crate) fn set_lag(&mut self, lag_bytes: u64) {
        let total_bytes = Space::lengths(self.segments).total_bytes;
        self.owned.level_bytes = Some(total_bytes.saturating_sub(lag_bytes));
        self.pace();
    }

    /// Whether `bytes` of garbage are so much that writers would soon be slowed.
    pub(crate) fn is_much_to_reclaim(&self, bytes: u64) -> bool {
        bytes >= self.most_lag_bytes() / 4
    }

    /// Whether the log has grown by all that it may until reclaiming catches up.
    pub(crate) fn is_at_most_lag(&self) -> bool {
        self.lag().0 >= self.most_lag_bytes()
    }

    fn most_lag_bytes(&self) -> u64 {
        let usual_bytes = self.sizes.usual_segment_bytes(Space::lengths(self.segments));
        (LAG_SEGMENTS * usual_bytes).max(LEAST_LAG_BYTES)
    }

    /// By how much the log has grown since reclaiming was level with it, and by how much it may.
    fn lag(&self) -> (u64, u64) {
        let total_bytes = Space::lengths(self.segments).total_bytes;
        let lag_bytes = self.owned.level_bytes.map_or(0, |level| total_bytes.saturating_sub(level));
        (
            lag_bytes,
            self.most_lag_bytes()
                .min(self.free_bytes().saturating_add(lag_bytes + self.space.deleted.pool.bytes())),
        )
    }

    fn pace(&mut self) {
        let (lag_bytes, room_bytes) = self.lag();
        let is_slowed = self.space.pace.set(lag_bytes, room_bytes);
        if self.space.allows(SpaceClass::Grow) {
            self.space.set_gate(SpaceClass::Grow, is_slowed);
        }
    }

    /// A file may cost more than its size: a block of the directory for good, and more for a moment.
    fn create_spare_on_a_full_disk(&mut self, size: u64, least: u64) -> Result<()> {
        let (rest_bytes, lent_bytes) = (self.reserve_bytes(), self.sizes.creation_bytes);
        self.resize_reserve(rest_bytes.saturating_sub(lent_bytes))?;
        let less_bytes = size.saturating_sub(2 * BLOCK_BYTES).max(least);
        let mut create = |size| self.create_spare(Growth { size, only_for: None });
        let created = create(size).or_else(|error| match error.kind() {
            ErrorKind::Full if less_bytes < size => create(less_bytes),
            _ => Err(error),
        });
        if self.resize_reserve(rest_bytes).is_err() {
            self.take_back(rest_bytes);
        }
        created
    }

    /// Fails as too large if no draining can make room for `demand`: it would not fit an empty log, or
    /// this one `is_drained` and its limit still keeps it out.
    pub(crate) fn check_could_fit(&self, demand: Demand, is_drained: bool) -> Result<()> {
        let (bytes, growth) = (demand.bytes, self.growth(fitting(demand.bytes), demand));
        let log = Lengths::default().with(growth.size);
        let settling_bytes = u64::from(demand.records) * STATE_BYTES;
        let alone_bytes = FIXED_BYTES
            + log.total_bytes
            + self.sizes.compaction_bytes(log, 0)
            + self.sizes.draining_bytes(log, settling_bytes, SpaceClass::Grow);
        let needed_bytes = match is_drained && growth.only_for.is_some() {
            true => self.plan(growth, SpaceClass::Grow).1,
            false => alone_bytes,
        };
        let disk_bytes = self.segments.storage.capacity().map(|disk| disk.total_bytes);
        let (name, limit) = match (self.config.max_disk_bytes, disk_bytes) {
            (Some(limit), _) if needed_bytes > limit => ("max_disk_bytes", limit),
            (_, Some(limit)) if alone_bytes > limit => ("its file system's size", limit),
            _ => return Ok(()),
        };
        let text = format!(
            "a write of {bytes} bytes cannot fit directory {} even when it is drained: with the \
             reserve that lets it be settled, it would pass {name} of {limit} bytes; send less at once, \
             or allow more",
            self.segments.storage.path("").display()
        );
        Err(Error::new(ErrorKind::TooLarge, text))
    }

    /// Unshares the files that are still written, which somebody may have copied since the last call.
    /// Enqueues wait for the reserve to be whole again if that has had to pay for it.
    pub(crate) fn unshare(&mut self) -> Result<()> {
        let (segments, storage) = (self.segments, &*self.segments.storage);
        let active = segments.active_number();
        let is_open =
            |&number: &u64| segments.get(number, &pin()).and_then(Segment::tail).is_some();
        let open = (active..=active + 1).filter(is_open).map(segment::file_name);
        for name in [checkpoint::FILE_NAME.into()].into_iter().chain(open) {
            let unshared = reserve::unshare(storage, &name, |step_bytes| {
                let bytes = self.reserve_bytes();
                let is_last = bytes.saturating_sub(step_bytes) < self.sizes.last_reserve_bytes();
                if is_last || self.space.allows(SpaceClass::Advance) {
                    self.allow_from(if is_last { SpaceClass::Free } else { SpaceClass::Settle });
                }
                let shrunk = self
                    .drop_spare()
                    .and_then(|()| self.resize_reserve(bytes.saturating_sub(step_bytes)));
                self.space.deleted.release(segments);
                shrunk.map(|()| bytes > 0).map_err(io::Error::other)
            });
            match unshared {
                // It is the spare, which has just been dropped.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                result => result.map_err(|error| storage.error("unshare", &name, error))?,
            }
        }
        Ok(())
    }

    /// Removes the spare, unless it has become active.
    pub(crate) fn drop_spare(&mut self) -> Result<()> {
        self.segments.withdraw_spare().map_or(Ok(()), |number| self.delete_segment(number))
    }

    pub(crate) fn delete_segment(&mut self, number: u64) -> Result<()> {
        let (segments, guard) = (self.segments, pin());
        let Some(segment) = segments.get(number, &guard) else { return Ok(()) };
        let (name, new_name) = (segment::file_name(number), segment::reusable_name(number));
        let is_pooled = self.is_worth_pooling(segment);
        let (lender, size) = (segment.lender.clone(), segment.size());
        segments.remove(number, &guard);
        drop(guard);
        let is_pooled = is_pooled && segments.storage.rename(&name, &new_name).is_ok();
        self.space.deleted.add(lender, size, is_pooled.then_some(new_name));
        if is_pooled { Ok(()) } else { segments.remove_file(&name) }
    }

    /// Only a segment before the active one qualifies: that lies before the head in both checkpoints, which
    /// is how recovery knows its header if power loss brings that back.
    fn is_worth_pooling(&self, segment: &Segment) -> bool {
        self.config.durability == Durability::Process
            && segment.number < self.segments.active_number()
            && segment.lender.is_new()
            && [segment.size().into(), segment.mapping.len() as u64]
                == [self.owned.next_segment_bytes; 2]
            && self.space.allows(SpaceClass::Grow)
    }

    /// The size of segment that the reserve can give. Small segments waste space and syncs, but compaction
    /// is not considered again until the segment is full.
    fn size_from_reserve(&mut self) -> u64 {
        self.take_back_freed()
            .min(self.settling_segment_bytes())
            .max(self.sizes.small_segment_bytes())
    }

    fn settling_segment_bytes(&self) -> u64 {
        let log = Space::lengths(self.segments);
        (log.total_bytes / 64)
            .next_multiple_of(BLOCK_BYTES)
            .min(self.sizes.usual_segment_bytes(log))
    }

    /// Has the reserve take back what reclaiming has freed, up to a segment for settling. Returns what it
    /// then holds beyond its end and the room to compact.
    fn take_back_freed(&mut self) -> u64 {
        let log = Space::lengths(self.segments);
        let keep_bytes = self.sizes.last_reserve_bytes()
            + self.sizes.compaction_bytes(log, self.owned.list_bytes);
        let segment_bytes = self.settling_segment_bytes().max(self.sizes.small_segment_bytes());
        let wanted_bytes = (keep_bytes + segment_bytes).saturating_sub(self.reserve_bytes());
        let more_bytes = wanted_bytes.min(self.free_bytes()) / BLOCK_BYTES * BLOCK_BYTES;
        // The disk may have less than the limit allows, and then the reserve stays as it is.
        let _ = self.resize_reserve(self.reserve_bytes() + more_bytes);
        self.reserve_bytes().saturating_sub(keep_bytes) / BLOCK_BYTES * BLOCK_BYTES
    }

    /// What is left of the directory's limit.
    fn free_bytes(&self) -> u64 {
        let left = |limit: u64| limit.saturating_sub(self.space.disk_bytes(self.segments));
        self.config.max_disk_bytes.map_or(u64::MAX, left)
    }

    fn has_room_or_drop_spare(&mut self, bytes: u32) -> Result<bool> {
        let segments = self.segments;
        let has_room = || {
            let (guard, number) = (pin(), segments.active_number());
            segments.get(number, &guard).is_some_and(|active| active.has_room(bytes))
                || segments.spare(number, &guard).is_some_and(|spare| spare.can_begin_with(bytes))
                || segments.active_number() != number
        };
        Ok(has_room() || self.drop_spare().map(|()| has_room())?)
    }

    /// Adds a spare of the usual size, or a smaller one if only that fits.
    fn add_spare(&mut self, demand: Demand) -> Result<()> {
        let least = fitting(demand.bytes).max(self.sizes.small_segment_bytes());
        let most = most_segment_bytes(
            self.segments.storage.capacity(),
            self.space.disk_bytes(self.segments),
        );
        let mut size = self.owned.next_segment_bytes.min(most).max(least);
        loop {
            let growth = self.growth(size, demand);
            let pooled = self.space.deleted.pool.take(size);
            match self.fit_and_create(growth, demand.class, pooled) {
                Ok(()) => break,
                Err(error) if error.kind() == ErrorKind::Full && self.empty_pool()? => {}
                Err(error) if error.kind() != ErrorKind::Full || size <= least => {
                    return Err(error);
                }
                Err(_) => size = (size / 2).next_multiple_of(BLOCK_BYTES).max(least),
            }
        }
        let usual_bytes = self.sizes.usual_segment_bytes(Space::lengths(self.segments));
        self.owned.next_segment_bytes = (2 * size).min(usual_bytes);
        Ok(())
    }

    fn fit_and_create(
        &mut self,
        growth: Growth,
        class: SpaceClass,
        pooled: Option<Reusable>,
    ) -> Result<()> {
        match (self.fit_reserve(growth, class), pooled) {
            (Ok(()), Some(pooled)) => self.reuse_as_spare(pooled),
            (Ok(()), None) => self.create_spare(growth),
            (Err(error), pooled) => {
                pooled.into_iter().for_each(|pooled| self.space.deleted.pool.put(pooled));
                Err(error)
            }
        }
    }

    fn empty_pool(&self) -> Result<bool> {
        self.space.deleted.pool.empty(self.segments)
    }

    /// Under a limit a new segment is charged as if it would be filled with the smallest messages. One
    /// that is oversized for a demand is charged for that demand instead, and so takes no smaller one.
    fn growth(&self, size: u64, demand: Demand) -> Growth {
        let usual_bytes = self.sizes.usual_segment_bytes(Space::lengths(self.segments));
        let is_oversized = self.config.max_disk_bytes.is_some() && size > usual_bytes;
        Growth { size, only_for: is_oversized.then_some(demand) }
    }

    /// Lets in as many classes as the reserve can be made whole for. Fails unless that is all of them.
    fn restore_reserve(&mut self) -> Result<()> {
        self.segments.status.check()?;
        let mut restored = self.fit_reserve(Growth::default(), SpaceClass::Grow);
        if restored.is_err() && self.empty_pool()? {
            restored = self.fit_reserve(Growth::default(), SpaceClass::Grow);
        }
        if restored.is_ok() {
            self.allow_from(SpaceClass::Grow);
            self.pace();
            return restored;
        }
        if self.space.allows(SpaceClass::Grow) {
            self.allow_from(SpaceClass::Settle);
            // No enqueue may use the spare now, and its blocks may be all that the reserve lacks.
            self.drop_spare()?;
        }
        if self.fit_reserve(Growth::default(), SpaceClass::Advance).is_ok() {
            self.allow_from(SpaceClass::Advance);
        } else if self.space.allows(SpaceClass::Advance) {
            self.allow_from(SpaceClass::Settle);
        }
        restored
    }

    /// The size of the reserve after `growth` for `class`, and the most that the directory's files could
    /// then take until it has drained.
    ///
    /// Messages past the last count are unknown. The limit has to hold however small they are. The
    /// reserve takes them to be as dense as those before. That guess may shrink a new segment freely,
    /// but where it would refuse enqueues it counts for at most as many messages again.
    fn plan(&self, Growth { size, only_for }: Growth, class: SpaceClass) -> (u64, u64) {
        let (counted_bytes, unknown_bytes) = self.space.counted(self.segments);
        let log = Space::lengths(self.segments);
        let known_bytes = log.total_bytes.saturating_sub(unknown_bytes).max(1);
        let most_share = if size > 0 { 8.0 } else { 1.0 };
        let share = ((unknown_bytes + size) as f64 / known_bytes as f64).min(most_share);
        let (taken_bytes, records) = only_for.map_or((0, 0), |it| (it.bytes, it.records));
        let most_bytes = (unknown_bytes + size - u64::from(taken_bytes)) * MOST_CHARGE
            + u64::from(records) * STATE_BYTES;
        let likely_bytes = ((counted_bytes as f64 * share) as u64).min(most_bytes);

        let log = log.with(size);
        let compaction_bytes = self.sizes.compaction_bytes(log, self.owned.list_bytes);
        let reserve = |more_bytes| {
            let bytes = self.sizes.draining_bytes(log, counted_bytes + more_bytes, class)
                + compaction_bytes.saturating_sub(self.owned.borrowed_bytes);
            bytes.next_multiple_of(BLOCK_BYTES)
        };
        let rest_bytes = FIXED_BYTES + self.space.other_bytes.load(SeqCst) + log.total_bytes;
        (reserve(likely_bytes), rest_bytes + reserve(most_bytes))
    }

    /// Sizes the reserve for the log after `growth`, or fails as full.
    fn fit_reserve(&mut self, growth: Growth, class: SpaceClass) -> Result<()> {
        let (reserve_bytes, needed_bytes) = self.plan(growth, class);
        let needed_bytes =
            needed_bytes + self.space.deleted.bytes() + self.space.deleted.pool.bytes();
        if self.config.max_disk_bytes.is_some_and(|limit| needed_bytes > limit) {
            return Err(self.full(needed_bytes));
        }
        if class > SpaceClass::Grow && growth.size == 0 && self.reserve_bytes() >= reserve_bytes {
            // What it holds beyond that is on its way to being whole.
            return Ok(());
        }
        self.resize_reserve(reserve_bytes).inspect_err(|error| {
            if growth.size == 0 && error.kind() == ErrorKind::Full {
                self.take_back(reserve_bytes);
            }
        })
    }

    fn full(&self, needed_bytes: u64) -> Error {
        let (path, limit) =
            (self.segments.storage.path(""), self.config.max_disk_bytes.unwrap_or(0));
        let remedy = match self.space.deleted.pinned_bytes() {
            0 => "let the queues drain".into(),
            bytes => format!("drop the payloads that keep {bytes} bytes of deleted segments"),
        };
        let text = format!(
            "directory {} is full: it would take {needed_bytes} bytes with its reserve, past \
             max_disk_bytes of {limit}; {remedy}, or raise the limit",
            path.display()
        );
        Error::new(ErrorKind::Full, text)
    }

    /// Brings the reserve as near to `goal_bytes` as the disk allows, before others take what is free.
    fn take_back(&mut self, goal_bytes: u64) {
        let mut step_bytes = goal_bytes.saturating_sub(self.reserve_bytes()) / 2;
        while step_bytes >= self.sizes.small_segment_bytes() {
            let bytes = self.reserve_bytes() + step_bytes / BLOCK_BYTES * BLOCK_BYTES;
            // A step that does not fit changes nothing.
            let _ = self.resize_reserve(bytes);
            step_bytes /= 2;
        }
    }

    fn reserve_bytes(&self) -> u64 {
        self.space.reserve_bytes.load(SeqCst)
    }

    fn resize_reserve(&mut self, bytes: u64) -> Result<()> {
        if bytes != self.reserve_bytes() {
            let failed = |error| self.segments.storage.error("allocate", reserve::FILE_NAME, error);
            self.owned.reserve.resize(bytes).map_err(failed)?;
            self.space.reserve_bytes.store(bytes, SeqCst);
        }
        Ok(())
    }

    fn create_spare(&mut self, Growth { size, only_for }: Growth) -> Result<()> {
        let number = self.segments.active_number() + 1;
        let (_, mut spare) = self.create_file(&segment::file_name(number), |file| {
            self.fill_segment(file, number, size)
        })?;
        spare.least_first_bytes = only_for.map_or(0, |demand| demand.bytes);
        self.offer_spare(spare);
        Ok(())
    }

    /// A new salt would make the old records fail their checksums, but not read as unpublished (L2).
    fn reuse_as_spare(&mut self, Reusable { name, mut mapping }: Reusable) -> Result<()> {
        let (storage, number) = (&*self.segments.storage, self.segments.active_number() + 1);
        let renamed = self.new_header(number).and_then(|header| {
            if storage.shares_blocks() {
                storage.unshare(&name)?;
            }
            mapping.clear();
            storage.open(&name)?.write_at(0, &header.encode())?;
            storage.rename(&name, &segment::file_name(number)).map(|()| header)
        });
        let header = renamed.or_else(|error| {
            self.segments.remove_file(&name).and(Err(storage.error("reuse", &name, error)))
        })?;
        let spare = Segment::over(mapping.into(), header, false);
        // Segments are reused where messages leave as fast as they come.
        spare.lender.expect_payloads();
        self.offer_spare(spare);
        Ok(())
    }

    fn offer_spare(&mut self, mut spare: Segment) {
        spare.copies_payloads = self.space.is_much_pinned().into();
        self.segments.add_spare(spare);
        self.pace();
    }

    fn new_header(&self, number: u64) -> io::Result<SegmentHeader> {
        if number > Position::LAST_SEGMENT {
            return Err(io::Error::other("the directory has used all its segment numbers"));
        }
        SegmentHeader::new(&*self.segments.storage, self.owned.epoch, self.owned.identity, number)
    }

    /// Creates a file and has it filled, or leaves none.
    fn create_file<T>(
        &self,
        name: &str,
        fill: impl FnOnce(&dyn File) -> io::Result<T>,
    ) -> Result<(Box<dyn File>, T)> {
        let failed = |error| self.segments.storage.error("create", name, error);
        let file = self.segments.storage.create(name).map_err(failed)?;
        match fill(&*file) {
            Ok(filled) => Ok((file, filled)),
            // A file that stayed would block its name for good.
            Err(error) => self.segments.remove_file(name).and(Err(failed(error))),
        }
    }

    fn fill_segment(&self, file: &dyn File, number: u64, size: u64) -> io::Result<Segment> {
        let header = self.new_header(number)?;
        let is_synced_often = self.config.durability == Durability::Disk;
        file.resize(size)?;
        let purpose = if is_synced_often { Purpose::AppendAndSync } else { Purpose::Append };
        let segment = Segment::map(file, header, purpose)?;
        file.write_at(0, &header.encode())?;
        if is_synced_often {
            // Syncing into blocks that have been written once changes no metadata, and is far quicker.
            file.sync()?;
        }
        Ok(segment)
    }

    fn allow_from(&mut self, class: SpaceClass) {
        self.space.set_gate(class, false);
    }
}
