//! The size of the next segment.
//!
//! Whatever is done to a whole segment is a burst of work, and each roll has a cost of its own. So segments stay
//! small while the log is, and grow with it: with a backlog, or with a rate at which many wait for the next cut.

use std::ops::RangeInclusive;

/// Segments start at this size, so that a quiet engine stays small, and double up to the next.
const FIRST_BYTES: u64 = 256 << 10;
pub(super) const SMALL_BYTES: u64 = 2 << 20;
/// They go on doubling while the log and the pool would still hold this many of them.
const LEAST_SEGMENTS: u64 = 8;

pub(super) struct Ramp {
    pub(super) next_bytes: u64,
    /// While the log is no larger, segments keep the size of the files that were made for it.
    pub(super) preallocated_bytes: u64,
}

impl Ramp {
    pub(super) fn new(most_bytes: u64, preallocated_bytes: u64) -> Self {
        let next_bytes = share_of(preallocated_bytes).max(FIRST_BYTES).min(most_bytes);
        Self { next_bytes, preallocated_bytes }
    }

    /// New memory is dear, so a ramp goes on using the files of earlier sizes while it has no larger one.
    pub(super) fn reusable_sizes(&self) -> RangeInclusive<u64> {
        self.next_bytes.min(SMALL_BYTES)..=self.next_bytes
    }

    /// Follows the making of a spare of `size`. If that was for a large record, the next have room for several.
    pub(super) fn follow(
        &mut self,
        size: u64,
        record_bytes: u32,
        [log_bytes, pool_bytes, most_bytes]: [u64; 3],
    ) {
        if log_bytes > self.preallocated_bytes {
            let size = if self.reusable_sizes().contains(&size) { self.next_bytes } else { size };
            let least_bytes = hasty_bytes(record_bytes).max(self.next_bytes);
            let wanted_bytes = share_of(log_bytes + pool_bytes).max(least_bytes);
            self.next_bytes = wanted_bytes.min(2 * size).min(most_bytes);
        }
    }
}

/// The largest new segment that a caller makes while it waits, since each of its pages costs a fault.
pub(super) fn hasty_bytes(record_bytes: u32) -> u64 {
    share_of(64 * u64::from(record_bytes)).max(SMALL_BYTES)
}

/// A power of two, so that the size seldom changes and files can be reused.
fn share_of(bytes: u64) -> u64 {
    (bytes / LEAST_SEGMENTS).checked_ilog2().map_or(0, |log| 1 << log)
}
