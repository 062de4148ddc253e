//! What the log may take of the disk, worked out from its counts. Nothing here changes a file.

use super::class::{Demand, SpaceClass};
use super::sizes::{BLOCK_BYTES, FIXED_BYTES, MOST_CHARGE, STATE_BYTES, fitting};
use super::usage::Space;
use crate::error::{Error, ErrorKind, Result};
use crate::log::append::Segments;
use crate::sync::shim::Ordering::SeqCst;

/// The log may grow by this many segments, and at least by the next, while reclaiming catches up.
const LAG_SEGMENTS: u64 = 32;
const LEAST_LAG_BYTES: u64 = 64 << 20;

/// The counts that only the holder of the space lock changes.
#[derive(Clone, Copy, Default)]
pub(super) struct Books {
    /// The largest segment that this run has found in the log or has made as a spare. Cold ones are left
    /// out: they take twice as much, so each round of compaction would be larger than the last.
    pub(super) largest_bytes: u64,
    /// The largest segment that the file system is worth, as of the last spare.
    pub(super) most_bytes: u64,
    /// The size of the keep list in force.
    pub(super) list_bytes: u64,
    /// What compaction has made since the last cut, which the reserve need not hold meanwhile.
    pub(super) borrowed_bytes: u64,
    /// The size of the segments if reclaiming were level with the writers. `None` before its first pass.
    pub(super) level_bytes: Option<u64>,
}

/// A segment that may be added, or none.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    pub(super) size: u64,
    /// The demand that it is made for, if it is oversized and takes no smaller one.
    pub(super) only_for: Option<Demand>,
}

pub(crate) struct Budget<'a> {
    pub(super) space: &'a Space,
    pub(super) segments: &'a Segments,
    pub(super) books: Books,
}

impl Budget<'_> {
    /// The size that segments have grown to.
    pub(crate) fn segment_bytes(&self) -> u64 {
        self.regular_bytes(self.books.largest_bytes)
    }

    /// The most that a new cold segment could take now, with the reserve's help.
    pub(crate) fn cold_room_bytes(&self) -> u64 {
        let disk_bytes = self.segments.storage.capacity().map_or(u64::MAX, |disk| disk.free_bytes);
        let lendable_bytes =
            self.space.reserve_bytes.load(SeqCst) + self.space.deleted.pool.bytes();
        let room_bytes = self.free_bytes().min(disk_bytes).saturating_add(lendable_bytes);
        room_bytes.saturating_sub(self.space.sizes.last_reserve_bytes())
    }

    /// The room for a round of compaction, once a spare of `size` has been made.
    pub(super) fn compaction_bytes(&self, size: u64) -> u64 {
        let segment_bytes = self.regular_bytes(self.books.largest_bytes.max(size));
        self.space.sizes.compaction_bytes(segment_bytes, self.books.list_bytes)
    }

    /// `size`, unless that is oversized or tiny.
    fn regular_bytes(&self, size: u64) -> u64 {
        let sizes = self.space.sizes;
        size.min(self.books.most_bytes)
            .min(sizes.usual_segment_bytes(Space::log_bytes(self.segments)))
            .max(sizes.small_segment_bytes())
    }

    /// Under a limit a new segment is charged as if it would be filled with the smallest messages. One
    /// that is oversized for a demand is charged for that demand instead, and so takes no smaller one.
    pub(super) fn growth(&self, size: u64, demand: Demand) -> Growth {
        let usual_bytes = self.space.sizes.usual_segment_bytes(Space::log_bytes(self.segments));
        let is_oversized = self.space.sizes.config.max_disk_bytes.is_some() && size > usual_bytes;
        Growth { size, only_for: is_oversized.then_some(demand) }
    }

    /// The size of the reserve after `growth` for `class`, and the most that the directory's files could
    /// then take until it has drained.
    ///
    /// Messages past the last count are unknown. The limit has to hold however small they are. The
    /// reserve takes them to be as dense as those before. That guess may shrink a new segment freely,
    /// but where it would refuse enqueues it counts for at most as many messages again.
    pub(super) fn plan(&self, Growth { size, only_for }: Growth, class: SpaceClass) -> (u64, u64) {
        let (counted_bytes, unknown_bytes) = self.space.counted(self.segments);
        let log_bytes = Space::log_bytes(self.segments);
        let known_bytes = log_bytes.saturating_sub(unknown_bytes).max(1);
        let most_share = if size > 0 { 8.0 } else { 1.0 };
        let share = ((unknown_bytes + size) as f64 / known_bytes as f64).min(most_share);
        let (taken_bytes, records) = only_for.map_or((0, 0), |it| (it.bytes, it.records));
        let most_bytes = (unknown_bytes + size - u64::from(taken_bytes)) * MOST_CHARGE
            + u64::from(records) * STATE_BYTES;
        let likely_bytes = ((counted_bytes as f64 * share) as u64).min(most_bytes);

        let log_bytes = log_bytes + size;
        let compaction_bytes = self.compaction_bytes(size);
        let reserve = |more_bytes| {
            let bytes =
                self.space.sizes.draining_bytes(log_bytes, counted_bytes + more_bytes, class)
                    + compaction_bytes.saturating_sub(self.books.borrowed_bytes);
            bytes.next_multiple_of(BLOCK_BYTES)
        };
        let rest_bytes = FIXED_BYTES + self.space.other_bytes.load(SeqCst) + log_bytes;
        (reserve(likely_bytes), rest_bytes + reserve(most_bytes))
    }

    /// Fails as too large if no draining can make room for `demand`: it would not fit an empty log, or
    /// this one `is_drained` and its limit still keeps it out.
    pub(crate) fn check_could_fit(&self, demand: Demand, is_drained: bool) -> Result<()> {
        let (bytes, growth) = (demand.bytes, self.growth(fitting(demand.bytes), demand));
        let log_bytes = growth.size;
        let settling_bytes = u64::from(demand.records) * STATE_BYTES;
        let alone_bytes = FIXED_BYTES
            + log_bytes
            + self.space.sizes.compaction_bytes(self.regular_bytes(growth.size), 0)
            + self.space.sizes.draining_bytes(log_bytes, settling_bytes, SpaceClass::Grow);
        let needed_bytes = match is_drained && growth.only_for.is_some() {
            true => self.plan(growth, SpaceClass::Grow).1,
            false => alone_bytes,
        };
        let disk_bytes = self.segments.storage.capacity().map(|disk| disk.total_bytes);
        let (name, limit) = match (self.space.sizes.config.max_disk_bytes, disk_bytes) {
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

    pub(super) fn full(&self, needed_bytes: u64) -> Error {
        let (path, limit) =
            (self.segments.storage.path(""), self.space.sizes.config.max_disk_bytes.unwrap_or(0));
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

    /// What is left of the directory's limit.
    pub(super) fn free_bytes(&self) -> u64 {
        let left = |limit: u64| limit.saturating_sub(self.space.disk_bytes(self.segments));
        self.space.sizes.config.max_disk_bytes.map_or(u64::MAX, left)
    }

    pub(super) fn settling_segment_bytes(&self) -> u64 {
        let log_bytes = Space::log_bytes(self.segments);
        (log_bytes / 64)
            .next_multiple_of(BLOCK_BYTES)
            .min(self.space.sizes.usual_segment_bytes(log_bytes))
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
        most_lag_bytes(self.space.sizes.usual_segment_bytes(Space::log_bytes(self.segments)))
    }

    /// By how much the log has grown since reclaiming was level with it, and by how much it may.
    pub(super) fn lag(&self) -> (u64, u64) {
        let total_bytes = Space::log_bytes(self.segments);
        let lag_bytes = self.books.level_bytes.map_or(0, |level| total_bytes.saturating_sub(level));
        (
            lag_bytes,
            self.most_lag_bytes()
                .min(self.free_bytes().saturating_add(lag_bytes + self.space.deleted.pool.bytes())),
        )
    }
}

pub(super) fn most_lag_bytes(segment_bytes: u64) -> u64 {
    (LAG_SEGMENTS * segment_bytes).max(LEAST_LAG_BYTES)
}
