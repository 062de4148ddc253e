//! Where a record is.

use super::frame::ALIGN;
use super::segment_header::HEADER_BYTES;

/// A segment's number in the high 36 bits, and an offset in units of 16 bytes in the low 28.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub(crate) u64);

const OFFSET_BITS: u32 = 28;

impl Position {
    /// The bit in the number of a cold segment. Such numbers say nothing of a record's age.
    pub(crate) const COLD: u64 = 1 << (63 - OFFSET_BITS);
    /// The highest number of a segment, without that bit.
    pub(crate) const LAST_SEGMENT: u64 = Self::COLD - 2;

    #[inline]
    pub(crate) fn new(segment: u64, offset: u32) -> Self {
        Self(segment << OFFSET_BITS | u64::from(offset / ALIGN))
    }

    /// Where the first record of a segment goes.
    pub(crate) fn start_of(segment: u64) -> Self {
        Self::new(segment, HEADER_BYTES)
    }

    /// `bytes` later in the same segment.
    #[inline]
    pub(crate) fn after(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64 / u64::from(ALIGN))
    }

    #[inline]
    pub(crate) fn segment(self) -> u64 {
        self.0 >> OFFSET_BITS
    }

    #[inline]
    pub(crate) fn offset(self) -> u32 {
        (self.0 & ((1 << OFFSET_BITS) - 1)) as u32 * ALIGN
    }
}
