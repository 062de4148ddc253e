//! Telling the process that opened something from a child that `fork` has made of it.
//!
//! A child shares the parent's mappings, descriptors and locks, but not its threads or its later
//! changes to the heap. If both wrote to one log, each would write over the other's records.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crate::error::{Error, ErrorKind, Result};

/// How many forks lie between the program's first process and this one. It changes only in a new
/// child, which has one thread, so it needs no ordering.
static FORKS: AtomicU32 = AtomicU32::new(0);
/// How many times this process has begun to fork.
static CHILDREN: AtomicU32 = AtomicU32::new(0);
/// The descriptor of every [`NotInherited`].
static DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// The lock of `DESCRIPTORS`, while this thread forks.
    static FORKING: Cell<Option<MutexGuard<'static, Vec<RawFd>>>> = const { Cell::new(None) };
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
            // close descriptors, store to atomics and unlock a mutex.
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
        "this process is a fork of the one that opened the {what}, and cannot use it; fork before \
         anything is opened, or reach it through a server"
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

/// A descriptor that a forked child closes at once. A lock that is held through it thus ends with its
/// own process, and not with the last of that one's children.
pub(super) struct NotInherited(ProcessBound<File>);

impl NotInherited {
    pub(super) fn new(descriptor: File) -> Self {
        let (number, this) = (descriptor.as_raw_fd(), Self(ProcessBound::new(descriptor)));
        descriptors().push(number);
        this
    }

    /// `None` in a child.
    pub(super) fn get(&self) -> Option<&File> {
        self.0.get()
    }
}

impl Drop for NotInherited {
    fn drop(&mut self) {
        self.get().inspect(|own| descriptors().retain(|&listed| listed != own.as_raw_fd()));
    }
}

fn descriptors() -> MutexGuard<'static, Vec<RawFd>> {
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
    if let Ok(Some(mut descriptors)) = FORKING.try_with(Cell::take) {
        for descriptor in descriptors.drain(..) {
            // SAFETY: it is open, and from now on its `NotInherited` neither lends nor closes it.
            unsafe { rustix::io::close(descriptor) };
        }
    }
}
