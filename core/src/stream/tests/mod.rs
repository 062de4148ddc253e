//! Streams from the inside: how much a call touches, and replay in any order.

mod holds;
mod replay;

use std::cell::Cell;

thread_local! {
    static TOUCHED: Cell<usize> = const { Cell::new(0) };
}

/// Counts the runs of an index that this thread reads or frees, and the records that it steps to.
pub(super) fn touch(entries: usize) {
    TOUCHED.set(TOUCHED.get() + entries);
}

/// What `call` returns, and how many entries it touched.
fn touched<T>(call: impl FnOnce() -> T) -> (T, usize) {
    TOUCHED.set(0);
    (call(), TOUCHED.get())
}
