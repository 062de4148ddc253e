//! The clocks of the machine, or a manual one in their place.

use rustix::time::{ClockId, Timespec, clock_gettime};
use twox_hash::XxHash3_64;

use super::manual::ManualClock;
use super::time::Moment;
use crate::storage::Lazy;

/// Linux's `Monotonic` stands still during a suspend.
#[cfg(any(target_os = "linux", target_os = "android"))]
const UPTIME: ClockId = ClockId::Boottime;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const UPTIME: ClockId = ClockId::Monotonic;

pub(super) struct Source(pub(super) Option<ManualClock>);

impl Source {
    /// The time since the boot, suspends included. Nobody can set it.
    #[inline]
    pub(super) fn uptime_ns(&self) -> u64 {
        self.0.as_ref().map_or_else(|| nanos(clock_gettime(UPTIME)), ManualClock::elapsed_ns)
    }

    pub(super) fn wall(&self) -> Moment {
        Moment::wall(self.0.as_ref())
    }

    /// A value that changes at each tick of the scheduler, after a suspend, and when the wall clock is
    /// set. It is several times cheaper than `uptime_ns`. `None` where there is no such clock.
    #[inline]
    pub(super) fn tick(&self) -> Option<u64> {
        #[cfg(target_os = "linux")]
        return self.0.is_none().then(|| nanos(clock_gettime(ClockId::RealtimeCoarse)));
        #[cfg(not(target_os = "linux"))]
        return None;
    }

    /// The same for all processes whose `uptime_ns` can be compared, and for no others.
    pub(super) fn boot(&self) -> Option<u64> {
        static BOOT: Lazy<Option<u64>> = Lazy::new(|| {
            let id = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
            // A container may have its uptime shifted. A kernel that cannot do that has no such file.
            let shift = std::fs::read("/proc/self/timens_offsets").unwrap_or_default();
            Some(XxHash3_64::oneshot(&[id, shift].concat()))
        });
        self.0.as_ref().map_or_else(|| *BOOT, ManualClock::boot)
    }

    /// How far the wall clock may seem to move against the uptime before that counts as a step.
    pub(super) fn tolerance_ms(&self) -> u64 {
        if self.0.is_some() { 1 } else { 100 }
    }
}

#[inline]
fn nanos(time: Timespec) -> u64 {
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}
