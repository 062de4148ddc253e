//! How a server is started.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::Duration;

use leaseq::{Engine, Error, ErrorKind, QueueStore, Result};

use super::access::Users;
use super::broker::Config;
use super::handle::Server;
use super::transport::Limits;
use crate::served::Served;
use crate::tls::ServerTls;

/// Where a server listens unless it is told otherwise: `127.0.0.1:7411`.
pub const DEFAULT_ADDR: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 7411));

/// With less, a quarter of the budget would not hold a chunk of a backup.
const LEAST_MEMORY_BYTES: usize = 8 << 20;

/// The settings of a server, from [`Server::options`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerOptions {
    pub(super) addr: Option<SocketAddr>,
    pub(super) socket: Option<PathBuf>,
    pub(super) metrics: Option<SocketAddr>,
    pub(super) http: Option<SocketAddr>,
    pub(super) users: Option<Users>,
    pub(super) tls: Option<ServerTls>,
    allows_plaintext: bool,
    max_connections: usize,
    max_request_bytes: usize,
    max_unread_bytes: usize,
    max_memory: usize,
    unread_timeout: Duration,
    memory_timeout: Duration,
    stall_timeout: Duration,
    greeting_timeout: Duration,
    shutdown_timeout: Duration,
    backup_timeout: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            addr: None,
            socket: None,
            metrics: None,
            http: None,
            users: None,
            tls: None,
            allows_plaintext: false,
            max_connections: 10_000,
            max_request_bytes: 96 << 20,
            max_unread_bytes: 256 << 20,
            // A quarter of it holds the largest request.
            max_memory: 512 << 20,
            // Both are shorter than the 5 s after which redis-py gives up and sends everything again.
            unread_timeout: Duration::from_secs(2),
            memory_timeout: Duration::from_secs(2),
            stall_timeout: Duration::from_secs(10),
            greeting_timeout: Duration::from_secs(30),
            shutdown_timeout: Duration::from_secs(5),
            backup_timeout: Duration::from_secs(300),
        }
    }
}

impl ServerOptions {
    /// Listens on a TCP address; port 0 takes a free one. An address beyond loopback needs [`users`](Self::users) or a
    /// [`password`](Self::password), and [`tls`](Self::tls) or [`plaintext`](Self::plaintext). With neither this nor a [`socket`](Self::socket), the server
    /// listens on [`DEFAULT_ADDR`].
    pub fn listen(self, addr: SocketAddr) -> Self {
        Self { addr: Some(addr), ..self }
    }

    /// Listens on a Unix socket that only its owner may use. One that a dead server left is replaced.
    pub fn socket(self, path: impl Into<PathBuf>) -> Self {
        Self { socket: Some(path.into()), ..self }
    }

    /// Serves the dashboard at `/`, and `/metrics`, `/healthz` and `/readyz`, from a thread of its own. The users, their
    /// rights and the rules for an address beyond loopback are those of [`listen`](Self::listen).
    pub fn http(self, addr: SocketAddr) -> Self {
        Self { http: Some(addr), ..self }
    }

    /// Serves `/metrics`, `/healthz` and `/readyz` on this address, to anyone who can reach it. The page has
    /// names and counts, and nothing of any message.
    pub fn metrics(self, addr: SocketAddr) -> Self {
        Self { metrics: Some(addr), ..self }
    }

    /// Makes every connection authenticate first, and limits it to its user's rights. Without users or a password, only
    /// this process's user and root may connect.
    pub fn users(self, users: Users) -> Self {
        Self { users: Some(users), ..self }
    }

    /// The short way to one user, `default`, with every right. A password is 1 to 1,024 bytes.
    pub fn password(self, password: impl Into<Vec<u8>>) -> Self {
        self.users(Users::with_password(password))
    }

    /// Speaks TLS on every TCP address, those of HTTP too. The Unix socket stays plain.
    pub fn tls(self, tls: ServerTls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Allows an address beyond loopback without [`tls`](Self::tls), where a proxy or a private network keeps passwords and
    /// messages secret.
    pub fn plaintext(self, allows_plaintext: bool) -> Self {
        Self { allows_plaintext, ..self }
    }

    /// Turns away connections beyond this many, with an error. The default is 10,000. So are those
    /// that would take the last descriptors under the limit on open files, which the engine needs.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// Limits one request, and one transaction. The default of 96 MiB fits the engine's largest batch.
    pub fn max_request_bytes(self, max_request_bytes: usize) -> Self {
        Self { max_request_bytes, ..self }
    }

    /// Sets the budget, in bytes, for what all clients together make the server hold: unfinished
    /// requests, unread replies, open transactions, blocked puts, and deltas that wait for followers.
    /// The default is 512 MiB, and the least is 8 MiB.
    ///
    /// A request that finds no room waits for it, and after [`memory_timeout`](Self::memory_timeout) is
    /// refused as [`Unavailable`](ErrorKind::Unavailable). Requests and replies of up to 4 KiB always
    /// have room. Keep the budget above four times the largest request.
    pub fn max_memory(self, max_memory: usize) -> Self {
        Self { max_memory, ..self }
    }

    /// Sets how long a request waits for room under [`max_memory`](Self::max_memory). The default is 2 s.
    pub fn memory_timeout(self, memory_timeout: Duration) -> Self {
        Self { memory_timeout, ..self }
    }

    /// Sets how long a connection may hold memory while its client neither sends nor reads. After that
    /// it is closed as soon as [`max_memory`](Self::max_memory) is short. The default is 10 s.
    pub fn stall_timeout(self, stall_timeout: Duration) -> Self {
        Self { stall_timeout, ..self }
    }

    /// Limits the replies that are kept for a client that writes a whole pipeline before it reads. The
    /// default is 256 MiB. A client that reads as it goes has at most 4 MiB waiting.
    pub fn max_unread_bytes(self, max_unread_bytes: usize) -> Self {
        Self { max_unread_bytes, ..self }
    }

    /// Sets how long a client at [`max_unread_bytes`](Self::max_unread_bytes) may try to send and read
    /// nothing. Its later requests are then refused, so that it can finish writing. The default is 2 s.
    pub fn unread_timeout(self, unread_timeout: Duration) -> Self {
        Self { unread_timeout, ..self }
    }

    /// Sets how long a connection may take to authenticate, or over a request of HTTP. The default is 30 s.
    pub fn greeting_timeout(self, greeting_timeout: Duration) -> Self {
        Self { greeting_timeout, ..self }
    }

    /// Sets how long a closing connection waits for its client to take the last replies. The default
    /// is 5 s.
    pub fn shutdown_timeout(self, shutdown_timeout: Duration) -> Self {
        Self { shutdown_timeout, ..self }
    }

    /// Sets how long a backup may go without asking for its next chunk. Its connection is then closed,
    /// which frees the segments that it held. The default is 5 minutes.
    pub fn backup_timeout(self, backup_timeout: Duration) -> Self {
        Self { backup_timeout, ..self }
    }

    /// Binds the sockets and serves `engine` from a new thread. The program may go on using the engine.
    ///
    /// # Errors
    /// [`Invalid`](ErrorKind::Invalid) for a bad setting, and [`Io`](ErrorKind::Io) if a socket cannot
    /// be bound. [`Unsupported`](ErrorKind::Unsupported) for TCP without a password, on a system that
    /// cannot say which user connects.
    pub fn start(&self, engine: &Engine) -> Result<Server> {
        self.start_over(engine.clone())
    }

    /// As [`start`](Self::start), over any store. The server keeps nothing of its own, so any number may share a database,
    /// and a receipt from one is good at another. It blocks until the store has answered.
    ///
    /// Only an engine has streams, claims, backups, and the calls that move, edit or drop. Over another store they are
    /// answered as [`Unsupported`](ErrorKind::Unsupported), and a transaction can only put messages into one queue.
    pub fn start_over(&self, store: impl QueueStore + 'static) -> Result<Server> {
        self.check()?;
        let addr = self.addr.or(self.socket.is_none().then_some(DEFAULT_ADDR));
        Server::start(Served::of_store(store)?, Self { addr, ..self.clone() }, None)
    }

    /// Serves the listener of a shared directory, and nothing else.
    pub(crate) fn share(&self, engine: &Engine, listener: &UnixListener) -> Result<Server> {
        let only = Self { max_memory: self.max_memory, ..Self::default() };
        only.check().and_then(|()| Server::start(engine.clone().into(), only, Some(listener)))
    }

    pub(super) fn limits(&self) -> Limits {
        let Self { max_connections, max_request_bytes, .. } = *self;
        let Self { greeting_timeout, shutdown_timeout, unread_timeout, stall_timeout, .. } = *self;
        Limits {
            max_connections,
            max_request_bytes,
            greeting_timeout,
            shutdown_timeout,
            unread_timeout,
            stall_timeout,
            is_shared: false,
        }
    }

    pub(super) fn config(&self) -> Config {
        let Self { max_unread_bytes, max_memory, memory_timeout, backup_timeout, .. } = *self;
        Config { max_unread_bytes, max_memory, memory_timeout, backup_timeout }
    }

    fn check(&self) -> Result<()> {
        let invalid = |text| Err(Error::new(ErrorKind::Invalid, text));
        let limits = [
            ("max_connections", self.max_connections),
            ("max_request_bytes", self.max_request_bytes),
            ("max_unread_bytes", self.max_unread_bytes),
        ];
        if let Some((name, _)) = limits.iter().find(|limit| limit.1 == 0) {
            return invalid(format!("{name} is 0; it must be at least 1"));
        }
        if self.max_memory < LEAST_MEMORY_BYTES {
            let bytes = self.max_memory;
            return invalid(format!("max_memory is {bytes} bytes; it must be at least 8 MiB"));
        }
        self.users.iter().try_for_each(Users::check)?;
        let is_exposed = |addr: &SocketAddr| !addr.ip().to_canonical().is_loopback();
        match self.addr.into_iter().chain(self.http).find(is_exposed) {
            Some(addr) if self.users.is_none() => invalid(format!(
                "{addr} is not a loopback address; set a password or users to listen on it"
            )),
            Some(addr) if self.tls.is_none() && !self.allows_plaintext => invalid(format!(
                "{addr} is not a loopback address; set tls, or allow plaintext on a private network"
            )),
            _ => Ok(()),
        }
    }
}
