//! parking_lot's locks, in a form that a forked child can go on making.
//!
//! parking_lot lists each thread that waits for a lock in one table of the process. A child inherits that table
//! without those threads, and its new threads reuse the memory that the entries point to. So a child that was forked
//! while any thread waited must never touch the table. It polls for its locks instead. The waiters of the
//! program's own parking_lot locks are not seen here.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use crossbeam_utils::{Backoff, CachePadded};
use parking_lot::lock_api::{self, GuardNoSend, RawMutex, RawMutexFair, RawRwLock};

/// As `parking_lot::Mutex`.
pub type Mutex<T> = lock_api::Mutex<Forkable<parking_lot::RawMutex>, T>;
pub(crate) type MutexGuard<'a, T> = lock_api::MutexGuard<'a, Forkable<parking_lot::RawMutex>, T>;
pub(crate) type RwLock<T> = lock_api::RwLock<Forkable<parking_lot::RawRwLock>, T>;

const POLL_PAUSE: Duration = Duration::from_micros(50);

/// How many threads may be in the table.
static WAITING: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(0));
static IS_TABLE_STALE: AtomicBool = AtomicBool::new(false);

/// One of parking_lot's raw locks.
#[derive(Debug)]
pub struct Forkable<R>(R);

/// For a child that `fork` has just made.
pub(crate) fn forget_waiting_threads() {
    IS_TABLE_STALE.fetch_or(WAITING.swap(0, SeqCst) > 0, SeqCst);
}

#[cold]
fn wait(lock: impl FnOnce(), try_lock: impl Fn() -> bool) {
    if IS_TABLE_STALE.load(SeqCst) {
        let backoff = Backoff::new();
        while !try_lock() {
            if backoff.is_completed() { thread::sleep(POLL_PAUSE) } else { backoff.snooze() }
        }
    } else {
        WAITING.fetch_add(1, SeqCst);
        lock();
        WAITING.fetch_sub(1, SeqCst);
    }
}

// SAFETY: each way to lock ends in a call that has locked `R`.
unsafe impl<R: RawMutex> RawMutex for Forkable<R> {
    const INIT: Self = Self(R::INIT);
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            wait(|| self.0.lock(), || self.try_lock());
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        self.0.try_lock()
    }

    #[inline]
    unsafe fn unlock(&self) {
        // SAFETY: the same contract.
        unsafe { self.0.unlock() }
    }

    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}

// SAFETY: as above.
unsafe impl<R: RawMutexFair> RawMutexFair for Forkable<R> {
    #[inline]
    unsafe fn unlock_fair(&self) {
        // SAFETY: the same contract.
        unsafe { self.0.unlock_fair() }
    }
}

// SAFETY: as above.
unsafe impl<R: RawRwLock> RawRwLock for Forkable<R> {
    const INIT: Self = Self(R::INIT);
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock_shared(&self) {
        if !self.try_lock_shared() {
            wait(|| self.0.lock_shared(), || self.try_lock_shared());
        }
    }

    #[inline]
    fn try_lock_shared(&self) -> bool {
        self.0.try_lock_shared()
    }

    #[inline]
    unsafe fn unlock_shared(&self) {
        // SAFETY: the same contract.
        unsafe { self.0.unlock_shared() }
    }

    fn lock_exclusive(&self) {
        if !self.try_lock_exclusive() {
            wait(|| self.0.lock_exclusive(), || self.try_lock_exclusive());
        }
    }

    fn try_lock_exclusive(&self) -> bool {
        self.0.try_lock_exclusive()
    }

    unsafe fn unlock_exclusive(&self) {
        // SAFETY: the same contract.
        unsafe { self.0.unlock_exclusive() }
    }
}
