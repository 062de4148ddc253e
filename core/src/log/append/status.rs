//! Whether the log still runs, and the wake-ups of everyone who must hear when it stops.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::Process;
use crate::sync::contain::contain;
use crate::sync::notify::Notify;
use crate::sync::shim::{AtomicBool, Ordering::SeqCst};
use crate::sync::signal::Signal;

pub(crate) struct Status {
    process: Process,
    /// Set after `reason`. Waiters check it under `Signal`'s protocol, which needs `SeqCst`.
    is_stopped: AtomicBool,
    reason: OnceLock<Error>,
    /// Set when no later sync will succeed. A log that is closing has stopped, but still syncs.
    sync_failure: OnceLock<Error>,
    /// Notified when a segment has filled, or the reserve can shrink.
    pub(crate) prepare_wanted: Notify,
    /// Notified when a ticket has been taken that no thread will block on, or the head can move.
    pub(crate) sync_wanted: Notify,
    /// Where the holders of tickets wait.
    pub(crate) sync_ended: Signal,
}

impl Status {
    pub(super) fn new() -> Self {
        Self {
            process: Process::current(),
            is_stopped: AtomicBool::new(false),
            reason: OnceLock::new(),
            sync_failure: OnceLock::new(),
            prepare_wanted: Notify::new(),
            sync_wanted: Notify::new(),
            sync_ended: Signal::new(),
        }
    }

    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    /// Whether [`check`](Self::check) would pass.
    #[inline(always)]
    pub(crate) fn is_running(&self) -> bool {
        self.process.is_current() && !self.is_stopped()
    }

    /// Fails in a forked child. That comes before any lock, which a thread of the parent may have held.
    #[inline]
    pub(crate) fn check_process(&self) -> Result<()> {
        self.process.check("engine")
    }

    /// Fails once the log has been closed, or has failed to write, and in a forked child.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.check_process()?;
        if self.is_stopped() { self.reason.get().cloned().map_or(Ok(()), Err) } else { Ok(()) }
    }

    pub(crate) fn sync_failure(&self) -> Option<Error> {
        self.sync_failure.get().cloned()
    }

    /// Refuses all calls from now on. The first reason given stays.
    pub(crate) fn stop(&self, reason: Error) {
        self.reason.get_or_init(|| reason);
        self.is_stopped.store(true, SeqCst);
        self.prepare_wanted.notify();
        self.sync_wanted.notify();
    }

    /// Fails every ticket that has not completed, and returns the error that they get.
    pub(crate) fn fail_syncs(&self, error: Error) -> Error {
        let error = self.sync_failure.get_or_init(|| error).clone();
        self.sync_ended.notify_all();
        error
    }

    /// Stops the log and its syncs after a failed write, and returns the reason to give.
    #[cold]
    pub(crate) fn fail(&self, cause: &Error) -> Error {
        let kind = if cause.kind() == ErrorKind::Damaged { cause.kind() } else { ErrorKind::Io };
        let error =
            Error::new(kind, format!("{cause}; the engine refuses changes until it is reopened"));
        self.stop(error.clone());
        contain(|| tracing::error!(%error, "the log has failed"));
        self.fail_syncs(error)
    }

    /// Runs work that others wait for. If it panics the log fails, so that they do not wait for ever.
    pub(crate) fn fail_on_panic(&self, work: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            let thread = std::thread::current();
            let text = format!("thread {} has panicked", thread.name().unwrap_or("<unnamed>"));
            self.fail(&Error::new(ErrorKind::Io, text));
            resume_unwind(panic);
        }
    }
}
