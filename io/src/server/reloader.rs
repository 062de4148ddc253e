//! Changing the users and the certificate of a running server.

use std::fmt;
use std::sync::Arc;

use leaseq::{Error, ErrorKind, Result};

use super::access::{Gate, Users};
use super::transport::LoopWaker;
use crate::tls::{ServerTls, TlsSlot};

/// Replaces a server's users or its certificate, from any thread. It comes from [`Server::reloader`](crate::Server::reloader).
#[derive(Clone)]
pub struct ServerReloader {
    pub(super) gate: Arc<Gate>,
    pub(super) tls: Option<TlsSlot>,
    pub(super) waker: Arc<LoopWaker>,
}

impl ServerReloader {
    /// Replaces the users. Those whose password or rights have changed, or who are gone, lose their connections and their
    /// sessions of the dashboard. The others notice nothing.
    ///
    /// # Errors
    /// [`Invalid`](ErrorKind::Invalid) if the server was started without users or a password.
    pub fn set_users(&self, users: &Users) -> Result<()> {
        if self.gate.owner().is_some() {
            return Err(started_without("users"));
        }
        users.check()?;
        self.gate.replace(users);
        self.waker.poll_all();
        Ok(())
    }

    /// Replaces the certificate for new connections. Those that are open go on.
    ///
    /// # Errors
    /// [`Invalid`](ErrorKind::Invalid) if the server was started without TLS.
    pub fn set_tls(&self, tls: ServerTls) -> Result<()> {
        self.tls.as_ref().map(|slot| slot.set(tls)).ok_or_else(|| started_without("TLS"))
    }
}

fn started_without(what: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("the server was started without {what}; restart it to add that"),
    )
}

impl fmt::Debug for ServerReloader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerReloader").finish_non_exhaustive()
    }
}
