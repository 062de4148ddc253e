//! How a shared directory is opened.

use std::path::Path;
use std::time::{Duration, Instant};

use leaseq::internal::checked_durability;
use leaseq::{EngineOptions, Error, ErrorKind, Result};

use super::handle::SharedEngine;
use super::member::Member;
use super::owner::socket_path;
use crate::any::{AnyStore, Place};
use crate::client::{Client, WaitLimit};

/// How long an owner that listens may take to read its log, or to close it.
const OPENING_TIME: Duration = Duration::from_secs(10 * 60);
/// How long a call waits for somebody to listen again.
const TAKEOVER_TIME: Duration = Duration::from_secs(10);

/// The settings of a shared engine, from [`SharedEngine::options`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SharedOptions {
    pub(super) engine: EngineOptions,
    lock_timeout: Duration,
}

/// What [`SharedOptions::reach`] has got.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Reached<T> {
    Own(T),
    Attached(Client),
}

impl Default for SharedOptions {
    fn default() -> Self {
        Self { engine: EngineOptions::default(), lock_timeout: Duration::from_secs(5) }
    }
}

impl SharedOptions {
    /// Sets the engine's options, for whenever this process is the owner.
    ///
    /// [`Durability::Disk`](leaseq::Durability::Disk) holds for its changes under any owner.
    /// [`release_leases`](EngineOptions::release_leases) is ignored, since other processes may hold them.
    pub fn engine(self, options: EngineOptions) -> Self {
        Self { engine: options.release_leases(false), ..self }
    }

    /// Sets how long an open waits for a directory whose holder does not share it. The default is 5 s.
    pub fn lock_timeout(self, lock_timeout: Duration) -> Self {
        Self { lock_timeout, ..self }
    }

    /// Attaches to the owner of `directory`, or else becomes it. The directory is created if need be.
    ///
    /// # Errors
    /// Those of [`EngineOptions::open`]. It is [`Locked`](ErrorKind::Locked) if a plain `Engine` has it open.
    pub fn open(&self, directory: impl AsRef<Path>) -> Result<SharedEngine> {
        // A takeover must find it after a change of the working directory. An empty path is left to the engine to refuse.
        let directory = std::path::absolute(&directory).unwrap_or(directory.as_ref().into());
        let options = self.clone();
        AnyStore::opened_by(move || Member::join(&directory, &options).map(Place::Shared))
            .map(SharedEngine)
    }

    /// For the `leaseq` binary: attaches, or else runs `own`, and goes on trying both while that fails as `Locked`.
    #[doc(hidden)]
    pub fn reach<T>(
        &self,
        directory: &Path,
        mut own: impl FnMut() -> Result<T>,
    ) -> Result<Reached<T>> {
        if directory.as_os_str().is_empty() {
            return own().map(Reached::Own);
        }
        let (durability, socket) = (checked_durability(&self.engine)?, socket_path(directory));
        let client =
            Client::options().connect_timeout(OPENING_TIME).reconnect_timeout(TAKEOVER_TIME);
        let mut wait_limit = WaitLimit::for_an_owner(self.lock_timeout);
        loop {
            let began = Instant::now();
            let refusal = match client.clone().attach(socket.clone(), durability) {
                Ok(client) => return Ok(Reached::Attached(client)),
                Err(refusal) => refusal,
            };
            wait_limit.excuse_wait(began, OPENING_TIME);
            match own() {
                Err(error) if error.kind() != ErrorKind::Locked => return Err(error),
                Err(_) if wait_limit.pause() => {}
                Err(locked) if !refusal.is_retryable() => {
                    return Err(Error::new(ErrorKind::Locked, format!("{locked}; {refusal}")));
                }
                outcome => return outcome.map(Reached::Own),
            }
        }
    }
}
