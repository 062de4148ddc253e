//! One process's part in a shared directory: owning it, or attached and ready to take over.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use leaseq::admission::Backoff;
use leaseq::internal::{Mutex, NotInherited, spawn};
use leaseq::{Engine, EngineOptions, Error, ErrorKind, Result};

use super::options::{Reached, SharedOptions};
use super::owner::{Owner, socket_path};
use crate::any::Route;
use crate::client::Client;
use crate::server::ServerOptions;
use crate::unix_socket;

/// A killed owner's connections may end a moment before its lock does.
const RETRY: Backoff = Backoff::exponential(Duration::from_millis(1), Duration::from_secs(1));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Member {
    /// `None` if it has owned the directory from its open.
    client: Option<Client>,
    seat: Arc<Seat>,
    watcher: Mutex<Option<JoinHandle<()>>>,
}

/// What a member shares with its watcher.
#[derive(Default)]
struct Seat {
    /// Set once. An owner stays one until it is closed.
    engine: OnceLock<Engine>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    owner: Option<Owner>,
    /// The connection whose end the watcher waits for.
    watched: Option<Arc<NotInherited<UnixStream>>>,
    /// Why the latest takeover has failed, unless another process has been quicker.
    failure: Option<Error>,
    is_closed: bool,
}

impl Member {
    pub(super) fn join(directory: &Path, options: &SharedOptions) -> Result<Self> {
        let seat = Arc::<Seat>::default();
        let (client, watcher) = match options
            .reach(directory, || seat.own(directory, &options.engine))?
        {
            Reached::Own(()) => (None, None),
            Reached::Attached(client) => {
                let (seat, directory, options) =
                    (seat.clone(), directory.into(), options.engine.clone());
                let watcher = spawn("leaseq-standby", move || seat.watch(directory, options));
                let failed =
                    |error| Error::new(ErrorKind::Io, format!("cannot start a thread: {error}"));
                (Some(client), Some(watcher.map_err(failed)?))
            }
        };
        Ok(Self { client, seat, watcher: Mutex::new(watcher) })
    }

    #[inline]
    pub(crate) fn route(&self) -> Route<'_> {
        match (self.seat.engine.get(), &self.client) {
            (Some(engine), _) => Route::Engine(engine),
            (None, Some(client)) => Route::Server(client),
            (None, None) => unreachable!("a join ends in an engine or a client"),
        }
    }

    pub(crate) fn has_ever_attached(&self) -> bool {
        self.client.is_some()
    }

    /// Adds to the error of a call that has found no owner why this process is not it.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match &self.seat.state.lock().failure {
            Some(cause)
                if error.kind() == ErrorKind::Unavailable && !error.is_outcome_unknown() =>
            {
                Error::new(
                    cause.kind(),
                    format!("the owner has gone, and taking over has failed: {cause}"),
                )
            }
            _ => error,
        }
    }

    pub(crate) fn close(&self) -> Result<()> {
        // Held to the end, so that a second close returns no sooner than the first.
        let mut watcher = self.watcher.lock();
        let mut state = self.seat.state.lock();
        state.is_closed = true;
        state.watched.take().map(|watched| watched.shutdown(Shutdown::Both));
        drop(state);
        if let Some(watcher) = watcher.take() {
            watcher.thread().unpark();
            let _ = watcher.join();
        }
        self.client.iter().for_each(Client::close);
        let owner = self.seat.state.lock().owner.take();
        owner.map_or(Ok(()), Owner::close)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "a shared directory was not closed cleanly");
        }
    }
}

impl Seat {
    fn own(&self, directory: &Path, options: &EngineOptions) -> Result<()> {
        let owner = Owner::start(directory, options, &ServerOptions::default())?;
        self.engine.get_or_init(|| owner.engine().clone());
        self.state.lock().owner = Some(owner);
        Ok(())
    }

    /// Runs until this process owns the directory, or the member is closed.
    fn watch(&self, directory: PathBuf, options: EngineOptions) {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            self.outlast_owner(&directory);
            if self.state.lock().is_closed {
                return;
            }
            failures = if began.elapsed() > RETRY.delay(failures + 1) { 1 } else { failures + 1 };
            // An open would make a new, empty one.
            let gone =
                || Error::new(ErrorKind::Io, format!("directory {directory:?} has been removed"));
            let outcome =
                if directory.exists() { self.own(&directory, &options) } else { Err(gone()) };
            let failure = outcome.clone().err().filter(|error| error.kind() != ErrorKind::Locked);
            self.state.lock().failure = failure;
            if outcome.is_ok() {
                return tracing::info!(?directory, "this process has taken over");
            }
            thread::park_timeout(RETRY.delay(failures));
        }
    }

    /// Returns once nobody serves the directory's socket any more, or the member is closed.
    fn outlast_owner(&self, directory: &Path) {
        let Ok(stream) = unix_socket::connect(&socket_path(directory), CONNECT_TIMEOUT) else {
            return;
        };
        let (stream, mut state) = (Arc::new(stream), self.state.lock());
        if !state.is_closed {
            (state.watched, state.failure) = (Some(stream.clone()), None);
            drop(state);
            // A reset ends it as well as a close.
            let _ = io::copy(&mut &**stream, &mut io::sink());
            self.state.lock().watched = None;
        }
    }
}
