//! A list that is read all the time and changed rarely.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};

use super::epoch::Stamp;
use super::once_box::OnceBox;
use super::shelf::Shelf;
use super::shim::Ordering::{Acquire, SeqCst};
use super::shim::{AtomicPtr, Guard, horizon, retire, stamp};

/// An array of the number of items, its own length, and then the items' addresses. A `Vec` would add a load
/// to every call's chain of them.
type Version<T> = *mut *mut T;
const HEAD_WORDS: usize = 2;

/// A lock-free list of boxed items. A change swaps in a new array of pointers; the old array, and a
/// removed item, are freed or reused once every thread that was pinned has moved on.
pub(crate) struct RcuList<T> {
    /// Never null. It owns the items that it points to; an older version owns only its array.
    current: AtomicPtr<*mut T>,
    /// Set once the list [recycles](Self::recycle).
    spares: OnceBox<Spares<T>>,
    items: PhantomData<Box<T>>,
}

struct Spares<T> {
    items: Shelf<Owned<T>>,
    arrays: Shelf<Owned<[*mut T]>>,
}

impl<T: Send + Sync + 'static> RcuList<T> {
    pub(crate) fn new(items: impl IntoIterator<Item = T>) -> Self {
        let items: Vec<_> = items.into_iter().map(|item| leak(Box::new(item))).collect();
        let version = fill(new_array(HEAD_WORDS + items.len()), items.into_iter());
        Self { current: AtomicPtr::new(version), spares: OnceBox::new(), items: PhantomData }
    }

    #[inline]
    pub(crate) fn load<'g>(&'g self, guard: &'g Guard) -> &'g [&'g T] {
        as_items(self.snapshot(guard).1)
    }

    /// Appends what `make` builds from the current items, unless it declines. It may run again.
    pub(crate) fn push_with(&self, guard: &Guard, mut make: impl FnMut(&[&T]) -> Option<Box<T>>) {
        loop {
            let (pointer, old) = self.snapshot(guard);
            let Some(item) = make(as_items(old)).map(leak) else { return };
            if self.replace(pointer, old.len() + 1, old.iter().copied().chain([item])) {
                return;
            }
            self.put_away(Owned(item));
        }
    }

    /// Inserts `item` at the index that `choose` picks. That may run again.
    pub(crate) fn insert_with(&self, guard: &Guard, item: T, choose: impl Fn(&[&T]) -> usize) {
        let item = leak(Box::new(item));
        loop {
            let (pointer, old) = self.snapshot(guard);
            let (before, after) = old.split_at(choose(as_items(old)));
            let items = before.iter().chain([&item]).chain(after).copied();
            if self.replace(pointer, old.len() + 1, items) {
                return;
            }
        }
    }

    /// Removes the item at the index that `choose` picks, if it picks one. It may run again.
    pub(crate) fn remove_with(&self, guard: &Guard, choose: impl Fn(&[&T]) -> Option<usize>) {
        self.unlink(guard, choose).into_iter().for_each(|item| self.put_away(Owned(item)));
    }

    /// As [`remove_with`](Self::remove_with), for a caller who wants to know when the item has been dropped.
    pub(crate) fn unlink_with(
        &self,
        guard: &Guard,
        choose: impl Fn(&[&T]) -> Option<usize>,
    ) -> Option<Unlinked<T>> {
        self.unlink(guard, choose).map(|item| Unlinked(item, stamp()))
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
            if front.is_empty() || self.replace(pointer, rest.len(), rest.iter().copied()) {
                let stamp = stamp();
                return front.iter().map(|&item| Unlinked(item, stamp)).collect();
            }
        }
    }

    /// Keeps some removed items and old arrays from now on, so that changes soon allocate nothing.
    pub(crate) fn recycle(&self) {
        self.spares.get_or_init(|| Spares { items: Shelf::new(), arrays: Shelf::new() });
    }

    /// Recycles, and has `item` and an array for it ready.
    pub(crate) fn add_spare(&self, item: T) {
        self.recycle();
        self.put_away(Owned(leak(Box::new(item))));
        self.put_away_array(Owned(leak(new_array(roomy(0)))));
    }

    /// An item that was removed, and that no thread reads any more.
    pub(crate) fn take_spare(&self) -> Option<Box<T>> {
        self.spares.get()?.items.take().map(Owned::into_box)
    }

    /// Has upkeep free what has been kept for reuse.
    pub(crate) fn retire_spares(&self) {
        if let Some(Spares { items, arrays }) = self.spares.get() {
            items.clear();
            arrays.clear();
        }
    }

    /// Winning the swap unlinks the item, once.
    fn unlink(&self, guard: &Guard, choose: impl Fn(&[&T]) -> Option<usize>) -> Option<NonNull<T>> {
        loop {
            let (pointer, old) = self.snapshot(guard);
            let index = choose(as_items(old))?;
            let rest = old[..index].iter().chain(&old[index + 1..]).copied();
            if self.replace(pointer, old.len() - 1, rest) {
                return Some(old[index]);
            }
        }
    }

    #[inline]
    fn snapshot<'g>(&'g self, _guard: &'g Guard) -> (Version<T>, &'g [NonNull<T>]) {
        // Pairs with the swap in `replace`, and is part of callers' `SeqCst` protocols.
        let pointer = self.current.load(SeqCst);
        // SAFETY: a version is freed or reused only after the guards that could have loaded it are gone.
        (pointer, unsafe { addresses(pointer) })
    }

    /// `old` was loaded under a guard that is still there, so its address has not come back.
    fn replace(
        &self,
        old: Version<T>,
        count: usize,
        items: impl Iterator<Item = NonNull<T>>,
    ) -> bool {
        let new = fill(self.array_for(count), items);
        let is_won = self.current.compare_exchange(old, new, SeqCst, SeqCst).is_ok();
        // SAFETY: winning the swap has unlinked the old version, once. One that lost was never shared.
        self.put_away_array(unsafe { array_of(if is_won { old } else { new }) });
        is_won
    }

    fn array_for(&self, count: usize) -> Box<[*mut T]> {
        let Some(spares) = self.spares.get() else { return new_array(HEAD_WORDS + count) };
        let spare = spares.arrays.take().map(Owned::into_box);
        spare.filter(|it| it.len() >= HEAD_WORDS + count).unwrap_or_else(|| new_array(roomy(count)))
    }

    fn put_away(&self, item: Owned<T>) {
        match self.spares.get() {
            Some(spares) => spares.items.put(item),
            None => retire(item),
        }
    }

    fn put_away_array(&self, array: Owned<[*mut T]>) {
        match self.spares.get() {
            Some(spares) => spares.arrays.put(array),
            None => retire(array),
        }
    }
}

impl<T> Drop for RcuList<T> {
    fn drop(&mut self) {
        // SAFETY: every reader borrowed `self`, so none is left. Acquire pairs with `replace`.
        let array = unsafe { array_of(self.current.load(Acquire)) }.into_box();
        let items = array[HEAD_WORDS..][..array[0].addr()].iter();
        items.filter_map(|&item| NonNull::new(item)).for_each(|item| drop(Owned(item)));
    }
}

/// An item that has left its list, and that pinned threads may still be reading.
pub(crate) struct Unlinked<T: Send + Sync + 'static>(NonNull<T>, Stamp);

// SAFETY: it owns a `T`, which may be sent, and which other threads only read.
unsafe impl<T: Send + Sync> Send for Unlinked<T> {}

impl<T: Send + Sync> Unlinked<T> {
    /// Drops the item now, unless a thread may still be reading it.
    pub(crate) fn free_if_unread(self) -> Result<(), Self> {
        if self.1 >= horizon() {
            return Err(self);
        }
        drop(Owned(ManuallyDrop::new(self).0));
        Ok(())
    }
}

impl<T: Send + Sync> Deref for Unlinked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the item is retired only when `self` is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Send + Sync> Drop for Unlinked<T> {
    fn drop(&mut self) {
        retire(Owned(self.0));
    }
}

/// A box that others may still be reading, which a `Box` would deny. Each is made here, of an item or an
/// array that no new reader can reach. It is dropped or opened only once the old readers have gone.
struct Owned<T: ?Sized>(NonNull<T>);

// SAFETY: it is an item of a list, which may be sent, or an array whose pointers nobody follows again.
unsafe impl<T: ?Sized> Send for Owned<T> {}

impl<T: ?Sized> Owned<T> {
    fn into_box(self) -> Box<T> {
        // SAFETY: it came from a box, and its readers have gone.
        unsafe { Box::from_raw(ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<T: ?Sized> Drop for Owned<T> {
    fn drop(&mut self) {
        drop(Self(self.0).into_box());
    }
}

/// The length of an array that will do for a while, with `count` items now.
fn roomy(count: usize) -> usize {
    (HEAD_WORDS + 2 * count).max(32)
}

fn new_array<T>(words: usize) -> Box<[*mut T]> {
    vec![ptr::null_mut(); words].into()
}

/// `array` has room for `items`.
fn fill<T>(mut array: Box<[*mut T]>, items: impl Iterator<Item = NonNull<T>>) -> Version<T> {
    let count = items.fold(0, |index, item| {
        array[HEAD_WORDS + index] = item.as_ptr();
        index + 1
    });
    (array[0], array[1]) =
        (ptr::without_provenance_mut(count), ptr::without_provenance_mut(array.len()));
    Box::into_raw(array).cast()
}

/// The box that [`fill`] took.
///
/// # Safety
/// `version` is alive, and no new reader can reach it.
unsafe fn array_of<T>(version: Version<T>) -> Owned<[*mut T]> {
    // SAFETY: the caller's promise. Nobody writes to a version that has been shared.
    let words = unsafe { version.wrapping_add(1).read() }.addr();
    // SAFETY: it came from a box.
    Owned(NonNull::slice_from_raw_parts(unsafe { NonNull::new_unchecked(version) }, words))
}

/// # Safety
/// `version` stays alive as long as the result.
#[inline]
unsafe fn addresses<'g, T>(version: Version<T>) -> &'g [NonNull<T>] {
    // SAFETY: the caller's promise.
    let count = unsafe { version.read() }.addr();
    // SAFETY: that many words follow the head, and each came from a `NonNull`.
    unsafe { std::slice::from_raw_parts(version.wrapping_add(HEAD_WORDS).cast(), count) }
}

/// Takes only a snapshot, whose guard keeps the items alive as long as the array.
#[inline]
fn as_items<T>(snapshot: &[NonNull<T>]) -> &[&T] {
    // SAFETY: `NonNull<T>` is laid out as `&T`, and nobody changes an item but through `&T`.
    unsafe { std::slice::from_raw_parts(snapshot.as_ptr().cast(), snapshot.len()) }
}

fn leak<T: ?Sized>(value: Box<T>) -> NonNull<T> {
    NonNull::from(Box::leak(value))
}
