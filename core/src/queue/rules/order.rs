//! The order of a queue's messages.

use crate::limits::HIGHEST_PRIORITY;

pub(crate) const PRIORITIES: usize = HIGHEST_PRIORITY as usize + 1;

/// A message's number in its queue, in enqueue order. Numbers may be skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Seq(pub(crate) u64);

impl Seq {
    /// Above every stored number, with room to count on from any of them within a rank's 60 bits.
    pub(crate) const LIMIT: Self = Self(1 << 59);

    #[inline]
    pub(crate) fn plus(self, count: usize) -> Self {
        Self(self.0 + count as u64)
    }
}

/// Delivery order, least first: 10 less the priority in the top 4 bits, then the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(pub(crate) u64);

impl Rank {
    /// Before every message.
    pub(crate) const FIRST: Self = Self(0);
    /// After every message.
    pub(crate) const NONE: Self = Self(u64::MAX);

    #[inline]
    pub(crate) fn new(priority: u8, seq: Seq) -> Self {
        Self(u64::from(HIGHEST_PRIORITY + 1 - priority) << 60 | seq.0)
    }

    /// It is neither `FIRST` nor `NONE`.
    #[inline]
    pub(crate) fn priority(self) -> u8 {
        HIGHEST_PRIORITY + 1 - (self.0 >> 60) as u8
    }

    pub(crate) fn seq(self) -> Seq {
        Seq(self.0 & ((1 << 60) - 1))
    }
}

/// The indices of the set bits.
pub(crate) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        index
    })
}
