//! Points on a timeline, and spans between them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(super) const NANOS_PER_MILLI: u64 = 1_000_000;

/// Milliseconds since 1970 on an engine's timeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Millis(pub(crate) u64);

impl Millis {
    /// The largest time that a slot's 42 bits hold, in the year 2109. No clock reaches it.
    pub(crate) const NEVER: Self = Self((1 << 42) - 1);

    #[inline]
    pub(crate) fn plus(self, span_ms: u64) -> Self {
        Self(self.0.saturating_add(span_ms)).min(Self::NEVER)
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn from_system_time(time: SystemTime) -> Self {
        Moment(unix_nanos(time)).millis()
    }

    /// As a deadline, which must not come early.
    pub(crate) fn not_before(time: SystemTime) -> Self {
        Moment(unix_nanos(time)).after(0)
    }

    pub(crate) fn to_system_time(self) -> SystemTime {
        UNIX_EPOCH + self.since(Self(0))
    }
}

/// A duration in whole milliseconds, rounded up so that nothing ends early.
pub fn span_ms(duration: Duration) -> u64 {
    let part = u64::from(duration.subsec_nanos()).div_ceil(NANOS_PER_MILLI);
    duration.as_secs().saturating_mul(1000).saturating_add(part)
}

/// One reading of a timeline, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment(pub(super) u64);

impl Moment {
    /// Rounded down, to compare with deadlines.
    #[inline]
    pub(crate) fn millis(self) -> Millis {
        Millis((self.0 / NANOS_PER_MILLI).min(Millis::NEVER.0 - 1))
    }

    /// The deadline `span_ms` from now, rounded up.
    #[inline]
    pub(crate) fn after(self, span_ms: u64) -> Millis {
        Millis(self.0.saturating_add(NANOS_PER_MILLI - 1) / NANOS_PER_MILLI).plus(span_ms)
    }
}

pub(super) fn nanos(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000_000).saturating_add(duration.subsec_nanos().into())
}

pub(super) fn unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, nanos)
}
