//! The clock of tests.

use std::fmt;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::time::{Moment, nanos, unix_nanos};
use crate::sync::locks::Mutex;
use crate::sync::notify::Notify;

/// A clock that moves only when told to, so that tests of leases and delays never sleep.
///
/// Clones share one time. It drives leases, delays, windows, times to live, rates and schedules. The timeout of a call
/// that waits is always real time.
///
/// ```
/// use std::time::Duration;
///
/// let clock = leaseq::ManualClock::new();
/// let before = clock.now();
/// clock.advance(Duration::from_secs(30));
/// assert_eq!(clock.now(), before + Duration::from_secs(30));
/// ```
#[derive(Clone)]
pub struct ManualClock(Arc<Manual>);

struct Manual {
    elapsed_ns: AtomicU64,
    /// Wall time less `elapsed_ns`.
    origin_ns: AtomicI64,
    /// Names the boot that `elapsed_ns` counts from. With zero, each open is as if after a reboot.
    boot: AtomicU64,
    watchers: Mutex<Vec<Weak<Notify>>>,
}

impl ManualClock {
    /// A clock that stands at the start of 2025, UTC.
    pub fn new() -> Self {
        Self(Arc::new(Manual {
            elapsed_ns: AtomicU64::new(0),
            origin_ns: AtomicI64::new(1_735_689_600_000_000_000),
            boot: AtomicU64::new(0),
            watchers: Mutex::default(),
        }))
    }

    /// Lets time pass, and wakes receivers for whom that makes a message deliverable.
    pub fn advance(&self, by: Duration) {
        let add = |elapsed_ns: u64| Some(elapsed_ns.saturating_add(nanos(by)));
        let _always_ok = self.0.elapsed_ns.fetch_update(SeqCst, SeqCst, add);
        self.notify_watchers();
    }

    fn notify_watchers(&self) {
        self.0
            .watchers
            .lock()
            .retain(|notify| notify.upgrade().map(|notify| notify.notify()).is_some());
    }

    /// Makes wall time jump, either way, as an operator or NTP might. No time passes.
    pub fn set_wall_time(&self, time: SystemTime) {
        let signed = |nanos: u64| i64::try_from(nanos).unwrap_or(i64::MAX);
        self.0.origin_ns.store(signed(unix_nanos(time)) - signed(self.elapsed_ns()), SeqCst);
        self.notify_watchers();
    }

    /// The wall time.
    pub fn now(&self) -> SystemTime {
        let origin_ns = self.0.origin_ns.load(SeqCst);
        UNIX_EPOCH + Duration::from_nanos(self.elapsed_ns().saturating_add_signed(origin_ns))
    }

    pub(super) fn elapsed_ns(&self) -> u64 {
        self.0.elapsed_ns.load(SeqCst)
    }

    pub(crate) fn boot(&self) -> Option<u64> {
        Some(self.0.boot.load(SeqCst)).filter(|&boot| boot != 0)
    }

    /// Makes this the clock of a machine whose boots can be told apart, and starts the next one.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn reboot(&self) {
        self.0.boot.fetch_add(1, SeqCst);
    }

    pub(super) fn watch(&self, notify: &Arc<Notify>) {
        self.0.watchers.lock().push(Arc::downgrade(notify));
    }
}

impl Moment {
    /// Wall time, which may step, but is the only time that machines share.
    pub(crate) fn wall(manual: Option<&ManualClock>) -> Self {
        Self(unix_nanos(manual.map_or_else(SystemTime::now, ManualClock::now)))
    }

    pub(crate) fn of(time: SystemTime) -> Self {
        Self(unix_nanos(time))
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.now()).finish()
    }
}
