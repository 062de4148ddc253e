//! Starting a thread that runs none of the program's own work.

#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

/// The thread blocks the signals that programs wait for. One that the program blocks later, for `sigwait` or
/// `signalfd`, would otherwise come to this thread and end the process.
pub fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: it initialises the set.
    unsafe { libc::sigemptyset(blocked.as_mut_ptr()) };
    for signal in [SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        // SAFETY: the set is initialised.
        unsafe { libc::sigaddset(blocked.as_mut_ptr(), signal) };
    }
    // A new thread has the mask of the one that starts it.
    // SAFETY: it reads `blocked`, and initialises `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr()) };
    let thread = Builder::new().name(name.into()).spawn(run);
    // SAFETY: `before` is initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    thread
}
