//! Telling the process that opened something from a child that `fork` has made of it.
//!
//! A child shares the parent's mappings, descriptors and locks, but not its threads or its later
//! changes to the heap. If both wrote to one log, each would write over the other's records.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use crate::error::{Error, ErrorKind, Result};

/// How many forks lie between the program's first process and this one. It changes only in a new
/// child, which has one thread, so it needs no ordering.
static FORKS: AtomicU32 = AtomicU32::new(0);
/// How many times this process has begun to fork.
static CHILDREN: AtomicU32 = AtomicU32::new(0);
/// The descriptor of every [`NotInherited`]. A fork waits for this lock.
static DESCRIPTORS: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

thread_local! {
    /// The lock of `DESCRIPTORS`, while this thread forks.
    static FORKING: Cell<Option<MutexGuard<'static, BTreeSet<RawFd>>>> = const { Cell::new(None) };
}

/// The process in which a value was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// The one that calls.
    pub fn current() -> Self {
        static WATCH: Once = Once::new();
        WATCH.call_once(|| {
            // SAFETY: the handlers live as long as the program, and the child's does nothing but
            // close descriptors, free memory, store to atomics and unlock a mutex.
            unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
        });
        Self(FORKS.load(Relaxed))
    }

    /// False in a child that `fork` has made since.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    /// Fails in such a child, for a call on `what`.
    #[inline]
    pub fn check(self, what: &str) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(forked(what)) }
    }
}

/// A count that rises before each fork, once a [`Process`] has been made.
pub(super) fn children() -> u32 {
    CHILDREN.load(SeqCst)
}

#[cold]
fn forked(what: &str) -> Error {
    let text = format!(
        "this process is a fork of the one that opened the {what}, and cannot use it; open it \
         after the fork, or open its directory as a shared one"
    );
    Error::new(ErrorKind::Closed, text)
}

/// A value that a forked child can neither reach nor drop, since dropping it would act on what the
/// parent still uses: a connection, a lock or a thread.
#[derive(Debug)]
pub struct ProcessBound<T> {
    /// `None` only while it is dropped.
    value: Option<T>,
    process: Process,
}

impl<T> ProcessBound<T> {
    /// Binds `value` to the process that calls.
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: Process::current() }
    }

    /// `None` in a child.
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.process.is_current())
    }

    /// `None` in a child.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.as_mut().filter(|_| self.process.is_current())
    }

    /// As [`get`](Self::get), but it fails with an error that calls the value `what`.
    pub fn checked(&self, what: &str) -> Result<&T> {
        self.get().ok_or_else(|| forked(what))
    }

    /// `None` in a child.
    pub fn into_inner(mut self) -> Option<T> {
        self.value.take_if(|_| self.process.is_current())
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        std::mem::forget(self.value.take_if(|_| !self.process.is_current()));
    }
}

/// A value of which each process makes its own. A forked child leaves its parent's untouched.
#[derive(Debug)]
pub struct PerProcess<T>(OnceLock<Box<(ProcessBound<T>, PerProcess<T>)>>);

impl<T> PerProcess<T> {
    /// With no value yet.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This process's value. `make` runs under [`hold_forks`], so that no child inherits half of one.
    #[inline]
    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        let mut place = self;
        loop {
            let (value, childs) = &**place.0.get().unwrap_or_else(|| {
                let _held = hold_forks();
                place.0.get_or_init(|| Box::new((ProcessBound::new(make()), Self::new())))
            });
            match value.get() {
                Some(value) => return value,
                None => place = childs,
            }
        }
    }
}

/// As `LazyLock`, which a child that is forked while it is being set would wait for for ever. Racing threads may each
/// run `make`.
pub(crate) struct Lazy<T> {
    value: OnceLock<T>,
    make: fn() -> T,
}

impl<T> Lazy<T> {
    pub(crate) const fn new(make: fn() -> T) -> Self {
        Self { value: OnceLock::new(), make }
    }

    /// `None` until it has been used.
    pub(crate) fn if_made(&self) -> Option<&T> {
        self.value.get()
    }

    #[cold]
    fn init(&self) -> &T {
        let (value, _held) = ((self.make)(), hold_forks());
        self.value.get_or_init(|| value)
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.get().unwrap_or_else(|| self.init())
    }
}

/// A descriptor that a forked child closes at once. A lock or a connection thus ends with its own process, and
/// not with the last of that one's children. Its holder must keep a child from using it.
#[derive(Debug)]
pub struct NotInherited<T: AsFd>(ProcessBound<T>);

impl<T: AsFd> NotInherited<T> {
    /// Runs `open` under [`hold_forks`].
    pub fn open(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        let mut listed = descriptors();
        let value = open()?;
        listed.insert(value.as_fd().as_raw_fd());
        Ok(Self(ProcessBound::new(value)))
    }

    /// `None` in a child.
    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }
}

impl<T: AsFd> Deref for NotInherited<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.value.as_ref().expect("it is taken only by a drop")
    }
}

impl<T: AsFd> DerefMut for NotInherited<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.value.as_mut().expect("it is taken only by a drop")
    }
}

impl<T: AsFd> Drop for NotInherited<T> {
    fn drop(&mut self) {
        if let Some(own) = self.0.value.take_if(|_| self.0.process.is_current()) {
            let mut listed = descriptors();
            listed.remove(&own.as_fd().as_raw_fd());
            drop(own);
        }
    }
}

/// Keeps every thread from forking until the answer is dropped. What is done meanwhile must be short, and must not
/// call this again, or open or drop a [`NotInherited`].
#[must_use]
pub fn hold_forks() -> impl Sized {
    descriptors()
}

fn descriptors() -> MutexGuard<'static, BTreeSet<RawFd>> {
    Process::current();
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before() {
    CHILDREN.fetch_add(1, SeqCst);
    // It fails only on a thread that is ending, whose child then keeps the descriptors.
    let _ = FORKING.try_with(|forking| forking.set(Some(descriptors())));
}

extern "C" fn parent() {
    let _ = FORKING.try_with(Cell::take);
}

extern "C" fn child() {
    FORKS.fetch_add(1, Relaxed);
    crate::sync::shim::forget_other_threads();
    crate::sync::locks::forget_waiting_threads();
    if let Ok(Some(mut descriptors)) = FORKING.try_with(Cell::take) {
        for descriptor in std::mem::take(&mut *descriptors) {
            // SAFETY: it is open, and from now on its `NotInherited` neither lends nor closes it.
            unsafe { rustix::io::close(descriptor) };
        }
    }
}
