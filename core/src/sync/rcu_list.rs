//! A list that is read all the time and changed rarely.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::{self, NonNull};

use super::shim::Ordering::{Acquire, SeqCst};
use super::shim::{AtomicPtr, Guard, pin};

/// An array of the number of items, and then their addresses. A `Vec` would add a load to every call's
/// chain of them.
type Version<T> = *mut *mut T;

/// A lock-free list of boxed items. A change swaps in a new array of pointers; the old array, and a
/// removed item, are freed once every thread that was pinned has moved on.
pub(crate) struct RcuList<T> {
    /// Never null. It owns the items that it points to; an older version owns only its array.
    current: AtomicPtr<*mut T>,
    items: PhantomData<Box<T>>,
}

impl<T: Send + Sync + 'static> RcuList<T> {
    pub(crate) fn new(items: impl IntoIterator<Item = T>) -> Self {
        let version = new_version(items.into_iter().map(leak));
        Self { current: AtomicPtr::new(version), items: PhantomData }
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
            if self.replace(pointer, old.iter().copied().chain([item]), guard) {
                return;
            }
            // SAFETY: the item was never shared.
            unsafe { free(item.as_ptr()) };
        }
    }

    /// Inserts `item` at the index that `choose` picks. That may run again.
    pub(crate) fn insert_with(&self, guard: &Guard, item: T, choose: impl Fn(&[&T]) -> usize) {
        let item = leak(item);
        loop {
            let (pointer, old) = self.snapshot(guard);
            let (before, after) = old.split_at(choose(as_items(old)));
            if self.replace(pointer, before.iter().chain([&item]).chain(after).copied(), guard) {
                return;
            }
        }
    }

    /// Removes the item at the index that `choose` picks, if it picks one. It may run again.
    pub(crate) fn remove_with(&self, guard: &Guard, choose: impl Fn(&[&T]) -> Option<usize>) {
        loop {
            let (pointer, old) = self.snapshot(guard);
            let items = as_items(old);
            let Some(index) = choose(items) else { return };
            let rest = old[..index].iter().chain(&old[index + 1..]).copied();
            if self.replace(pointer, rest, guard) {
                // SAFETY: winning the swap unlinked the item, once.
                unsafe { retire(old[index].as_ptr(), guard) };
                return guard.flush();
            }
        }
    }

    /// Takes out as many of the first items as `count` says. It may run again.
    pub(crate) fn unlink_front(
        &self,
        guard: &Guard,
        count: impl Fn(&[&T]) -> usize,
    ) -> Vec<Unlinked<T>> {
        loop {
            let (pointer, old) = self.snapshot(guard);
            let (front, rest) = old.split_at(count(as_items(old)));
            if front.is_empty() || self.replace(pointer, rest.iter().copied(), guard) {
                return front.iter().copied().map(Unlinked).collect();
            }
        }
    }

    #[inline]
    fn snapshot<'g>(&'g self, _guard: &'g Guard) -> (Version<T>, &'g [NonNull<T>]) {
        // Pairs with the swap in `replace`, and is part of callers' `SeqCst` protocols.
        let pointer = self.current.load(SeqCst);
        // SAFETY: a version is freed only after the guards that could have loaded it are gone.
        (pointer, unsafe { addresses(pointer) })
    }

    /// `old` was loaded under `guard`.
    fn replace(
        &self,
        old: Version<T>,
        items: impl Iterator<Item = NonNull<T>>,
        guard: &Guard,
    ) -> bool {
        let new = new_version(items);
        let is_won = self.current.compare_exchange(old, new, SeqCst, SeqCst).is_ok();
        // SAFETY: the guard keeps the old version alive, and a new one that lost was never shared.
        let unused = unsafe { allocation(if is_won { old } else { new }) };
        if !is_won {
            // SAFETY: nobody else has seen it.
            unsafe { free(unused) };
            return false;
        }
        // SAFETY: winning the swap unlinked the old version, once.
        unsafe { retire(unused, guard) };
        if unused.len() > 64 {
            guard.flush();
        }
        true
    }
}

impl<T> Drop for RcuList<T> {
    fn drop(&mut self) {
        // SAFETY: the current version is alive. Acquire pairs with `replace`.
        let version = unsafe { allocation(self.current.load(Acquire)) };
        // SAFETY: every reader borrowed `self`, so none is left.
        let version = unsafe { Box::from_raw(version) };
        for &item in &version[1..] {
            // SAFETY: the current version owns its items.
            unsafe { free(item) };
        }
    }
}

/// An item that has left its list, and that pinned threads may still be reading.
pub(crate) struct Unlinked<T: Send + Sync + 'static>(NonNull<T>);

// SAFETY: it owns a `T`, which may be sent, and which other threads only read.
unsafe impl<T: Send + Sync> Send for Unlinked<T> {}

impl<T: Send + Sync> Deref for Unlinked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the item is retired only when `self` is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Send + Sync> Drop for Unlinked<T> {
    fn drop(&mut self) {
        let guard = pin();
        // SAFETY: winning the swap in `unlink_front` unlinked the item, once.
        unsafe { retire(self.0.as_ptr(), &guard) };
        guard.flush();
    }
}

fn new_version<T>(items: impl Iterator<Item = NonNull<T>>) -> Version<T> {
    let mut words: Box<[_]> =
        [ptr::null_mut()].into_iter().chain(items.map(NonNull::as_ptr)).collect();
    words[0] = ptr::without_provenance_mut(words.len() - 1);
    Box::into_raw(words).cast()
}

/// The box that [`new_version`] made.
///
/// # Safety
/// `version` is alive.
#[inline]
unsafe fn allocation<T>(version: Version<T>) -> *mut [*mut T] {
    // SAFETY: the caller's promise. Nobody writes to a version that has been shared.
    ptr::slice_from_raw_parts_mut(version, 1 + unsafe { version.read() }.addr())
}

/// # Safety
/// `version` stays alive as long as the result.
#[inline]
unsafe fn addresses<'g, T>(version: Version<T>) -> &'g [NonNull<T>] {
    // SAFETY: the caller's promise.
    let count = unsafe { allocation(version) }.len() - 1;
    // SAFETY: that many words follow the first, and each came from a `NonNull`.
    unsafe { std::slice::from_raw_parts(version.wrapping_add(1).cast(), count) }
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
/// `pointer` came from a box, and nothing else will use it.
unsafe fn free<T: ?Sized>(pointer: *mut T) {
    // SAFETY: the caller's promise.
    drop(unsafe { Box::from_raw(pointer) });
}

/// # Safety
/// `pointer` came from a box, no new reader can reach it, and any thread may drop its value.
unsafe fn retire<T: ?Sized>(pointer: *mut T, guard: &Guard) {
    // SAFETY: this runs after the last thread that could reach the pointer has unpinned.
    let free = move || unsafe { free(pointer) };
    // SAFETY: the closure holds only the pointer, which may be sent.
    unsafe { guard.defer_unchecked(free) };
}
