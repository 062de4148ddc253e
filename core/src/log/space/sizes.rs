//! How large segments and the reserve must be. Nothing here touches the disk.

use super::class::SpaceClass;
use crate::api::{Durability, Upkeep};
use crate::log::format::{frame, segment, segment_header};
use crate::storage::{Capacity, Purpose};
use crate::sync::shim::MODEL;

pub(crate) const BLOCK_BYTES: u64 = if MODEL { 16 } else { 4096 };
/// The checkpoint file and the directory itself.
pub(super) const FIXED_BYTES: u64 = 3 * 4096;
/// The room that the log could take is at least this many segments, since the reserve and the spare each
/// cost one or two.
const SEGMENTS_IN_ROOM: u64 = 64;

/// A log of more segments than this makes larger ones, so that it never runs out of mappings.
const SEGMENTS_IN_LOG: u64 = 512;
/// What a message is charged beyond its record when it is admitted: 80 bytes for its newest state, with a
/// note of 23 bytes, and 16 by which its copy may be longer.
pub(crate) const STATE_BYTES: u64 = 96;
/// The most that a byte of log can be charged, when it is full of the smallest messages.
pub(super) const MOST_CHARGE: u64 = STATE_BYTES / frame::framed(16) as u64;

/// The settings of one run. None of them is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Config {
    pub(crate) durability: Durability,
    pub(crate) segment_bytes: u32,
    pub(crate) max_disk_bytes: Option<u64>,
    pub(crate) preallocated_bytes: u64,
    pub(crate) upkeep: Upkeep,
}

impl Config {
    pub(super) fn purpose(self) -> Purpose {
        match self.durability {
            Durability::Disk => Purpose::AppendAndSync,
            Durability::Process => Purpose::Append,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) config: Config,
    /// See [`Storage::creation_bytes`](crate::storage::Storage::creation_bytes).
    pub(super) creation_bytes: u64,
}

impl Sizes {
    /// That of a segment that is made when space is short.
    pub(super) fn small_segment_bytes(self) -> u64 {
        (u64::from(self.config.segment_bytes) / 8).min(64 << 10).next_multiple_of(BLOCK_BYTES)
    }

    /// The end of the reserve, which is for removing only, so that a purge always works. Under a limit
    /// it holds nothing extra for the file system's sake.
    pub(super) fn last_reserve_bytes(self) -> u64 {
        2 * self.small_segment_bytes()
            + self.config.max_disk_bytes.map_or(self.creation_bytes, |_| 0)
    }

    /// The size that new segments grow to.
    pub(super) fn usual_segment_bytes(self, log_bytes: u64) -> u64 {
        let share_bytes = log_bytes / SEGMENTS_IN_LOG / BLOCK_BYTES * BLOCK_BYTES;
        share_bytes.clamp(self.config.segment_bytes.into(), segment::MAX_BYTES.into())
    }

    /// Room for one round of compaction: a cold segment, and a keep list beside the old one.
    pub(super) fn compaction_bytes(self, segment_bytes: u64, list_bytes: u64) -> u64 {
        2 * segment_bytes + list_bytes.max(2 * BLOCK_BYTES)
    }

    /// What the reserve must hold, beyond the room to compact, for the log to take `class`. Giving every
    /// message a state would take `settling_bytes`.
    pub(super) fn draining_bytes(
        self,
        log_bytes: u64,
        settling_bytes: u64,
        class: SpaceClass,
    ) -> u64 {
        let small_bytes = self.small_segment_bytes();
        // Only steps that acknowledge may use this part, so a pipeline moves when its producers cannot.
        let advance_bytes = match class {
            SpaceClass::Grow => log_bytes / 64 + (1 + MOST_CHARGE) * small_bytes,
            _ => 0,
        };
        small_bytes + self.last_reserve_bytes() + settling_bytes + advance_bytes
    }
}

/// The size of the smallest segment that holds a record.
pub(super) fn fitting(record_bytes: u32) -> u64 {
    let overhead_bytes = u64::from(segment_header::HEADER_BYTES + frame::HEADER_BYTES);
    (u64::from(record_bytes) + overhead_bytes).next_multiple_of(BLOCK_BYTES)
}

/// The largest segment worth making in a directory of `own_bytes`.
pub(super) fn most_segment_bytes(disk: Option<Capacity>, own_bytes: u64) -> u64 {
    let room_bytes = disk.map_or(u64::MAX, |disk| disk.free_bytes.saturating_add(own_bytes));
    room_bytes / SEGMENTS_IN_ROOM / BLOCK_BYTES * BLOCK_BYTES
}
