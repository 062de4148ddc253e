//! The primitives that the loom models replace. `loom-tests/src/shim.rs` has the same names.

#![allow(unsafe_code)]

pub(crate) use std::sync::atomic::{Ordering, fence};
pub(crate) use std::thread::yield_now;

pub(crate) use crate::sync::locks::MutexGuard;
pub(crate) use crossbeam_utils::Backoff;
pub(crate) use event_listener::{Event, EventListener, Listener};

pub(crate) use super::pinning::{
    Guard, collect, forget_other_threads, horizon, pin, retire, stamp, thread_index,
};
#[cfg(test)]
pub(crate) use super::stepping::{
    AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Mutex,
};
#[cfg(not(test))]
pub(crate) use {
    crate::sync::locks::Mutex,
    std::sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize,
    },
};

/// True in the loom models, which shrink sizes so that a few calls cross every boundary.
pub(crate) const MODEL: bool = false;

/// False in the loom models in which no pin ever counts as ended. They leave out what only that would use.
#[inline(always)]
pub(crate) fn tracks_pins() -> bool {
    true
}

/// Stands between a `SeqCst` write and a `SeqCst` read that must not overtake it.
///
/// The orderings already promise that. Loom treats them as acquire and release, so its shim puts a
/// fence here.
#[inline(always)]
pub(crate) fn write_then_read() {}

/// Unlocks, and hands the lock to a thread that waits for it.
pub(crate) fn unlock_fairly<T>(guard: MutexGuard<'_, T>) {
    MutexGuard::unlock_fair(guard);
}

/// Wakes `count` more listeners of `event`.
pub(crate) fn wake(event: &Event, count: usize) {
    event.notify_additional(count);
}

/// Views words of mapped memory as atomics. Loom cannot follow a cast, so its shim keeps a shadow.
pub(crate) struct Words;

impl Words {
    pub(crate) fn new(_bytes: usize) -> Self {
        Self
    }

    /// # Safety
    /// `word` is aligned, lies `_offset` bytes into the mapping, and stays valid as long as `self`.
    #[inline(always)]
    pub(crate) unsafe fn at(&self, word: *mut u64, _offset: usize) -> &AtomicU64 {
        // SAFETY: the caller vouches for alignment and lifetime.
        unsafe { AtomicU64::from_ptr(word) }
    }
}

pub(crate) use arc_swap::ArcSwapOption;

/// An `UnsafeCell` with loom's interface, through which loom sees every access.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
