//! Whether a connection that has been accepted is served, and what it is told if not.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::rc::Rc;

use super::descriptors::{self, Ceilings};
use super::limits::Limits;
use super::reactor::Reactor;
use super::socket::{OwnStream, Socket};
use super::{connection, peer};
use crate::resp::{Encoder, OTHER_USER};
use crate::server::broker::Broker;
use crate::tls::TlsSlot;

/// With TLS a refusal needs a handshake, and so keeps its socket for a while. Any more are closed in silence.
const MAX_REFUSING: u64 = 8;

pub(super) struct Accepted {
    pub(super) stream: OwnStream,
    pub(super) peer: Option<SocketAddr>,
    /// The user of this machine who has connected, if that is known.
    pub(super) user: Option<u32>,
}

/// What one listener does with its connections.
pub(super) struct Admission {
    pub(super) reactor: Rc<Reactor>,
    pub(super) broker: Rc<Broker>,
    pub(super) limits: Limits,
    pub(super) tls: Option<TlsSlot>,
    /// How many descriptors the program had open before any connection.
    pub(super) own_descriptors: u64,
}

impl Admission {
    /// The option, or fewer if the limit on open files has no room for that many.
    pub(super) fn max_connections(&self, ceilings: Ceilings) -> usize {
        let room = ceilings.connections.saturating_sub(self.own_descriptors);
        self.limits.max_connections.min(room.try_into().unwrap_or(usize::MAX))
    }

    /// Starts a task for the connection, or else closes it.
    pub(super) fn admit(&self, accepted: Accepted) -> io::Result<()> {
        let ceilings = Ceilings::now();
        if let Some((word, text)) = self.refusal(&accepted, ceilings) {
            return self.turn_away(accepted.stream, Encoder::new().error(word, &text).as_bytes());
        }
        let (Accepted { mut stream, peer, .. }, tls) =
            (accepted, self.tls.as_ref().map(TlsSlot::get));
        let limits = Limits { max_connections: self.max_connections(ceilings), ..self.limits };
        let serve = |socket| connection::serve(socket, peer, tls, self.broker.clone(), limits);
        self.reactor.register(&mut *stream)?.start(|task| serve(Socket::new(stream, task)));
        Ok(())
    }

    /// One try: the connection is closed even if the error does not fit into its socket.
    fn turn_away(&self, mut stream: OwnStream, error: &[u8]) -> io::Result<()> {
        let refusing = &self.broker.traffic().refusing;
        match &self.tls {
            None => drop(stream.write_all(error)),
            Some(tls)
                if refusing.get() < MAX_REFUSING && descriptors::has_room_for_http(&*stream) =>
            {
                let (config, error, counted) = (tls.get(), error.to_vec(), refusing.enter());
                let deadline = self.limits.closing_deadline();
                self.reactor.register(&mut *stream)?.start(|task| async move {
                    let mut socket = Socket::new(stream, task);
                    if socket
                        .start_tls(config, deadline)
                        .await
                        .and_then(|()| socket.write(&error))
                        .is_ok()
                    {
                        socket.close(deadline).await;
                    }
                    drop(counted);
                });
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Counts a client that must be turned away, and returns the word and the text of its error.
    fn refusal(&self, accepted: &Accepted, ceilings: Ceilings) -> Option<(&'static str, String)> {
        let (traffic, peer) = (self.broker.traffic(), accepted.peer);
        let is_trusted = self.limits.is_shared || accepted.user.is_some_and(peer::is_trusted);
        if self.broker.gate().owner().is_some() && !is_trusted {
            // A health check that has closed its socket already has no user, and is no failed login.
            if let Some(user) = accepted.user {
                self.broker.gate().count_failure();
                tracing::warn!(user, "another user was turned away; a password would admit it");
            }
            return Some(("NOAUTH", OTHER_USER.into()));
        }
        let limit = traffic.connections.get();
        let cause = if limit >= self.limits.max_connections as u64 {
            ""
        } else if descriptors::number(&*accepted.stream) >= ceilings.connections {
            ", which its limit on open files sets"
        } else {
            return None;
        };
        traffic.rejected.add(1);
        tracing::debug!(?peer, limit, "a connection was turned away");
        let text =
            format!("the server is at its limit of {limit} connections{cause}; try again later");
        Some(("UNAVAILABLE", text))
    }
}
