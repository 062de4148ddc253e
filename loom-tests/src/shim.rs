//! Loom's side of `core/src/sync/shim.rs`.

#![allow(unsafe_code)]

pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};
pub(crate) use loom::thread::yield_now;

pub(crate) use crate::event::{Event, EventListener, Listener, wake};
pub(crate) use crate::pinning::{
    Guard, collect, forget_other_threads, horizon, pin, retire, stamp, thread_index, tracks_pins,
};

pub(crate) const MODEL: bool = true;

pub(crate) fn write_then_read() {
    fence(Ordering::SeqCst);
}

/// A loom mutex with parking_lot's interface.
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

/// Loom tries every next holder anyway.
pub(crate) fn unlock_fairly<T>(guard: MutexGuard<'_, T>) {
    drop(guard);
}

/// Never spins, so that a model reaches the sleeping path at once.
pub(crate) struct Backoff;

impl Backoff {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn spin(&self) {}

    pub(crate) fn snooze(&self) {
        yield_now();
    }

    pub(crate) fn is_completed(&self) -> bool {
        true
    }
}

/// A loom atomic for each word of a mapping.
pub(crate) struct Words(Vec<AtomicU64>);

impl Words {
    pub(crate) fn new(bytes: usize) -> Self {
        Self((0..bytes / 8).map(|_| AtomicU64::new(0)).collect())
    }

    /// # Safety
    /// Always safe here; the shipped one is not.
    pub(crate) unsafe fn at(&self, _word: *mut u64, offset: usize) -> &AtomicU64 {
        &self.0[offset / 8]
    }
}

pub(crate) use loom::cell::UnsafeCell;

type Held<T> = Option<std::sync::Arc<T>>;

/// `arc_swap`'s type as one atomic index, so that it orders no more than the real one does. It keeps
/// every value that it has held.
pub(crate) struct ArcSwapOption<T> {
    current: AtomicUsize,
    values: parking_lot::Mutex<Vec<Held<T>>>,
}

impl<T> ArcSwapOption<T> {
    pub(crate) fn new(value: Held<T>) -> Self {
        Self { current: AtomicUsize::new(0), values: parking_lot::Mutex::new(vec![value]) }
    }

    pub(crate) fn load(&self) -> Held<T> {
        self.value(self.current.load(Ordering::SeqCst))
    }

    pub(crate) fn load_full(&self) -> Held<T> {
        self.load()
    }

    pub(crate) fn compare_and_swap(&self, expected: &Held<T>, new: Held<T>) -> Held<T> {
        let address = |value: &Held<T>| value.as_ref().map(std::sync::Arc::as_ptr);
        let mut values = self.values.lock();
        let from = values.iter().position(|value| address(value) == address(expected)).unwrap();
        let to = values.len();
        values.push(new);
        drop(values);
        let swapped = self.current.compare_exchange(from, to, Ordering::SeqCst, Ordering::SeqCst);
        if swapped.is_err() {
            self.values.lock()[to] = None;
        }
        self.value(swapped.unwrap_or_else(|current| current))
    }

    fn value(&self, index: usize) -> Held<T> {
        self.values.lock()[index].clone()
    }
}
