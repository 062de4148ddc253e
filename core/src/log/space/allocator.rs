//! Making and removing segments, and keeping the reserve at its size.

use std::io;

use super::budget::{Books, Budget, Growth};
use super::class::{Demand, SpaceClass};
use super::maker::{Maker, create_file};
use super::pool::Reusable;
use super::ramp::{Ramp, hasty_bytes};
use super::reserve;
use super::sizes::{BLOCK_BYTES, Config, Sizes, fitting, most_segment_bytes};
use super::usage::Space;
use crate::error::{ErrorKind, Result};
use crate::log::append::Segments;
use crate::log::format::checkpoint;
use crate::log::format::segment::{self, Segment};
use crate::storage::{File, Lender};
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{MutexGuard, pin};

/// What the lock of [`Space`] guards.
pub(super) struct Owned {
    reserve: Box<dyn File>,
    /// What it has given up for compaction since the last cut.
    lent_bytes: u64,
    maker: Maker,
    ramp: Ramp,
    books: Books,
}

impl Owned {
    pub(super) fn new(reserve: Box<dyn File>, config: Config, maker: Maker, books: Books) -> Self {
        let ramp = Ramp::new(config.segment_bytes.into(), config.preallocated_bytes);
        Self { reserve, lent_bytes: 0, maker, ramp, books }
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

impl<'a> Allocator<'a> {
    pub(super) fn new(
        space: &'a Space,
        segments: &'a Segments,
        owned: MutexGuard<'a, Owned>,
    ) -> Self {
        Self { space, config: space.sizes.config, sizes: space.sizes, segments, owned }
    }

    pub(crate) fn budget(&self) -> Budget<'a> {
        Budget { space: self.space, segments: self.segments, books: self.owned.books }
    }

    /// Makes the reserve whole, and the spare segment if there is none.
    pub(crate) fn prepare(&mut self) -> Result<()> {
        self.restore_reserve()?;
        if self.segments.has_spare() {
            return Ok(());
        }
        let size = self.next_size(0);
        self.add_spare(size, Demand::new(SpaceClass::Grow, 0))
    }

    /// Has a file in the pool from which [`prepare`](Self::prepare) will make the spare, and returns its size.
    /// The pool can make that ready in slices, without this lock. `None` leaves it all to `prepare`.
    pub(crate) fn stock(&mut self) -> Option<u64> {
        if self.segments.has_spare()
            || self.segments.status.is_stopped()
            || !self.space.allows(SpaceClass::Grow)
        {
            return None;
        }
        let (size, pool) = (self.next_size(0), &self.space.deleted.pool);
        if !pool.has(size) {
            self.blank(size).map(|file| pool.put(file)).ok()?;
        }
        Some(size)
    }

    /// Fills the pool up to the size that was asked for, with files whose pages are in place.
    pub(crate) fn preallocate(&mut self) -> Result<()> {
        let (size, pool) = (self.next_size(0), &self.space.deleted.pool);
        let (storage, purpose) = (&*self.segments.storage, self.config.purpose());
        // The rest of the disk is left to others, whatever was asked for.
        let most_bytes = storage.capacity().map_or(u64::MAX, |disk| disk.free_bytes / 2);
        for _ in 1..self.config.preallocated_bytes.min(most_bytes).div_ceil(size) {
            let mut file = self.blank(size)?;
            let made = file.make_ready(usize::MAX, storage, purpose);
            let made = made.map_err(|error| storage.error("prepare", &file.name, error));
            // The kernel writes idle pages back, after which the first store to each faults again.
            (file.is_used, file.ready_bytes) = (made.is_ok(), 0);
            pool.put(file);
            made?;
        }
        Ok(())
    }

    /// Removes the files that the pool has not needed since the last call, but for what was preallocated, and
    /// for the next spare of a log that `is_busy`. Such a log gives up one at a time, since a slow cut may need them.
    pub(crate) fn shrink_pool(self, is_busy: bool) -> Result<()> {
        let Ramp { next_bytes, preallocated_bytes } = self.owned.ramp;
        let Self { space, segments, owned, .. } = self;
        drop(owned);
        let keep_bytes = preallocated_bytes.max(if is_busy { next_bytes } else { 0 });
        space.deleted.pool.shrink(keep_bytes, if is_busy { 1 } else { usize::MAX }, segments)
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
            match self.add_spare_in_haste(Demand { class: SpaceClass::Grow, ..demand }) {
                Err(error) if error.kind() == ErrorKind::Full && class > SpaceClass::Grow => {}
                added => return added,
            }
            self.allow_from(class);
        }
        self.add_spare_in_haste(Demand { class, ..demand })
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
        if bytes > self.budget().free_bytes() {
            self.empty_pool()?;
        }
        let keep_bytes = if frees_segments { 0 } else { self.sizes.last_reserve_bytes() };
        let lacking_bytes = bytes.saturating_sub(self.budget().free_bytes());
        if !frees_segments && lacking_bytes > self.reserve_bytes().saturating_sub(keep_bytes) {
            return Err(self.budget().full(self.space.disk_bytes(self.segments) + lacking_bytes));
        }
        let creation_bytes = self.sizes.creation_bytes;
        let mut create_lending = |lent_bytes: u64| {
            let reserve_bytes = self.reserve_bytes();
            let rest_bytes = reserve_bytes.saturating_sub(lent_bytes) / BLOCK_BYTES * BLOCK_BYTES;
            self.resize_reserve(rest_bytes.max(keep_bytes).min(reserve_bytes))?;
            self.owned.lent_bytes += reserve_bytes - self.reserve_bytes();
            create_file(self.segments, name, |file| file.resize(size)).map(|(file, ())| file)
        };
        let file = create_lending(lacking_bytes).or_else(|error| match error.kind() {
            ErrorKind::Full => create_lending(bytes + 2 * BLOCK_BYTES + creation_bytes),
            _ => Err(error),
        })?;
        self.space.other_bytes.fetch_add(bytes, SeqCst);
        self.owned.books.borrowed_bytes += bytes;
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
        self.owned.books.list_bytes = list_bytes;
        // Even past a limit that has been lowered, or compaction could not bring the log down to it.
        let room = |limit: u64| limit.checked_sub(self.space.file_bytes(self.segments));
        let room_bytes = self.config.max_disk_bytes.and_then(room).unwrap_or(u64::MAX);
        let lent_bytes = std::mem::take(&mut self.owned.lent_bytes).min(room_bytes);
        let _ = self.resize_reserve(self.reserve_bytes() + lent_bytes / BLOCK_BYTES * BLOCK_BYTES);
        if std::mem::take(&mut self.owned.books.borrowed_bytes) > 0
            || !self.space.allows(SpaceClass::Grow)
        {
            // Whoever needs the room tries again, and gets the error.
            let _ = self.restore_reserve();
        }
    }

    /// Says that reclaiming has yet to look at, or to give back, `lag_bytes` of the segments.
    pub(crate) fn set_lag(&mut self, lag_bytes: u64) {
        let total_bytes = Space::log_bytes(self.segments);
        self.owned.books.level_bytes = Some(total_bytes.saturating_sub(lag_bytes));
        self.pace();
    }

    fn pace(&mut self) {
        let (lag_bytes, room_bytes) = self.budget().lag();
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
        let (name, new_name) = (segment.name.clone(), self.space.deleted.pool.new_name());
        let is_pooled = self.is_worth_pooling(segment);
        let Some(segment) = segments.remove(number, &guard) else { return Ok(()) };
        drop(guard);
        let is_pooled = is_pooled && segments.storage.rename(&name, &new_name).is_ok();
        self.space.deleted.add(segment, is_pooled.then_some(new_name));
        if is_pooled { Ok(()) } else { segments.remove_file(&name) }
    }

    /// Only a segment before the active one qualifies: that lies before the head in both checkpoints, which
    /// is how recovery knows its header if power loss brings that back.
    fn is_worth_pooling(&self, segment: &Segment) -> bool {
        segment.number < self.segments.active_number()
            && segment.lender.is_new()
            && segment.size() as usize == segment.mapping.len()
            && self.owned.ramp.reusable_sizes().contains(&segment.size().into())
            && self.space.allows(SpaceClass::Grow)
    }

    /// The size of segment that the reserve can give. Small segments waste space and syncs, but compaction
    /// is not considered again until the segment is full.
    fn size_from_reserve(&mut self) -> u64 {
        self.take_back_freed()
            .min(self.budget().settling_segment_bytes())
            .max(self.sizes.small_segment_bytes())
    }

    /// Has the reserve take back what reclaiming has freed, up to a segment for settling. Returns what it
    /// then holds beyond its end and the room to compact.
    fn take_back_freed(&mut self) -> u64 {
        let keep_bytes = self.sizes.last_reserve_bytes() + self.budget().compaction_bytes(0);
        let segment_bytes =
            self.budget().settling_segment_bytes().max(self.sizes.small_segment_bytes());
        let wanted_bytes = (keep_bytes + segment_bytes).saturating_sub(self.reserve_bytes());
        let more_bytes = wanted_bytes.min(self.budget().free_bytes()) / BLOCK_BYTES * BLOCK_BYTES;
        // The disk may have less than the limit allows, and then the reserve stays as it is.
        let _ = self.resize_reserve(self.reserve_bytes() + more_bytes);
        self.reserve_bytes().saturating_sub(keep_bytes) / BLOCK_BYTES * BLOCK_BYTES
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

    /// For a caller who has overtaken upkeep. Upkeep goes on with the large file that it has begun.
    fn add_spare_in_haste(&mut self, demand: Demand) -> Result<()> {
        let size = self.next_size(demand.bytes);
        let is_warm = self.space.deleted.pool.has_warm(size);
        self.add_spare(if is_warm { size } else { size.min(hasty_bytes(demand.bytes)) }, demand)
    }

    /// Adds a spare of `size`, or a smaller one if only that fits.
    fn add_spare(&mut self, mut size: u64, demand: Demand) -> Result<()> {
        let least = fitting(demand.bytes).max(self.sizes.small_segment_bytes());
        loop {
            let growth = self.budget().growth(size, demand);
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
        let log_bytes = Space::log_bytes(self.segments);
        let sizes =
            [log_bytes, self.space.deleted.pool.bytes(), self.sizes.usual_segment_bytes(log_bytes)];
        self.owned.ramp.follow(size, demand.bytes, sizes);
        Ok(())
    }

    /// That of the next spare, if the disk has room and it must hold `record_bytes`.
    fn next_size(&mut self, record_bytes: u32) -> u64 {
        let (disk, own_bytes) =
            (self.segments.storage.capacity(), self.space.disk_bytes(self.segments));
        self.owned.books.most_bytes = most_segment_bytes(disk, own_bytes);
        self.space.most_segment_bytes.store(self.owned.books.most_bytes, SeqCst);
        let least = fitting(record_bytes).max(self.sizes.small_segment_bytes());
        let pooled = self.space.deleted.pool.largest(self.owned.ramp.reusable_sizes());
        pooled.unwrap_or(self.owned.ramp.next_bytes).min(self.owned.books.most_bytes).max(least)
    }

    /// A new file for the pool, if a spare of that size would fit.
    fn blank(&mut self, size: u64) -> Result<Reusable> {
        self.fit_reserve(Growth { size, only_for: None }, SpaceClass::Grow)?;
        self.owned.maker.create_blank(self.segments, self.space.deleted.pool.new_name(), size)
    }

    fn fit_and_create(
        &mut self,
        growth: Growth,
        class: SpaceClass,
        pooled: Option<Reusable>,
    ) -> Result<()> {
        match (self.fit_reserve(growth, class), pooled) {
            (Ok(()), Some(pooled)) => {
                self.owned.maker.reuse(self.segments, pooled).map(|spare| self.offer_spare(spare))
            }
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

    /// Sizes the reserve for the log after `growth`, or fails as full.
    fn fit_reserve(&mut self, growth: Growth, class: SpaceClass) -> Result<()> {
        let (reserve_bytes, needed_bytes) = self.budget().plan(growth, class);
        let needed_bytes =
            needed_bytes + self.space.deleted.bytes() + self.space.deleted.pool.bytes();
        if self.config.max_disk_bytes.is_some_and(|limit| needed_bytes > limit) {
            return Err(self.budget().full(needed_bytes));
        }
        if class > SpaceClass::Grow && growth.size == 0 && self.reserve_bytes() >= reserve_bytes {
            // What it holds beyond that is on its way to being whole.
            return Ok(());
        }
        // The plan moves a little with each segment, and resizing the file is a burst of work.
        let has_room = self.config.max_disk_bytes.is_none_or(|limit| needed_bytes <= limit / 2)
            && self.owned.books.most_bytes >= self.owned.ramp.next_bytes;
        if has_room
            && (reserve_bytes..reserve_bytes + reserve_bytes / 8).contains(&self.reserve_bytes())
        {
            return Ok(());
        }
        self.resize_reserve(reserve_bytes).inspect_err(|error| {
            if growth.size == 0 && error.kind() == ErrorKind::Full {
                self.take_back(reserve_bytes);
            }
        })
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
        let mut spare = self.owned.maker.create(self.segments, size)?;
        spare.least_first_bytes = only_for.map_or(0, |demand| demand.bytes);
        self.offer_spare(spare);
        Ok(())
    }

    fn offer_spare(&mut self, mut spare: Segment) {
        // While consumers read near the tail, the first of them should not have to allocate. A backlog that
        // is larger than the pool would ever be takes no heap for that.
        let is_lending = |it: &&Segment| it.lender.is_lending();
        if Space::log_bytes(self.segments)
            <= 16 * self.owned.ramp.next_bytes.max(spare.size().into())
            && self.segments.all(&pin()).iter().any(is_lending)
            || self.config.preallocated_bytes > Space::log_bytes(self.segments)
        {
            spare.lender.expect_payloads();
        }
        spare.copies_payloads = self.space.is_much_pinned().into();
        self.owned.books.largest_bytes = self.owned.books.largest_bytes.max(spare.size().into());
        self.segments.add_spare(spare);
        self.pace();
    }

    fn allow_from(&mut self, class: SpaceClass) {
        self.space.set_gate(class, false);
    }
}
