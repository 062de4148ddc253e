//! Binding sockets, and accepting connections.

use std::fs::{self, Permissions};
use std::future::poll_fn;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use mio::event::Source;
use mio::net::{TcpListener, UnixListener, UnixStream};
use mio::{Interest, Registry, Token};
use socket2::{Domain, SockAddr, SockRef, TcpKeepalive, Type};

use super::reactor::{Reactor, Watch};
use super::service::Service;
use super::socket::{Socket, Stream};
use super::{connection, scrape};
use crate::resp::Encoder;

/// The system lowers it to its own limit.
const BACKLOG: i32 = 4096;
const ACCEPTS_IN_TURN: usize = 64;
/// How long to rest when descriptors or memory have run out.
const REST: Duration = Duration::from_millis(100);
/// A blocked receiver or a follower sends nothing, so only probes notice that its host has gone.
const KEEPALIVE: Duration = Duration::from_secs(120);
const MAX_SCRAPES: u64 = 16;

pub(super) enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, SocketFile),
}

/// Removes the file when the listener goes.
pub(super) struct SocketFile(PathBuf);

#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    Wire,
    Metrics,
}

impl Listener {
    pub(super) fn tcp(addr: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(addr)?;
        SockRef::from(&listener).listen(BACKLOG)?;
        Ok(Self::Tcp(listener))
    }

    pub(super) fn unix(path: &Path) -> io::Result<Self> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        let is_refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
        if is_socket && UnixStream::connect(path).is_err_and(is_refused) {
            fs::remove_file(path)?;
        }
        let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        let file = SocketFile(std::path::absolute(path)?);
        // Nobody can connect before `listen`, so the wider mode is never of use.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        socket.set_nonblocking(true)?;
        socket.listen(BACKLOG)?;
        Ok(Self::Unix(UnixListener::from_std(OwnedFd::from(socket).into()), file))
    }

    pub(super) fn addr(&self) -> Option<SocketAddr> {
        if let Self::Tcp(listener) = self { listener.local_addr().ok() } else { None }
    }

    pub(super) fn spawn(
        self,
        reactor: &Rc<Reactor>,
        service: &Rc<Service>,
        purpose: Purpose,
    ) -> io::Result<()> {
        match &self {
            Self::Tcp(listener) => {
                tracing::info!(addr = %listener.local_addr()?, ?purpose, "listening")
            }
            Self::Unix(_, file) => tracing::info!(socket = ?file.0, ?purpose, "listening"),
        }
        reactor.spawn(self, |listener, watch| listener.run(watch, service.clone(), purpose))
    }

    async fn run(self, watch: Watch, service: Rc<Service>, purpose: Purpose) {
        let mut is_short = false;
        while !watch.is_stopping() {
            let admit = |_| admit(self.accept()?, &watch.reactor, &service, purpose);
            match (0..ACCEPTS_IN_TURN).try_for_each(admit) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if std::mem::take(&mut is_short) {
                        tracing::info!("accepting connections again");
                    }
                    watch.ready().can_read.set(false);
                    until(&watch, || watch.ready().can_read.get()).await;
                }
                Err(error) if !is_the_peers(&error) => {
                    if !std::mem::replace(&mut is_short, true) {
                        tracing::warn!(%error, "cannot accept connections; they wait in the backlog");
                    }
                    service.traffic.accept_failures.add(1);
                    let deadline = Some(Instant::now() + REST);
                    until(&watch, || watch.has_passed(deadline)).await;
                }
                _ => yield_now().await,
            }
        }
    }

    fn accept(&self) -> io::Result<(Box<dyn Stream>, Option<SocketAddr>)> {
        match self {
            Self::Unix(listener, _) => Ok((Box::new(listener.accept()?.0), None)),
            Self::Tcp(listener) => {
                let (stream, peer) = listener.accept()?;
                let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
                // These fail only for a peer that has gone, which the first read finds out.
                stream.set_nodelay(true).ok();
                SockRef::from(&stream).set_tcp_keepalive(&keepalive).ok();
                Ok((Box::new(stream), Some(peer)))
            }
        }
    }

    fn source(&mut self) -> &mut dyn Source {
        match self {
            Self::Tcp(listener) => listener,
            Self::Unix(listener, _) => listener,
        }
    }
}

fn admit(
    (mut stream, peer): (Box<dyn Stream>, Option<SocketAddr>),
    reactor: &Rc<Reactor>,
    service: &Rc<Service>,
    purpose: Purpose,
) -> io::Result<()> {
    let (traffic, limit) = (&service.traffic, service.options.max_connections);
    match purpose {
        Purpose::Wire if traffic.connections.get() < limit as u64 => reactor
            .spawn(stream, |stream, watch| {
                connection::serve(Socket::new(stream, watch), peer, service.clone())
            }),
        Purpose::Metrics if traffic.scrapes.get() < MAX_SCRAPES => reactor
            .spawn(stream, |stream, watch| {
                scrape::serve(Socket::new(stream, watch), service.clone())
            }),
        Purpose::Wire => {
            traffic.rejected.add(1);
            tracing::debug!(?peer, limit, "a connection was turned away");
            let text =
                format!("the server is at its limit of {limit} connections; try again later");
            // A courtesy: the connection closes whether or not the peer can take it.
            stream.write_all(Encoder::new().error("UNAVAILABLE", &text).as_bytes()).ok();
            Ok(())
        }
        Purpose::Metrics => Ok(()),
    }
}

/// Whether an accept failed for one connection only.
fn is_the_peers(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
    matches!(error.kind(), ConnectionAborted | ConnectionReset | Interrupted)
}

async fn until(watch: &Watch, is_ready: impl Fn() -> bool) {
    poll_fn(|_| if watch.is_stopping() || is_ready() { Poll::Ready(()) } else { Poll::Pending })
        .await
}

impl Source for Listener {
    fn register(&mut self, registry: &Registry, token: Token, on: Interest) -> io::Result<()> {
        self.source().register(registry, token, on)
    }

    fn reregister(&mut self, registry: &Registry, token: Token, on: Interest) -> io::Result<()> {
        self.source().reregister(registry, token, on)
    }

    fn deregister(&mut self, registry: &Registry) -> io::Result<()> {
        self.source().deregister(registry)
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            tracing::warn!(%error, socket = ?self.0, "cannot remove the socket");
        }
    }
}
