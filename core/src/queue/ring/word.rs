//! The one atomic word in which a slot's phase, version and deadline change together.

use crate::clock::Millis;

/// A slot only moves down this list (R3).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Its producer has not finished, or has not come.
    Unpublished,
    /// It has never been delivered.
    Ready,
    /// It is on its first delivery.
    Leased,
    /// It has been removed, or has moved to the table.
    Gone,
}

/// From the low end:
///
/// | bits | field |
/// |---|---|
/// | 2 | the [`Stage`] |
/// | 4 | the priority |
/// | 1 | whether the message has a time to live |
/// | 7 | a version, raised by each extension |
/// | 8 | the consumer's number among the slot's `Consumers` |
/// | 42 | when a ready message expires, or a lease lapses |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word(pub(crate) u64);

const STAGE: u64 = 3;
const PRIORITY: u64 = 0xf << 2;
const EXPIRES: u64 = 1 << 6;
const VERSION_SHIFT: u32 = 7;
const VERSION_MASK: u64 = 0x7f;
const CONSUMER_SHIFT: u32 = 14;
const TIME_SHIFT: u32 = 22;

impl Word {
    pub(crate) const UNPUBLISHED: Self = Self(Stage::Unpublished as u64);
    pub(crate) const GONE: Self = Self(Stage::Gone as u64);

    #[inline]
    pub(crate) fn ready(priority: u8, expires_at: Option<Millis>) -> Self {
        let expires = if expires_at.is_some() { EXPIRES } else { 0 };
        let time = expires_at.unwrap_or(Millis::NEVER).0 << TIME_SHIFT;
        Self(Stage::Ready as u64 | u64::from(priority) << 2 | expires | time)
    }

    /// A first lease has version 1.
    #[inline]
    pub(crate) fn leased(self, deadline: Millis, consumer: u8) -> Self {
        let lease = u64::from(consumer) << CONSUMER_SHIFT | deadline.0 << TIME_SHIFT;
        Self(Stage::Leased as u64 | self.0 & (PRIORITY | EXPIRES) | 1 << VERSION_SHIFT | lease)
    }

    /// `None` when the version has run out.
    pub(crate) fn extended(self, deadline: Millis) -> Option<Self> {
        let rest = (self.0 + (1 << VERSION_SHIFT)) & ((1 << TIME_SHIFT) - 1);
        (self.version() < VERSION_MASK).then_some(Self(rest | deadline.0 << TIME_SHIFT))
    }

    #[inline]
    pub(crate) fn stage(self) -> Stage {
        match self.0 & STAGE {
            0 => Stage::Unpublished,
            1 => Stage::Ready,
            2 => Stage::Leased,
            _ => Stage::Gone,
        }
    }

    /// Quicker than comparing the [`stage`](Self::stage), which compiles to a jump table.
    #[inline]
    pub(crate) fn is(self, stage: Stage) -> bool {
        self.0 & STAGE == stage as u64
    }

    /// Whether it is ready or leased.
    #[inline]
    pub(crate) fn is_live(self) -> bool {
        (self.0 & STAGE).wrapping_sub(Stage::Ready as u64) < 2
    }

    #[inline]
    pub(crate) fn is_ready_at(self, priority: u8) -> bool {
        self.0 & (STAGE | PRIORITY) == Stage::Ready as u64 | u64::from(priority) << 2
    }

    #[inline]
    pub(crate) fn priority(self) -> u8 {
        (self.0 & PRIORITY) as u8 >> 2
    }

    #[inline]
    pub(crate) fn expires(self) -> bool {
        self.0 & EXPIRES != 0
    }

    pub(crate) fn version(self) -> u64 {
        self.0 >> VERSION_SHIFT & VERSION_MASK
    }

    pub(crate) fn consumer(self) -> u8 {
        (self.0 >> CONSUMER_SHIFT) as u8
    }

    /// When the clock changes this slot.
    #[inline]
    pub(crate) fn due(self) -> Millis {
        if self.is_live() { Millis(self.0 >> TIME_SHIFT) } else { Millis::NEVER }
    }
}
