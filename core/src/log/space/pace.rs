//! Slowing writers down while reclaiming is behind, in steps of a millisecond.
//!
//! These atomics only meter, and order nothing, so the loom models leave them out.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::sync::locks::Mutex;

const STEP: Duration = Duration::from_millis(1);
/// Writers may take what is left of the room in this time, so they slow down as it runs out.
const HORIZON: Duration = Duration::from_millis(250);
/// In less room there is no time to slow down, and a writer who finds none waits for one short pass.
const LEAST_ROOM_BYTES: u64 = 16 << 20;

pub(super) struct Pace {
    /// What writers may append in one [`HORIZON`]. Zero while they are not slowed.
    allowance_bytes: AtomicU64,
    /// A writer who finds it positive may append, however much.
    credit_bytes: AtomicI64,
    credited_at: Mutex<Instant>,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            allowance_bytes: 0.into(),
            credit_bytes: 0.into(),
            credited_at: Instant::now().into(),
        }
    }

    /// Follows a log that has grown by `lag_bytes` since reclaiming was level with it, and may by
    /// `room_bytes`. True if writers are now slowed.
    pub(super) fn set(&self, lag_bytes: u64, room_bytes: u64) -> bool {
        let is_slowed = room_bytes >= LEAST_ROOM_BYTES && lag_bytes > room_bytes / 2;
        let rest_bytes = room_bytes.saturating_sub(lag_bytes).max(room_bytes / 32);
        self.allowance_bytes.store(if is_slowed { rest_bytes } else { 0 }, Relaxed);
        if !is_slowed {
            self.credit_bytes.store(0, Relaxed);
        }
        is_slowed
    }

    #[cold]
    pub(super) fn take(&self, bytes: u32) -> bool {
        let spend = |credit: i64| (credit > 0).then(|| credit - i64::from(bytes));
        self.credit_bytes.fetch_update(Relaxed, Relaxed, spend).is_ok()
    }

    /// Sleeps until there is credit, or writers are no longer slowed.
    pub(super) fn wait(&self) {
        while let allowance_bytes @ 1.. = self.allowance_bytes.load(Relaxed)
            && self.credit_bytes.load(Relaxed) <= 0
        {
            std::thread::sleep(STEP);
            let now = Instant::now();
            let last = std::mem::replace(&mut *self.credited_at.lock(), now);
            // Time in which nobody waited earns no burst.
            let share = now.saturating_duration_since(last).min(4 * STEP).div_duration_f64(HORIZON);
            let earned_bytes = (allowance_bytes as f64 * share) as i64;
            self.credit_bytes.fetch_add(earned_bytes, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_slow_down_by_degrees_and_are_free_again_once_reclaiming_has_caught_up() {
        let (pace, room_bytes) = (Pace::new(), 64 << 20);
        let allowances = [32, 33, 48, 60, 64, 99].map(|lag_mebibytes| {
            pace.set(lag_mebibytes << 20, room_bytes);
            pace.allowance_bytes.load(Relaxed) >> 20
        });
        assert_eq!(allowances, [0, 31, 16, 4, 2, 2]);
        assert!(!pace.take(1));
        pace.wait();
        assert!(pace.take(u32::MAX) && !pace.take(1));
        assert!(!pace.set(0, room_bytes));
        assert_eq!(pace.credit_bytes.load(Relaxed), 0);
    }
}
