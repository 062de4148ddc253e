//! The connections of one store. They are opened as calls need them, and closed when they fail.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};
use std::{panic, thread};

use futures_lite::future;
use leaseq::internal::Delay;
use leaseq::{Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_postgres::Row;
use tokio_postgres::config::{LoadBalanceHosts, SslMode, TargetSessionAttrs};

use super::address::{Address, Server};
use super::clutter::Clutter;
use super::connection::Connection;
use super::failure::{Failure, bad_url};
use super::listener::Listener;
use super::query::{Effect, Query};
use super::reminder::Reminders;
use super::schema::{self, FORMAT};
use super::store::PostgresOptions;
use super::tls::Tls;
use super::vacuum::Vacuum;
use crate::pool::IdleConnections;

/// Longer than the slow poll of a waiting receive, or each would connect anew.
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);

pub(super) struct Pool {
    pub(super) address: Address,
    tls: Tls,
    pub(super) reply_timeout: Duration,
    /// One for each connection that may be in use. Callers get them in turn.
    permits: Semaphore,
    idle: IdleConnections<Connection>,
    pub(super) vacuum: Vacuum,
    pub(super) listener: Listener,
    pub(super) clutter: Clutter,
    pub(super) reminders: Reminders,
}

impl Pool {
    /// Connects once, and creates or migrates the tables.
    pub(super) fn open(mut address: Address, options: &PostgresOptions) -> Result<Self> {
        let Address { config, servers, settings } = &mut address;
        let tls = Tls::load(settings, config, servers.iter().any(Server::is_tcp))?;
        if tls.checks_name() && servers.iter().any(|server| server.is_tcp() && !server.has_name) {
            return Err(bad_url("sslmode=verify-full needs a host to check, beside hostaddr"));
        }
        // A standby lags, so it may show a dedupe key that has been freed. An enqueue would then drop a
        // new message as a duplicate.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        let (reply_timeout, permits) = (options.reply_timeout, Semaphore::new(options.connections));
        let (idle, vacuum) =
            (IdleConnections::new(options.connections, MAX_IDLE_TIME), Vacuum::default());
        let pool = Self {
            address,
            tls,
            reply_timeout,
            permits,
            idle,
            vacuum,
            listener: Listener::new(),
            clutter: Clutter::default(),
            reminders: Reminders::new(),
        };
        pool.off_runtime(|| {
            let connection = pool.connect()?;
            let prepared =
                connection.call(async |client| schema::prepare(client, reply_timeout).await);
            prepared
                .map_err(|failure| pool.explain("create or migrate the tables of", &failure))?;
            pool.check_format(connection).map(|connection| pool.idle.put(connection))
        })?;
        Ok(pool)
    }

    pub(super) fn run(&self, query: Query) -> Result<Vec<Row>> {
        self.off_runtime(|| {
            let _permit = self.permit()?;
            let (connection, start) = (self.take()?, Instant::now());
            let rows = loop {
                match connection.query(&query) {
                    Ok(rows) => break rows,
                    Err(failure) if !failure.is_contention() => {
                        return Err(self.fail(&query, &failure));
                    }
                    Err(_) if query.effect == Effect::Write => break Vec::new(),
                    Err(_) if start.elapsed() < self.reply_timeout => {}
                    Err(failure) => return Err(self.explain("use", &failure)),
                }
            };
            self.idle.put(connection);
            Ok(rows)
        })
        .map_err(leaseq::internal::from_database)
    }

    /// Tokio panics if a thread that runs one runtime's tasks drives another.
    fn off_runtime<T: Send>(&self, call: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if Handle::try_current().is_err() {
            return call();
        }
        thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, call) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
            Err(error) => Err(self.explain("use", &Failure::System(error))),
        })
    }

    fn permit(&self) -> Result<SemaphorePermit<'_>> {
        let too_late = async {
            Delay::new(self.reply_timeout).await;
            None
        };
        let permit = future::or(async { self.permits.acquire().await.ok() }, too_late);
        future::block_on(permit).ok_or_else(|| {
            let Self { address, reply_timeout, .. } = self;
            let why = format!("no connection came free in {reply_timeout:?}; try again later");
            Error::new(ErrorKind::Unavailable, format!("cannot use {address}: {why}"))
        })
    }

    fn take(&self) -> Result<Connection> {
        self.idle.take(Connection::is_open).map_or_else(|| self.check_format(self.connect()?), Ok)
    }

    /// Tries each address of each server in turn, until one accepts or refuses the login. The error is the last one's.
    pub(super) fn connect(&self) -> Result<Connection> {
        let mut outcome = Err(bad_url("its hosts have no address"));
        for server in self.in_order(self.address.servers.iter().collect()) {
            let unknown = |error| self.explain("look up", &Failure::System(error));
            for place in server.resolve().map_or_else(
                |error| vec![Err(unknown(error))],
                |all| self.in_order(all).into_iter().map(Ok).collect(),
            ) {
                outcome = place.and_then(|place| self.connect_to(&place));
                if !outcome.as_ref().is_err_and(Error::is_retryable) {
                    return outcome;
                }
            }
        }
        outcome
    }

    fn in_order<T>(&self, all: Vec<T>) -> Vec<T> {
        let (mut numbered, random): (Vec<_>, _) =
            (all.into_iter().enumerate().collect(), RandomState::new());
        if self.address.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            numbered.sort_by_key(|(index, _)| random.hash_one(index));
        }
        numbered.into_iter().map(|(_, item)| item).collect()
    }

    fn connect_to(&self, server: &Server) -> Result<Connection> {
        let mut config = self.address.config_for(server);
        // The driver limits only the wait for each socket, and not the greeting that follows.
        let limit = config.get_connect_timeout().copied().unwrap_or(self.reply_timeout);
        let mut open = |mode| {
            Connection::open(config.ssl_mode(mode), &self.tls.connector, limit, self.reply_timeout)
        };
        let (mode, fallback) =
            if server.is_tcp() { self.tls.attempts() } else { (SslMode::Disable, None) };
        open(mode).or_else(|failure| {
            let error = self.explain("connect to", &failure);
            let Some(mode) = fallback.filter(|_| failure.may_depend_on_tls()) else {
                return Err(error);
            };
            let how = if mode == SslMode::Disable { "without" } else { "with" };
            open(mode).map_err(|failure| {
                let second = failure.explain(format_args!("connect {how} TLS either"));
                Error::new(second.kind(), format!("{error}; {second}"))
            })
        })
    }

    fn check_format(&self, connection: Connection) -> Result<Connection> {
        let found = connection.call(schema::format).map_err(|it| self.explain("use", &it))?;
        let (kind, why) = match found {
            Some(FORMAT) => return connection.made_own().map_err(|it| self.explain("use", &it)),
            Some(newer) if newer > FORMAT => (
                ErrorKind::NewerFormat,
                format!(
                    "its tables have format {newer}, and this leaseq knows {FORMAT}; upgrade leaseq"
                ),
            ),
            _ => (ErrorKind::Damaged, "the table leaseq_store names no format; restore it".into()),
        };
        Err(Error::new(kind, format!("cannot use {}: {why}", self.address)))
    }

    /// Explains a failed query, and closes the idle connections: they likely lead to the same server,
    /// which has gone or become a standby.
    fn fail(&self, query: &Query, failure: &Failure) -> Error {
        self.idle.clear();
        self.listener.doubt();
        let error = self.explain("use", failure);
        let is_certain = query.effect == Effect::Read || failure.is_refusal();
        if is_certain { error } else { error.with_unknown_outcome() }
    }

    pub(super) fn explain(&self, verb: &str, failure: &Failure) -> Error {
        failure.explain(format_args!("{verb} {}", self.address))
    }
}
