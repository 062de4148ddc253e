//! A few things that have been unlinked, kept for reuse once no pinned thread can still be reading them.

#![allow(unsafe_code)]

use std::array::from_fn;

use super::shim::Ordering::{Acquire, Relaxed, Release};
use super::shim::{AtomicU64, MODEL, UnsafeCell, horizon, retire, stamp};

const PLACES: usize = if MODEL { 1 } else { 16 };
const EMPTY: u64 = 0;
/// Above every horizon.
const BUSY: u64 = u64::MAX;

/// Nobody waits here: a place that another thread is using is passed over.
pub(crate) struct Shelf<T>([Place<T>; PLACES]);

struct Place<T> {
    /// [`EMPTY`], [`BUSY`], or the stamp of `value`. Only the thread that has swapped in `BUSY` touches
    /// `value`. That swap acquires, and the store that ends it releases.
    state: AtomicU64,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: values move between threads, and `Place::state` lets one at a time reach each.
unsafe impl<T: Send> Sync for Shelf<T> {}

impl<T: Send + 'static> Shelf<T> {
    pub(crate) fn new() -> Self {
        Self(from_fn(|_| Place { state: AtomicU64::new(EMPTY), value: UnsafeCell::new(None) }))
    }

    /// Keeps what has just been unlinked, or retires it if there is no room.
    pub(crate) fn put(&self, value: T) {
        let mut value = Some(value);
        let is_empty = |state| state == EMPTY;
        self.0.iter().any(|place| place.exchange(is_empty, &mut value));
        value.into_iter().for_each(retire);
    }

    /// Something that no other thread can reach any more.
    pub(crate) fn take(&self) -> Option<T> {
        let (mut value, horizon) = (None, horizon());
        let has_passed = |state| state != EMPTY && state < horizon.0;
        self.0.iter().any(|place| place.exchange(has_passed, &mut value));
        value
    }

    /// Retires all that it has.
    pub(crate) fn clear(&self) {
        for place in &self.0 {
            let mut value = None;
            place.exchange(|state| state != EMPTY && state != BUSY, &mut value);
            value.into_iter().for_each(retire);
        }
    }
}

impl<T> Place<T> {
    /// Swaps the value with `other`, if the state `is_wanted`, which [`BUSY`] never is.
    fn exchange(&self, is_wanted: impl Fn(u64) -> bool, other: &mut Option<T>) -> bool {
        // Only a guess, which the swap checks.
        let state = self.state.load(Relaxed);
        if !is_wanted(state) || self.state.compare_exchange(state, BUSY, Acquire, Relaxed).is_err()
        {
            return false;
        }
        let new_state = if other.is_some() { stamp().0 } else { EMPTY };
        // SAFETY: this thread has swapped in `BUSY`.
        self.value.with_mut(|value| std::mem::swap(unsafe { &mut *value }, other));
        self.state.store(new_state, Release);
        true
    }
}
