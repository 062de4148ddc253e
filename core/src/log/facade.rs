//! The log as its users see it, and the calls that take several of its parts.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;

use super::append::{Batch, Extent, Segments, Status, Writer};
use super::commit::{Checkpointer, Completion, LogStats, Prefix, Rounds, Ticket};
use super::copy::snapshot;
use super::format::checkpoint::Checkpoint;
use super::format::keep_list::KeepList;
use super::format::record::{Place, Record};
use super::format::segment::Segment;
use super::format::{Position, segment};
use super::keep::{ColdWriter, Keeper};
use super::recovery::{OpenReport, Recovered, Recovery};
use super::space::{Allocator, Budget, Config, Demand, Space, SpaceClass};
use super::trash::Trash;
use crate::api::Durability;
use crate::clock::Timeline;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::Purpose;
use crate::sync::contain::contain;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicU64, Guard, Mutex, pin};

pub(crate) struct Log {
    pub(crate) config: Config,
    pub(crate) time: Timeline,
    /// Raised and synced at each open, so that nothing issued in one run is issued in another.
    pub(crate) epoch: u32,
    /// Drawn at random when the directory was made.
    pub(crate) identity: u64,
    pub(crate) segments: Segments,
    pub(crate) space: Space,
    pub(crate) trash: Trash,
    pub(crate) prefix: Prefix,
    rounds: Rounds,
    checkpointer: Checkpointer,
    /// Held throughout a cut.
    keeper: Mutex<Keeper>,
    /// The highest cold segment that a keep list on disk has named.
    listed_cold: AtomicU64,
}

/// Opening, reading and appending. Nothing here but `open` blocks.
impl Log {
    /// Finishes a recovery that has replayed the log.
    pub(crate) fn open(
        recovery: Recovery,
        config: Config,
        time: Timeline,
    ) -> Result<(Self, OpenReport)> {
        let Recovered { storage, checkpoint_file, segments, listed, report } =
            recovery.finish(&time)?;
        let Checkpoint { epoch, identity, synced, .. } = checkpoint_file.checkpoint;
        let segments = Segments::new(storage, segments, synced.segment());
        let log = Self {
            config,
            time,
            epoch,
            identity,
            space: Space::open(&segments, config, (epoch, identity), listed.file_bytes)?,
            segments,
            trash: Trash::default(),
            prefix: Prefix::new(synced),
            rounds: Rounds::new(),
            checkpointer: Checkpointer::new(checkpoint_file),
            listed_cold: AtomicU64::new(listed.segments.last().map_or(0, |&last| last)),
            keeper: Mutex::new(Keeper::new(listed, identity)),
        };
        log.report_clock_step();
        Ok((log, report))
    }

    #[inline]
    pub(crate) fn status(&self) -> &Status {
        &self.segments.status
    }

    /// Fails once the log has been closed, or has failed to write.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.status().check()
    }

    #[inline]
    pub(crate) fn waits_for_disk(&self) -> bool {
        self.config.durability == Durability::Disk
    }

    /// The record at `position`, whose checksum has not been checked. `None` if its segment has been
    /// deleted, or its header is damaged.
    #[inline(always)]
    pub(crate) fn read_unverified<'g>(
        &'g self,
        position: Position,
        guard: &'g Guard,
    ) -> Option<Record<'g>> {
        self.locate(position, guard)?.read_unverified()
    }

    /// Finds the segment of `position`, and touches none of its pages. `None` if it has been deleted.
    ///
    /// A subject's lock keeps compaction from moving its records. So locate a record under the lock, and
    /// read it after unlocking.
    #[inline(always)]
    pub(crate) fn locate<'g>(&'g self, position: Position, guard: &'g Guard) -> Option<Place<'g>> {
        Some(Place::new(self.segments.get(position.segment(), guard)?, position.offset()))
    }

    /// Asks for the start of a record that will soon be read.
    #[inline]
    pub(crate) fn prefetch(&self, position: Position, guard: &Guard) {
        if let Some(segment) = self.segments.get(position.segment(), guard) {
            segment.mapping.prefetch_lines(position.offset(), 192);
        }
    }

    /// The error for a reader of the record at `position`.
    pub(crate) fn damaged(&self, position: Position) -> Error {
        self.segments.damaged(position)
    }

    /// Stops the log, since compaction cannot copy the damaged record at `position`.
    pub(crate) fn fail_at(&self, position: Position) -> Error {
        self.status().fail(&self.damaged(position))
    }

    /// Takes `bytes` at the tail. A record written there follows all that was published before.
    #[inline(always)]
    pub(crate) fn allocate<'g>(
        &'g self,
        class: SpaceClass,
        bytes: usize,
        guard: &'g Guard,
    ) -> Result<Extent<'g>, Demand> {
        self.allocate_in(false, Demand::new(class, bytes), guard)
    }

    /// Takes `bytes` for one record that may precede older records of its segment.
    #[inline(always)]
    pub(crate) fn allocate_unordered<'g>(
        &'g self,
        class: SpaceClass,
        bytes: usize,
        guard: &'g Guard,
    ) -> Result<Extent<'g>, Demand> {
        // Each sync pads the side chunk away. `Disk` mode syncs all the time, and its syncs cost far
        // more than the shared cache line that the side chunk avoids.
        self.allocate_in(!self.waits_for_disk(), Demand::new(class, bytes), guard)
    }

    #[inline(always)]
    fn allocate_in<'g>(
        &'g self,
        side_chunk: bool,
        demand: Demand,
        guard: &'g Guard,
    ) -> Result<Extent<'g>, Demand> {
        let is_allowed = || self.space.admits(demand) && !self.status().is_stopped();
        self.segments.allocate(demand.bytes, side_chunk, is_allowed, guard).ok_or(demand)
    }

    /// Stores the records that `describe` adds, all or none. It runs twice, and must add the same.
    #[inline(always)]
    pub(crate) fn append<T>(
        &self,
        class: SpaceClass,
        guard: &Guard,
        describe: impl FnMut(&mut Writer<'_>) -> T,
    ) -> Result<T, Demand> {
        self.append_with(class, class == SpaceClass::Grow, guard, describe)
    }

    /// As [`append`](Self::append). With `keeps_order`, even a single record follows all that was
    /// published before. A batch always does, since replay checks it against what came before.
    #[inline(always)]
    pub(crate) fn append_with<T>(
        &self,
        class: SpaceClass,
        keeps_order: bool,
        guard: &Guard,
        mut describe: impl FnMut(&mut Writer<'_>) -> T,
    ) -> Result<T, Demand> {
        let mut writer = Writer::Measuring { count: 0, bytes: 0 };
        let measured = describe(&mut writer);
        let Writer::Measuring { count: count @ 1.., bytes } = writer else { return Ok(measured) };
        let mut extent = match (keeps_order, count) {
            (false, 1) => self.allocate_unordered(class, bytes, guard)?,
            _ => self
                .allocate(class, bytes + Batch::overhead_bytes(count), guard)
                .map_err(|demand| demand.for_records(count))?,
        };
        let mut writer = Writer::Writing(extent.batch(count));
        let written = describe(&mut writer);
        if let Writer::Writing(batch) = writer {
            batch.publish();
        }
        Ok(written)
    }

    pub(crate) fn stats(&self) -> LogStats {
        let segments = self.segments.all(&pin()).len() as u64;
        let (file_bytes, pinned_bytes) =
            (self.space.file_bytes(&self.segments), self.space.deleted.pinned_bytes());
        self.prefix.times.stats(file_bytes + pinned_bytes, pinned_bytes, segments)
    }
}

/// Committing.
impl Log {
    /// Asks for a sync. Someone must then [`wait`](Self::wait), or notify `Status::sync_wanted`.
    pub(crate) fn ticket(&self, completion: Option<Completion>) -> Ticket {
        self.rounds.ticket(completion)
    }

    /// The ticket that a change just published must wait for, if the mode makes changes wait.
    #[inline]
    pub(crate) fn commit(&self) -> Option<Ticket> {
        self.waits_for_disk().then(|| self.ticket(None))
    }

    /// Blocks until the ticket's sync is done, and does that sync if nobody else is syncing.
    /// The caller must hold no lock that a completion takes.
    pub(crate) fn wait(&self, ticket: Ticket) -> Result<()> {
        self.rounds.wait(ticket, self.status(), || {
            self.prefix.raise_synced(self.prefix.sync(&self.segments, |_| true)?);
            self.checkpointer.try_advance(&self.segments, &self.prefix, &self.time)
        })
    }

    /// Waits for another thread to do the ticket's sync.
    pub(crate) async fn wait_async(&self, ticket: Ticket) -> Result<()> {
        self.rounds.wait_async(ticket, self.status()).await
    }

    /// Does the syncs that tickets have asked for.
    pub(crate) fn serve_tickets(&self) -> Result<()> {
        self.wait(self.rounds.wanted())
    }

    pub(crate) fn has_tickets(&self) -> bool {
        self.rounds.is_wanted()
    }

    /// Whether the record at `position` is known to be on disk.
    pub(crate) fn is_synced(&self, position: Position) -> bool {
        // Until a cut has listed a copy, an open would look for its original.
        let is_listed =
            (Position::COLD..=self.listed_cold.load(SeqCst)).contains(&position.segment());
        position < self.prefix.synced() || is_listed
    }

    /// See [`Checkpointer::keep_time`].
    pub(crate) fn keep_time(&self) {
        self.checkpointer.keep_time();
    }

    /// Syncs whatever is unsynced, and then the checkpoint. Does nothing on an idle log.
    pub(crate) fn flush(&self) -> Result<()> {
        if self.prefix.synced() < self.segments.tail(&pin()) {
            self.wait(self.ticket(None))?;
        }
        self.segments.check_present()?;
        self.checkpointer.flush(&self.segments, &self.prefix, &self.time)?;
        self.report_clock_step();
        Ok(())
    }

    fn report_clock_step(&self) {
        let step_ms = self.time.take_step_ms();
        if step_ms != 0 {
            let way = if step_ms > 0 { "forward" } else { "back" };
            let by = std::time::Duration::from_millis(step_ms.unsigned_abs());
            contain(|| {
                tracing::warn!(
                    "the wall clock has jumped {way} by {by:?}; the delays, leases and times to live in {} keep their lengths",
                    self.directory().display()
                );
            });
        }
    }

    /// See [`Prefix::published`].
    pub(crate) fn published(&self) -> Result<Position> {
        self.prefix.published(&self.segments)
    }

    /// See [`Prefix::await_writers`].
    pub(crate) fn await_writers(&self, deadline: Option<Instant>) -> Result<bool> {
        self.prefix.await_writers(&self.segments, deadline)
    }

    /// The files of a log that has every record allocated so far. The caller keeps segments from being
    /// deleted meanwhile. Blocks.
    pub(crate) fn snapshot(&self) -> Result<VecDeque<(String, Bytes)>> {
        self.check()?;
        self.await_writers(None)?;
        let start = Checkpoint::new(self.identity, self.epoch, self.checkpointer.head());
        let (synced, time) = (self.published()?, self.time.now().millis());
        let calibration = self.time.calibration();
        let listed = self.keeper.lock().listed.clone();
        let checkpoint =
            Checkpoint { synced, time, calibration, keep_list: listed.serial, ..start };
        snapshot(&self.segments, checkpoint, &listed.segments)
    }
}

/// Making room, giving it back, and closing. These calls block.
impl Log {
    pub(crate) fn allocator(&self) -> Allocator<'_> {
        self.space.lock(&self.segments)
    }

    pub(crate) fn budget(&self) -> Budget<'_> {
        self.allocator().budget()
    }

    /// See [`Allocator::unshare`].
    pub(crate) fn unshare(&self) -> Result<()> {
        if self.segments.storage.shares_blocks() { self.allocator().unshare() } else { Ok(()) }
    }

    /// The number of the oldest segment that counts in whole.
    pub(crate) fn head(&self) -> u64 {
        self.checkpointer.head()
    }

    /// The segments on the keep list, in rising order.
    pub(crate) fn kept(&self) -> Vec<u64> {
        self.keeper.lock().listed.segments.clone()
    }

    /// Starts a cold segment for records of at most `record_bytes`. It counts once a cut has listed it.
    pub(crate) fn create_cold(&self, record_bytes: u64) -> Result<ColdWriter<'_>> {
        self.keeper.lock().create_cold(&self.segments, &self.space, self.epoch, record_bytes)
    }

    /// Starts the log at segment `head`, with a new keep list if one is given, and deletes the segments
    /// that then no longer count (C5). Whatever emptied them has been published. It syncs all that a
    /// flush would.
    ///
    /// They are not synced themselves, so messages that came and went between two flushes never reach
    /// the disk.
    pub(crate) fn cut(&self, head: u64, list: Option<KeepList>) -> Result<()> {
        let (segments, mut keeper) = (&self.segments, self.keeper.lock());
        let new = list.map(|list| keeper.write(segments, &self.space, list)).transpose()?;
        if new.as_ref().is_some_and(|new| new.serial.is_some()) {
            self.prefix.sync_directory(segments)?;
        }
        let listed = new.as_ref().unwrap_or(&keeper.listed);
        let counts = |number| number >= head && !segment::is_cold(number) || listed.has(number);
        let synced = self.prefix.sync(segments, counts)?;
        self.checkpointer.write_both(segments, Some((head, listed.serial)), synced, &self.time)?;
        self.prefix.raise_synced(synced);
        listed.segments.last().inspect(|&&last| _ = self.listed_cold.fetch_max(last, SeqCst));
        // A sync that began before now may still be in the segments that are about to be deleted.
        self.prefix.await_sync();
        self.checkpointer.raise_head(head);
        let numbers: Vec<_> = segments.all(&pin()).iter().map(|segment| segment.number).collect();
        for number in numbers.into_iter().filter(|&number| !counts(number)) {
            self.allocator().delete_segment(number)?;
        }
        if let Some(new) = new {
            std::mem::replace(&mut keeper.listed, new).remove(segments, &self.space)?;
        }
        self.release_deleted();
        self.allocator().end_compaction(keeper.listed.file_bytes);
        Ok(())
    }

    /// Gives back the blocks of deleted segments that nothing points into.
    pub(crate) fn release_deleted(&self) {
        self.space.deleted.release(&self.segments);
        self.space.choose_lending(&self.segments);
    }

    /// As [`release_deleted`](Self::release_deleted), once the threads that are reading have moved on.
    pub(crate) fn await_deleted(&self) {
        self.space.deleted.await_readers(&self.segments);
        self.space.choose_lending(&self.segments);
    }

    /// Ends segment `number` if it is mostly used, and `live_bytes` would fill less than half of that.
    /// Only an ended segment can be reclaimed. It also ends an oversized one, whose rest would be charged
    /// as if it were full of the smallest messages.
    pub(crate) fn seal_if_spent(&self, number: u64, live_bytes: u64) -> bool {
        let guard = pin();
        let is_spent = |segment: &&Segment| {
            let is_spent = |used| used > segment.size() / 2 && live_bytes < u64::from(used / 2);
            segment.tail().is_some_and(|used| is_spent(used) || segment.least_first_bytes > 0)
        };
        self.segments.get(number, &guard).filter(is_spent).inspect(|it| it.seal()).is_some()
    }

    /// Has the kernel read ahead in a segment that has ended.
    pub(crate) fn expect_reads(&self, number: u64) {
        self.segments.get(number, &pin()).inspect(|segment| segment.mapping.expect(Purpose::Read));
    }

    /// Gives back the space after the end record of a segment that is wholly published.
    pub(crate) fn trim(&self, number: u64) -> Result<()> {
        let guard = pin();
        let Some(segment) = self.segments.get(number, &guard) else { return Ok(()) };
        // One that has been trimmed cannot be reused.
        let is_worth_it = |end: &u32| segment.size() - end >= (segment.size() / 128).max(4096);
        let Some(size) = segment.end().filter(is_worth_it) else {
            return Ok(());
        };
        segment.set_size(size);
        drop(guard);
        let (name, storage) = (segment::file_name(number), &self.segments.storage);
        let trimmed = storage.open(&name).and_then(|file| file.resize(size.into()));
        trimmed.map_err(|error| storage.error("shorten", &name, error))
    }

    pub(crate) fn directory(&self) -> std::path::PathBuf {
        self.segments.storage.path("")
    }

    /// Makes every later call fail as closed. Calls that own an extent still finish.
    pub(crate) fn refuse_calls(&self) {
        let text = format!("the engine on {} is closed; open it again", self.directory().display());
        self.status().stop(Error::new(ErrorKind::Closed, text));
    }

    /// Brings the checkpoint to the tail and unlocks the directory. Follows `refuse_calls`, once.
    pub(crate) fn close(&self) -> Result<()> {
        let closed = self.seal_and_sync();
        if let Err(refusal) = self.check() {
            self.status().fail_syncs(refusal);
        }
        // The next engine may take the files once they are unlocked. No write of the checkpoint starts
        // on a stopped log, so only one that is under way is left to wait for.
        self.checkpointer.await_write();
        // A sync that began before the log failed would skip each segment that is then unmapped, and still succeed.
        self.prefix.await_sync();
        self.release_deleted();
        let removed = self.space.deleted.remove_files(&self.segments);
        self.segments.storage.unlock();
        closed.and(removed)
    }

    fn seal_and_sync(&self) -> Result<()> {
        let dropped = self.allocator().drop_spare();
        let last = self.segments.active_number();
        if let Some(segment) = self.segments.get(last, &pin()) {
            segment.seal();
        }
        // Even a log that has failed waits for its writers: the next engine may cut these files.
        self.await_writers(None)?;
        dropped?;
        self.wait(self.ticket(None))?;
        self.rounds.finish();
        self.checkpointer.write_both(&self.segments, None, self.prefix.synced(), &self.time)?;
        self.trim(last)
    }
}
