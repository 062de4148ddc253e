//! Loom's side of `core/src/sync/pinning.rs`.
//!
//! Pins multiply a model's interleavings. So they count only after [`track_pins`], and otherwise never end:
//! nothing is reused, and what is retired lives until the execution ends.

use std::cell::{Cell, RefCell};

use crate::sync::epoch::{Epochs, Reader, Stamp};
use crate::sync::garbage::Garbage;

// Loom runs all of a model's threads on one thread of the operating system.
thread_local! {
    static TRACKED: Cell<Option<&'static (Epochs, Garbage)>> = const { Cell::new(None) };
    static KEPT: RefCell<Vec<Box<dyn Send>>> = const { RefCell::new(Vec::new()) };
}

loom::thread_local! {
    static LOCAL: Local = Local::default();
}

#[derive(Default)]
struct Local {
    joined: Cell<Option<(&'static Reader, usize)>>,
    guards: Cell<usize>,
}

/// Uses the shipped [`Epochs`] and [`Garbage`] for the rest of this execution.
pub(crate) fn track_pins() {
    TRACKED.set(Some(Box::leak(Box::new((Epochs::new(), Garbage::new())))));
}

/// Frees what an execution has retired. No thread is left that could read it.
#[allow(unsafe_code)]
pub(crate) fn end_execution() {
    while collect(1) {}
    if let Some(tracked) = TRACKED.take() {
        // SAFETY: it came from a box, and only the model's threads had it.
        drop(unsafe { Box::from_raw(std::ptr::from_ref(tracked).cast_mut()) });
    }
    while KEPT.with_borrow_mut(Vec::pop).is_some() {}
}

pub(crate) fn tracks_pins() -> bool {
    TRACKED.get().is_some()
}

pub(crate) struct Guard;

pub(crate) fn pin() -> Guard {
    if let Some((epochs, _)) = TRACKED.get() {
        LOCAL.with(|local| {
            let joined = local.joined.get().unwrap_or_else(|| epochs.join());
            local.joined.set(Some(joined));
            if local.guards.replace(local.guards.get() + 1) == 0 {
                epochs.pin(joined.0);
            }
        });
    }
    Guard
}

impl Drop for Guard {
    fn drop(&mut self) {
        if tracks_pins() && !std::thread::panicking() {
            LOCAL.with(|local| {
                if local.guards.replace(local.guards.get() - 1) == 1 {
                    local.joined.get().inspect(|(reader, _)| reader.unpin());
                }
            });
        }
    }
}

pub(crate) fn thread_index() -> usize {
    let joined = tracks_pins().then(|| LOCAL.with(|local| local.joined.get()));
    joined.flatten().map_or(usize::MAX, |(_, index)| index)
}

pub(crate) fn stamp() -> Stamp {
    TRACKED.get().map_or(Stamp(1), |(epochs, _)| epochs.stamp())
}

pub(crate) fn horizon() -> Stamp {
    TRACKED.get().map_or(Stamp(0), |(epochs, _)| epochs.horizon())
}

pub(crate) fn retire(value: impl Send + 'static) {
    match TRACKED.get() {
        Some((epochs, garbage)) => garbage.add(epochs.stamp(), Box::new(value)),
        None => KEPT.with_borrow_mut(|kept| kept.push(Box::new(value))),
    }
}

pub(crate) fn collect(count: usize) -> bool {
    TRACKED.get().is_some_and(|(epochs, garbage)| garbage.collect(epochs, count))
}

pub(crate) fn forget_other_threads() {}
