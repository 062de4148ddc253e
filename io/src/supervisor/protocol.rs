//! What a worker and its guard say to each other: a line of JSON for each message.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::{Add, Sub};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The only argument of a guard.
pub(super) const GUARD_ARGUMENT: &str = "--guard-jobs";
/// What `ps` calls a guard. It lacks "leaseq", so that `pkill -9 leaseq` leaves the guards to clean up.
pub(super) const GUARD_NAME: &str = "job-guard";
/// From SIGTERM to SIGKILL.
pub(super) const TIME_TO_END: Duration = Duration::from_secs(2);

/// A time on a clock that all processes share, and that runs on while the machine is suspended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Uptime(Duration);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// The payload's bytes follow.
    Start(Start),
    Renew {
        kill_at: Uptime,
    },
    /// Send SIGTERM, and SIGKILL after [`TIME_TO_END`].
    End,
}

/// How the variables of a message's headers begin. A job inherits none of those.
pub(crate) const HEADER_PREFIX: &str = "LEASEQ_HEADER_";

/// How to run the program for one message.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) words: Vec<OsString>,
    pub(crate) variables: Vec<(String, OsString)>,
    /// Whether the payload is among the words. Standard input is then empty.
    pub(crate) has_payload: bool,
    pub(crate) sharing: Sharing,
}

/// Who else writes to the worker's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sharing {
    Alone,
    OtherJobs,
    /// A line of progress on the terminal, and maybe other jobs.
    Progress,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) invocation: Invocation,
    /// The soft limit on open files that the worker was given.
    pub(super) open_files: Option<u64>,
    pub(super) payload_bytes: usize,
    /// Shortly before the lease lapses.
    pub(super) kill_at: Uptime,
}

/// A guard sends each at most once in an attempt, so a worker that is not reading cannot block it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Report {
    Started {
        pid: i32,
    },
    /// The guard got a signal that is meant to stop the worker.
    Signalled,
    /// The program has been stopped for a while.
    Stopped,
    /// Some process has outlived SIGKILL for a while.
    Lingering,
    /// Nothing of the attempt runs. With `is_last` the guard takes no other.
    Ended {
        ending: Ending,
        is_last: bool,
        /// The end of the program's standard error.
        last_words: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Ending {
    /// The program ended by itself, with this wait status, and all its output is written.
    Exited(i32),
    /// By [`Order::End`]. It `was_held_up` by Ctrl-Z, or by a reader that took none of its output.
    Ordered { was_held_up: bool },
    /// [`Start::kill_at`] came with no renewal.
    Unrenewed,
    /// It stayed stopped for the length of a lease.
    StayedStopped,
    /// Its surroundings failed it, in a way that may pass.
    Hindered(String),
    /// Its surroundings failed it, and would fail every other job too.
    Blocked(String),
    /// The system has no room for the arguments and the variables of this message.
    TooLong,
}

impl Ending {
    /// `action` completes "cannot ...".
    pub(super) fn of_error(action: &str, error: &io::Error) -> Self {
        let shortages = [Errno::AGAIN, Errno::NOMEM, Errno::MFILE, Errno::NFILE, Errno::TXTBSY];
        let cause = format!("cannot {action}: {error}");
        match Errno::from_io_error(error) {
            Some(errno) if shortages.contains(&errno) => Self::Hindered(cause),
            _ => Self::Blocked(cause),
        }
    }
}

/// One end of the socket between a worker and a guard.
pub(super) struct Link(BufReader<UnixStream>);

impl Link {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub(super) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.send_bytes(&line)
    }

    pub(super) fn send_bytes(&self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_ref().write_all(bytes)
    }

    /// The next message, or none once `timeout` has passed, a signal has come or `other` is readable.
    /// Fails if the other end has closed.
    pub(super) fn receive<T: DeserializeOwned>(
        &mut self,
        timeout: Duration,
        other: Option<BorrowedFd<'_>>,
    ) -> io::Result<Option<T>> {
        if self.0.buffer().is_empty() {
            let sources = [self.0.get_ref().as_fd()].into_iter().chain(other);
            let mut sources: Vec<_> =
                sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            match poll(&mut sources, Timespec::try_from(timeout).ok().as_ref()) {
                Ok(_) if !sources[0].revents().is_empty() => {}
                Ok(_) | Err(Errno::INTR) => return Ok(None),
                Err(errno) => return Err(errno.into()),
            }
        }
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        Ok(Some(serde_json::from_slice(&line)?))
    }

    /// Reads `count` bytes that follow a message, and hands them to `take` piece by piece.
    pub(super) fn receive_bytes(
        &mut self,
        mut count: usize,
        mut take: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let mut buffer = vec![0; count.min(256 << 10)];
        while count > 0 {
            let piece = &mut buffer[..count.min(256 << 10)];
            self.0.read_exact(piece)?;
            take(piece);
            count -= piece.len();
        }
        Ok(())
    }
}

impl Uptime {
    pub(super) const NEVER: Self = Self(Duration::MAX);

    pub(super) fn now() -> Self {
        #[cfg(target_os = "linux")]
        let time = clock_gettime(ClockId::Boottime);
        #[cfg(not(target_os = "linux"))]
        let time = clock_gettime(ClockId::Monotonic);
        Self(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    pub(super) fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Uptime {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub<Duration> for Uptime {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span))
    }
}
