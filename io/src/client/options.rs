//! How a client connects.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leaseq::{Durability, Error, ErrorKind, Result};

use super::connection::Endpoint;
use super::handle::Client;
use super::pool::Pool;
use crate::tls::ClientTls;

/// The settings of a client, from [`Client::options`].
#[derive(Clone)]
#[must_use]
pub struct ClientOptions {
    pub(super) user: String,
    pub(super) password: Option<Vec<u8>>,
    has_tls: bool,
    tls_ca: Option<PathBuf>,
    tls_identity: Option<(PathBuf, PathBuf)>,
    pub(super) connect_timeout: Duration,
    pub(super) reply_timeout: Duration,
    pub(super) reconnect_timeout: Duration,
    /// For the socket of a shared directory: the durability that this process has asked for.
    pub(super) shared: Option<Durability>,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            user: "default".into(),
            password: None,
            has_tls: false,
            tls_ca: None,
            tls_identity: None,
            connect_timeout: Duration::from_secs(5),
            reply_timeout: Duration::from_secs(30),
            reconnect_timeout: Duration::from_secs(5),
            shared: None,
        }
    }
}

impl ClientOptions {
    /// Authenticates every connection. No error and no `Debug` output shows the password.
    pub fn password(self, password: impl Into<Vec<u8>>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    /// Says whose password it is. The default is `default`, the user of a server that has one password.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: user.into(), ..self }
    }

    /// Speaks TLS over TCP, and trusts the system's authorities. The server's certificate must name the host of the address.
    pub fn tls(self) -> Self {
        Self { has_tls: true, ..self }
    }

    /// As [`tls`](Self::tls), but trusts only the certificates of this PEM file.
    pub fn tls_ca(self, path: impl Into<PathBuf>) -> Self {
        Self { tls_ca: Some(path.into()), ..self.tls() }
    }

    /// Speaks TLS, and shows this certificate to a server that asks for one. Both files are PEM.
    pub fn tls_identity(self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { tls_identity: Some((cert.into(), key.into())), ..self.tls() }
    }

    /// Limits the wait for a connection to one address, and again for the server's greeting. The
    /// default is 5 s. Looking up a host's name takes as long as the system's resolver allows.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Fails a call once the server has been silent for this long, on top of the time that a receive
    /// was told to wait. The default is 30 s.
    pub fn reply_timeout(self, reply_timeout: Duration) -> Self {
        Self { reply_timeout, ..self }
    }

    /// Sets how long a call goes on trying to reach a server that is gone. The default is 5 s. With
    /// zero, a call connects once and nothing is ever repeated.
    pub fn reconnect_timeout(self, reconnect_timeout: Duration) -> Self {
        Self { reconnect_timeout, ..self }
    }

    /// Connects over TCP to `HOST:PORT`, and blocks until the server has answered. It tries once.
    ///
    /// # Errors
    /// [`Invalid`](ErrorKind::Invalid) for a bad address, setting, password or certificate, and
    /// [`Unavailable`](ErrorKind::Unavailable) if the server cannot be reached.
    pub fn connect(&self, addr: impl fmt::Display) -> Result<Client> {
        let addr = addr.to_string();
        let is_port = |port: &str| port.parse::<u16>().is_ok();
        if addr.contains(['@', '/']) || !addr.rsplit_once(':').is_some_and(|it| is_port(it.1)) {
            // The text is not repeated: a URL may hold a password.
            let text = "a server's address must read HOST:PORT, such as 127.0.0.1:7411";
            return Err(Error::new(ErrorKind::Invalid, text));
        }
        let host = addr.rsplit_once(':').unwrap_or_default().0;
        let tls = || ClientTls::new(host, self.tls_ca.as_deref(), self.tls_identity.as_ref());
        let tls = self.has_tls.then(tls).transpose()?;
        self.start(Endpoint::Tcp(addr, tls))
    }

    /// Connects to a Unix socket, which has no TLS, and is otherwise like [`connect`](Self::connect).
    pub fn connect_socket(&self, path: impl Into<PathBuf>) -> Result<Client> {
        self.start(Endpoint::Unix(path.into()))
    }

    /// Connects to whichever process owns a shared directory.
    pub(crate) fn attach(self, socket: PathBuf, durability: Durability) -> Result<Client> {
        Self { shared: Some(durability), ..self }.connect_socket(socket)
    }

    fn start(&self, endpoint: Endpoint) -> Result<Client> {
        let timeouts =
            [("connect_timeout", self.connect_timeout), ("reply_timeout", self.reply_timeout)];
        if let Some((name, _)) = timeouts.iter().find(|it| it.1 < Duration::from_millis(1)) {
            return Err(Error::new(ErrorKind::Invalid, format!("{name} must be at least 1 ms")));
        }
        Ok(Client { pool: Arc::new(Pool::open(endpoint, self.clone())?) })
    }
}

impl fmt::Debug for ClientOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientOptions")
            .field("user", &self.user)
            .field("has_tls", &self.has_tls)
            .field("has_password", &self.password.is_some())
            .field("connect_timeout", &self.connect_timeout)
            .field("reply_timeout", &self.reply_timeout)
            .field("reconnect_timeout", &self.reconnect_timeout)
            .finish()
    }
}
