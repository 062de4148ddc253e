//! A list that is read all the time and changed rarely.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::shim::Ordering::{Acquire, SeqCst};
use super::shim::{AtomicPtr, Guard};

type Version<T> = Vec<NonNull<T>>;

/// A lock-free list of boxed items. A change swaps in a new array of pointers; the old array, and a
/// removed item, are freed once every thread that was pinned has moved on.
pub(crate) struct RcuList<T> {
    /// Never null. It owns the items that it points to; an older version owns only its array.
    current: AtomicPtr<Version<T>>,
    items: PhantomData<Box<T>>,
}

impl<T: Send + Sync + 'static> RcuList<T> {
    pub(crate) fn new(items: impl IntoIterator<Item = T>) -> Self {
        let version: Version<T> = items.into_iter().map(leak).collect();
        Self { current: AtomicPtr::new(leak(version).as_ptr()), items: PhantomData }
    }

    #[inline]
    pub(crate) fn load<'g>(&'g self, guard: &'g Guard) -> &'g [&'g T] {
        as_items(self.snapshot(guard).1)
    }

    /// Appends what `make` builds from the current items, unless it declines. It may run again.
    pub(crate) fn push_with(&self, guard: &Guard, mut make: impl FnMut(&[&T]) -> Option<T>) {
        loop {
            let (pointer, old) = self.snapshot(guard);
            let items = as_items(old);
            let Some(item) = make(items).map(leak) else { return };
            let new = old.iter().copied().chain([item]).collect();
            if self.replace(pointer, new, guard) {
                return;
            }
            // SAFETY: the item was never shared.
            unsafe { free(item.as_ptr()) };
        }
    }

    /// Removes the item at the index that `choose` picks, if it picks one. It may run again.
    pub(crate) fn remove_with(&self, guard: &Guard, choose: impl Fn(&[&T]) -> Option<usize>) {
        loop {
            let (pointer, old) = self.snapshot(guard);
            let items = as_items(old);
            let Some(index) = choose(items) else { return };
            let mut new = old.to_vec();
            let item = new.remove(index);
            if self.replace(pointer, new, guard) {
                // SAFETY: winning the swap unlinked the item, once.
                unsafe { retire(item.as_ptr(), guard) };
                return guard.flush();
            }
        }
    }

    #[inline]
    fn snapshot<'g>(&'g self, _guard: &'g Guard) -> (*mut Version<T>, &'g [NonNull<T>]) {
        // Pairs with the swap in `replace`, and is part of callers' `SeqCst` protocols.
        let pointer = self.current.load(SeqCst);
        // SAFETY: a version is freed only after the guards that could have loaded it are gone.
        (pointer, unsafe { &*pointer })
    }

    fn replace(&self, old: *mut Version<T>, new: Version<T>, guard: &Guard) -> bool {
        let is_large = new.len() > 64;
        let new = leak(new).as_ptr();
        if self.current.compare_exchange(old, new, SeqCst, SeqCst).is_err() {
            // SAFETY: the new version was never shared.
            unsafe { free(new) };
            return false;
        }
        // SAFETY: winning the swap unlinked the old version, once.
        unsafe { retire(old, guard) };
        if is_large {
            guard.flush();
        }
        true
    }
}

impl<T> Drop for RcuList<T> {
    fn drop(&mut self) {
        // SAFETY: every reader borrowed `self`, so none is left. Acquire pairs with `replace`.
        let version = unsafe { Box::from_raw(self.current.load(Acquire)) };
        for item in *version {
            // SAFETY: the current version owns its items.
            unsafe { free(item.as_ptr()) };
        }
    }
}

/// Takes only a snapshot, whose guard keeps the items alive as long as the array.
#[inline]
fn as_items<T>(snapshot: &[NonNull<T>]) -> &[&T] {
    // SAFETY: `NonNull<T>` is laid out as `&T`, and nobody changes an item but through `&T`.
    unsafe { std::slice::from_raw_parts(snapshot.as_ptr().cast(), snapshot.len()) }
}

fn leak<T>(value: T) -> NonNull<T> {
    NonNull::from(Box::leak(Box::new(value)))
}

/// # Safety
/// `pointer` came from [`leak`], and nothing else will use it.
unsafe fn free<T>(pointer: *mut T) {
    // SAFETY: the caller's promise.
    drop(unsafe { Box::from_raw(pointer) });
}

/// # Safety
/// `pointer` came from [`leak`], no new reader can reach it, and any thread may drop its value.
unsafe fn retire<T>(pointer: *mut T, guard: &Guard) {
    // SAFETY: this runs after the last thread that could reach the pointer has unpinned.
    let free = move || unsafe { free(pointer) };
    // SAFETY: the closure holds only the pointer, which may be sent.
    unsafe { guard.defer_unchecked(free) };
}
