//! A box that any thread may fill, once, without a lock.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;

use super::shim::AtomicPtr;
use super::shim::Ordering::{AcqRel, Acquire};

pub(crate) struct OnceBox<T> {
    /// Null, or a box that stays until `self` is dropped.
    value: AtomicPtr<T>,
    owned: PhantomData<Box<T>>,
}

impl<T: Send + Sync> OnceBox<T> {
    pub(crate) fn new() -> Self {
        Self { value: AtomicPtr::new(ptr::null_mut()), owned: PhantomData }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: a box that has been set lives as long as `self`. Acquire pairs with the swap that set it.
        unsafe { self.value.load(Acquire).as_ref() }
    }

    /// Of racing threads each may run `make`, and all get the value of one.
    #[inline]
    pub(crate) fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.init(make()))
    }

    #[cold]
    fn init(&self, value: T) -> &T {
        let new = Box::into_raw(Box::new(value));
        // Releases the value to `get`, or acquires that of the thread which won.
        let kept = match self.value.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire) {
            Ok(_) => new,
            Err(winner) => {
                // SAFETY: `new` came from a box, and was never shared.
                drop(unsafe { Box::from_raw(new) });
                winner
            }
        };
        // SAFETY: `kept` is the box that has been set, which lives as long as `self`.
        unsafe { &*kept }
    }
}

impl<T> Drop for OnceBox<T> {
    fn drop(&mut self) {
        // Pairs with the swap in `init`.
        let value = self.value.load(Acquire);
        if !value.is_null() {
            // SAFETY: it came from a box. Every reader borrowed `self`, so none is left.
            drop(unsafe { Box::from_raw(value) });
        }
    }
}
