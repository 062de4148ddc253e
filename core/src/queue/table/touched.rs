//! For tests: how many entries this thread has read or changed under one hold of a table's lock.

use std::cell::Cell;

thread_local! {
    static IN_THIS_HOLD: Cell<usize> = const { Cell::new(0) };
    static MOST: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn begin_hold() {
    IN_THIS_HOLD.set(0);
}

pub(super) fn count(entries: usize) {
    IN_THIS_HOLD.set(IN_THIS_HOLD.get() + entries);
    MOST.set(MOST.get().max(IN_THIS_HOLD.get()));
}

/// The most in any hold since the last call.
pub(crate) fn take_most() -> usize {
    MOST.take()
}
