//! The process's one set of [`Epochs`], with each thread's reader and the garbage that waits on them.

use std::cell::Cell;
use std::marker::PhantomData;

use super::epoch::{Epochs, Reader, Stamp};
use super::garbage::Garbage;
use crate::storage::{Lazy, PerProcess};

static EPOCHS: Lazy<Epochs> = Lazy::new(Epochs::new);
/// A forked child must not drop what its parent has retired, which may still stand for the parent's files.
static GARBAGE: PerProcess<Garbage> = PerProcess::new();

thread_local! {
    /// It has no destructor, so reaching it takes no check, and other destructors can still pin.
    static LOCAL: Local = const {
        Local {
            joined: Cell::new(None),
            index: Cell::new(usize::MAX),
            guards: Cell::new(0),
            is_ending: Cell::new(false),
        }
    };
    static FAREWELL: Farewell = const { Farewell };
}

struct Local {
    joined: Cell<Option<(&'static Epochs, &'static Reader)>>,
    index: Cell<usize>,
    guards: Cell<usize>,
    /// Set once [`Farewell`] has run. From then on the last guard gives the reader back.
    is_ending: Cell<bool>,
}

struct Farewell;

/// Keeps its thread pinned. Nothing that the thread loads meanwhile is freed or reused.
pub(crate) struct Guard(PhantomData<*const ()>);

#[inline(always)]
pub(crate) fn pin() -> Guard {
    LOCAL.with(|local| {
        if local.guards.replace(local.guards.get() + 1) == 0 {
            let (epochs, reader) = local.joined.get().unwrap_or_else(|| local.join());
            epochs.pin(reader);
        }
    });
    Guard(PhantomData)
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        LOCAL.with(|local| {
            if local.guards.replace(local.guards.get() - 1) == 1 {
                local.joined.get().inspect(|(_, reader)| reader.unpin());
                if local.is_ending.get() {
                    local.leave();
                }
            }
        });
    }
}

/// A small number that no other thread has, or `usize::MAX` for one that has never pinned. See [`Epochs::join`].
#[inline(always)]
pub(crate) fn thread_index() -> usize {
    LOCAL.with(|local| local.index.get())
}

/// See [`Epochs::stamp`].
pub(crate) fn stamp() -> Stamp {
    EPOCHS.stamp()
}

/// See [`Epochs::horizon`].
pub(crate) fn horizon() -> Stamp {
    EPOCHS.horizon()
}

/// Has upkeep drop what has just been unlinked, once the threads that are pinned now have moved on.
pub(crate) fn retire(value: impl Send + 'static) {
    GARBAGE.get_or_init(Garbage::new).add(stamp(), Box::new(value));
}

/// See [`Garbage::collect`].
pub(crate) fn collect(count: usize) -> bool {
    GARBAGE.get_or_init(Garbage::new).collect(&EPOCHS, count)
}

/// For a child that `fork` has just made, which would wait for its parent's threads for ever.
pub(crate) fn forget_other_threads() {
    let own = LOCAL.with(|local| local.joined.get()).map(|(_, reader)| reader);
    EPOCHS.if_made().inspect(|epochs| epochs.forget_others(own));
}

impl Local {
    #[cold]
    fn join(&self) -> (&'static Epochs, &'static Reader) {
        self.is_ending.set(FAREWELL.try_with(|_| ()).is_err());
        let epochs = &*EPOCHS;
        let (reader, index) = epochs.join();
        self.joined.set(Some((epochs, reader)));
        self.index.set(index);
        (epochs, reader)
    }

    #[cold]
    fn leave(&self) {
        self.index.set(usize::MAX);
        self.joined.take().inspect(|(_, reader)| reader.leave());
    }
}

impl Drop for Farewell {
    fn drop(&mut self) {
        LOCAL.with(|local| {
            local.is_ending.set(true);
            if local.guards.get() == 0 {
                local.leave();
            }
        });
    }
}
