//! The shim's atomics and lock in this crate's own tests: the real ones, with a hook at each use.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic;

use crate::sync::locks::MutexGuard;

/// What a thread is about to do, or has just done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    BeforeAtomic,
    BeforeLock,
    /// The lock is taken, and the thread will wait for it.
    BeforeWait,
    /// The thread has a lock, whether it was willing to wait for it or not.
    AfterLock,
}

type Hook = Box<dyn FnMut(Step)>;

thread_local! {
    /// Spares other tests the cost of the hook's cell.
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
    static HOOK: Cell<Option<Hook>> = const { Cell::new(None) };
}

/// Runs `work`, and `hook` at each of its steps on this thread.
pub(crate) fn watch<T>(hook: impl FnMut(Step) + 'static, work: impl FnOnce() -> T) -> T {
    HOOK.set(Some(Box::new(hook)));
    IS_WATCHED.set(true);
    let outcome = work();
    IS_WATCHED.set(false);
    HOOK.set(None);
    outcome
}

#[inline]
fn step(step: Step) {
    if IS_WATCHED.get()
        && let Ok(Some(mut hook)) = HOOK.try_with(Cell::take)
    {
        hook(step);
        HOOK.set(Some(hook));
    }
}

/// An atomic, each of whose operations is reached through `deref`.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct Stepped<A>(A);

impl<A> Deref for Stepped<A> {
    type Target = A;

    #[inline]
    fn deref(&self) -> &A {
        step(Step::BeforeAtomic);
        &self.0
    }
}

macro_rules! stepped {
    ($($name:ident$(<$item:ident>)?($value:ty)),*) => {$(
        pub(crate) type $name$(<$item>)? = Stepped<atomic::$name$(<$item>)?>;

        impl$(<$item>)? $name$(<$item>)? {
            pub(crate) const fn new(value: $value) -> Self {
                Self(atomic::$name::new(value))
            }
        }
    )*};
}

stepped!(AtomicBool(bool), AtomicPtr<T>(*mut T), AtomicUsize(usize));
stepped!(AtomicU8(u8), AtomicU16(u16), AtomicU32(u32), AtomicU64(u64));

impl AtomicU64 {
    /// # Safety
    /// As for the standard library's.
    pub(crate) unsafe fn from_ptr<'a>(word: *mut u64) -> &'a Self {
        // SAFETY: the caller's promise, and `Self` is laid out as the atomic, which is as a `u64`.
        unsafe { &*word.cast() }
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(crate::sync::locks::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(crate::sync::locks::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        step(Step::BeforeLock);
        let guard = self.0.try_lock().unwrap_or_else(|| {
            step(Step::BeforeWait);
            self.0.lock()
        });
        step(Step::AfterLock);
        guard
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        step(Step::BeforeAtomic);
        self.0.try_lock().inspect(|_| step(Step::AfterLock))
    }
}
