//! Keeping descriptors back from sockets.
//!
//! The engine opens a file for each new segment, and a put fails if it cannot. The system always gives
//! out the lowest free number, so a server that closes every socket numbered above a ceiling keeps the
//! numbers above it free. That needs no count, and holds whatever else the program has open.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::process::{Resource, getrlimit};

/// A socket's number must be below the ceiling of its kind.
#[derive(Clone, Copy)]
pub(super) struct Ceilings {
    /// Lower than `http`, so that a server at its limit can still be watched.
    pub(super) connections: u64,
    pub(super) http: u64,
}

impl Ceilings {
    /// Asks the system each time, since the limit can be changed while the server runs.
    pub(super) fn now() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let http = limit.saturating_sub((limit / 8).clamp(8, 32));
        Self { connections: http.saturating_sub((limit / 16).clamp(1, 16)), http }
    }
}

pub(crate) fn has_room_for_http(socket: impl AsFd) -> bool {
    number(socket) < Ceilings::now().http
}

pub(super) fn number(descriptor: impl AsFd) -> u64 {
    descriptor.as_fd().as_raw_fd() as u64
}

/// The number that the next socket would get. It is found by copying `any` open descriptor.
pub(super) fn lowest_free(any: impl AsFd) -> io::Result<u64> {
    any.as_fd().try_clone_to_owned().map(number)
}
