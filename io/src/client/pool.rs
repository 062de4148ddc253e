//! The connections of one client: idle ones, new ones, and the pace of reconnecting.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{io, thread};

use leaseq::admission::Backoff;
use leaseq::internal::features_without;
use leaseq::{Durability, Error, ErrorKind, QueueFeatures, Result};

use super::connection::{Connection, Endpoint};
use super::options::ClientOptions;
use super::request::Request;
use super::{interrupt, rows};
use crate::pool::IdleConnections;
use crate::resp::{OTHER_USER, TLS_ONLY, Value};
use crate::tls::explain;

/// Connections beyond these are closed when their call ends.
const MAX_IDLE: usize = 64;
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
const RECONNECT: Backoff =
    Backoff::exponential(Duration::from_millis(4), Duration::from_millis(500));
/// A shared directory has its next owner within milliseconds.
const REATTACH: Backoff = Backoff::exponential(Duration::from_millis(1), Duration::from_millis(20));

pub(super) struct Pool {
    pub(super) endpoint: Endpoint,
    pub(super) options: ClientOptions,
    idle: IdleConnections<Connection>,
    is_closed: AtomicBool,
    /// As the first greeting has told them.
    pub(super) features: OnceLock<QueueFeatures>,
}

/// What is left of one call's reconnect timeout, which runs from its first failure.
pub(crate) struct WaitLimit {
    backoff: Backoff,
    limit: Duration,
    first_failure: Option<Instant>,
    failures: u32,
}

impl Pool {
    pub(super) fn open(endpoint: Endpoint, options: ClientOptions) -> Result<Self> {
        let pool = Self {
            endpoint,
            options,
            idle: IdleConnections::new(MAX_IDLE, MAX_IDLE_TIME),
            is_closed: AtomicBool::new(false),
            features: OnceLock::new(),
        };
        pool.give_back(pool.connect()?);
        Ok(pool)
    }

    pub(super) fn wait_limit(&self) -> WaitLimit {
        let backoff = if self.is_shared() { REATTACH } else { RECONNECT };
        WaitLimit { backoff, ..WaitLimit::for_an_owner(self.options.reconnect_timeout) }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.options.shared.is_some()
    }

    /// An idle connection, or a new one.
    pub(super) fn take(&self, wait_limit: &mut WaitLimit) -> Result<Connection> {
        loop {
            self.check_open()?;
            if let Some(idle) = self.idle.take(Connection::is_usable) {
                return Ok(idle);
            }
            let (began, connected) = (Instant::now(), self.connect());
            if self.is_shared() {
                wait_limit.excuse_wait(began, self.options.connect_timeout);
            }
            match connected {
                // A socket that root has just made refuses the directory's own user for a moment.
                Err(error) if (error.is_retryable() || self.is_shared()) && wait_limit.pause() => {}
                connected => return connected,
            }
        }
    }

    /// Keeps a connection on which no reply is owed.
    pub(super) fn give_back(&self, connection: Connection) {
        self.idle.put(connection);
        if self.is_closed.load(SeqCst) {
            self.forget_idle();
        }
    }

    /// Makes every call fail when it next needs a connection.
    pub(super) fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.forget_idle();
    }

    pub(super) fn check_open(&self) -> Result<()> {
        if self.is_closed.load(SeqCst) { Err(crate::any::closed()) } else { Ok(()) }
    }

    /// Closes the idle connections, since whatever broke another has likely broken them.
    pub(super) fn forget_idle(&self) {
        self.idle.clear();
    }

    fn connect(&self) -> Result<Connection> {
        let ClientOptions { user, password, connect_timeout, reply_timeout, .. } = &self.options;
        let mut hello = Request::new("HELLO").with("3");
        if let Some(password) = password {
            hello = hello.with("AUTH").with(user).with(password);
        }
        let greet = || {
            let mut connection =
                Connection::open(&self.endpoint, *connect_timeout, *reply_timeout)?;
            // A server that turns a connection away says why and closes it, maybe before this is sent.
            let greeting = match connection.send(&hello) {
                Ok(()) => connection.receive(*connect_timeout)?,
                Err(error) => connection
                    .receive(Duration::ZERO)
                    .map_err(|it| explain(&it).map_or(error, |_| it))?,
            };
            io::Result::Ok((connection, greeting))
        };
        let failed =
            |kind, why| Error::new(kind, format!("cannot connect to {}: {why}", self.endpoint));
        let (mut connection, greeting) = greet().map_err(|error| match (&self.endpoint, error.kind()) {
            (Endpoint::Unix(_), io::ErrorKind::PermissionDenied) => {
                let advice = "a socket admits only the server's own user and root; connect as one \
                              of them, or over TCP with a password";
                failed(ErrorKind::Invalid, format!("{error}; {advice}"))
            }
            _ => match explain(&error) {
                Some(cause) => failed(ErrorKind::Invalid, cause),
                None => failed(ErrorKind::Unavailable, format!("{error}; check that leaseq is serving there")),
            },
        })?;
        if let Some((kind, why)) = refusal(&greeting, password.is_some()) {
            return Err(failed(kind, why.to_owned()));
        }
        self.features.get_or_init(|| {
            features_without(greeting.field("lacks").and_then(Value::as_str).unwrap_or_default())
        });
        if self.options.shared == Some(Durability::Disk) {
            let is_disk = self.call_on(&mut connection, &Request::new("INFO"), rows::is_disk);
            connection.must_sync =
                !is_disk.map_err(|it| failed(ErrorKind::Unavailable, it.to_string()))?;
        }
        Ok(connection)
    }
}

impl WaitLimit {
    pub(crate) fn for_an_owner(limit: Duration) -> Self {
        Self { backoff: REATTACH, limit, first_failure: None, failures: 0 }
    }

    /// Leaves out the time since `began`, which an owner that listened has spent opening or closing, unless that was all
    /// of `timeout`.
    pub(crate) fn excuse_wait(&mut self, began: Instant, timeout: Duration) {
        let waited = Some(began.elapsed()).filter(|&waited| waited < timeout).unwrap_or_default();
        self.first_failure = self.first_failure.map(|at| at + waited);
    }

    /// Waits before another try. False, at once, if the time is up or the call is interrupted.
    pub(crate) fn pause(&mut self) -> bool {
        if interrupt::check().is_err() {
            return false;
        }
        let spent = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        let left = self.limit.saturating_sub(spent);
        self.failures = self.failures.saturating_add(1);
        thread::sleep(self.backoff.delay(self.failures).min(left));
        !left.is_zero()
    }
}

/// Why a greeting is no welcome. The peer's words are never passed on: they may quote the password.
fn refusal(greeting: &Value, has_password: bool) -> Option<(ErrorKind, &'static str)> {
    if greeting.field("server").and_then(Value::as_str) == Some("leaseq") {
        return None;
    }
    let error = if let Value::Error(text) = greeting { text.as_str() } else { "" };
    Some(match (error.split(' ').next(), has_password) {
        (Some("NOAUTH"), _) if error.ends_with(OTHER_USER) => (ErrorKind::Invalid, OTHER_USER),
        (Some("ERR"), _) if error.ends_with(TLS_ONLY) => {
            (ErrorKind::Invalid, "it speaks only TLS; give its CA file")
        }
        (Some("CLOSED"), _) => (ErrorKind::Unavailable, "it is shutting down"),
        (Some("UNAVAILABLE"), _) => (
            ErrorKind::Unavailable,
            "it is at its limit of connections or of logins; try again later",
        ),
        (Some("NOAUTH"), false) => (ErrorKind::Invalid, "it needs a password"),
        (Some("NOAUTH" | "TOOLARGE"), true) => {
            (ErrorKind::Invalid, "the password is wrong, or there is no such user")
        }
        (Some("ERR"), true) => {
            (ErrorKind::Invalid, "it has no password, or is no leaseq server; connect without one")
        }
        _ => (ErrorKind::Invalid, "it is no leaseq server; check the address"),
    })
}
