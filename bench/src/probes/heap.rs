//! An allocator that counts only on request, so that timed rows pay one load of a flag.
#![expect(unsafe_code, reason = "an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize};

#[global_allocator]
static ALLOCATOR: Counting = Counting;
/// Read with `Relaxed`: it guards no data, and the work to count starts after it is set.
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static BYTES: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// Runs `work`, and returns its result with the bytes that all threads' heap grew by meanwhile.
pub(crate) fn growth<T>(work: impl FnOnce() -> T) -> (T, isize) {
    BYTES.store(0, SeqCst);
    IS_COUNTING.store(true, SeqCst);
    let result = work();
    IS_COUNTING.store(false, SeqCst);
    (result, BYTES.load(SeqCst))
}

/// Runs `work`, and returns its result with the number of allocations that this thread has made meanwhile.
pub(crate) fn allocations<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let before = ALLOCATIONS.get();
    (growth(work).0, ALLOCATIONS.get() - before)
}

struct Counting;

#[inline]
fn count(bytes: isize) {
    if IS_COUNTING.load(Relaxed) {
        BYTES.fetch_add(bytes, SeqCst);
        ALLOCATIONS.set(ALLOCATIONS.get() + u64::from(bytes > 0));
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}
