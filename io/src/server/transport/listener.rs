//! Binding sockets, and accepting connections.

use std::fs;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use leaseq::internal::NotInherited;
use mio::event::Source;
use mio::net::{TcpListener, UnixListener};
use socket2::{SockRef, TcpKeepalive};

use super::admission::{Accepted, Admission};
use super::descriptors::{self, Ceilings};
use super::limits::Limits;
use super::peer::{self, SocketTable};
use super::reactor::{Reactor, TaskHandle};
use super::socket::ByteStream;
use crate::server::broker::Broker;
use crate::tls::TlsSlot;
use crate::unix_socket::{self, BACKLOG};

const ACCEPTS_IN_TURN: usize = 64;
/// How long to wait before the next accept when descriptors or memory have run out.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A blocked receiver or a follower sends nothing for long. Without keepalive probes, one whose host
/// has gone would keep its connection for good.
const KEEPALIVE: Duration = Duration::from_secs(120);

pub(crate) enum Listener {
    /// With a table, if it matters which user connects.
    Tcp(TcpListener, Option<SocketTable>),
    /// With no file of its own, it is that of a shared directory.
    Unix(NotInherited<UnixListener>, Option<SocketFile>),
}

/// Removes the file when the listener goes.
pub(crate) struct SocketFile(PathBuf);

/// A listener on the loop.
struct Listening {
    listener: Listener,
    task: TaskHandle,
}

impl Listener {
    pub(crate) fn tcp(addr: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(addr)?;
        SockRef::from(&listener).listen(BACKLOG)?;
        Ok(Self::Tcp(listener, None))
    }

    /// Makes a TCP listener find out which user each connection is from. Fails if the system cannot say.
    pub(crate) fn identify_users(&mut self) -> io::Result<()> {
        if let Self::Tcp(listener, table) = self {
            *table = Some(SocketTable::open(listener.local_addr()?)?);
        }
        Ok(())
    }

    pub(crate) fn unix(path: &Path) -> io::Result<Self> {
        remove_if_stale(path)?;
        let file = std::path::absolute(path)?;
        Self::on(&*unix_socket::listen(path)?, Some(SocketFile(file)))
    }

    pub(crate) fn on(listener: &net::UnixListener, file: Option<SocketFile>) -> io::Result<Self> {
        Ok(Self::Unix(
            NotInherited::open(|| listener.try_clone().map(UnixListener::from_std))?,
            file,
        ))
    }

    pub(crate) fn addr(&self) -> Option<SocketAddr> {
        if let Self::Tcp(listener, _) = self { listener.local_addr().ok() } else { None }
    }

    pub(crate) fn spawn(
        mut self,
        reactor: &Rc<Reactor>,
        broker: Rc<Broker>,
        limits: Limits,
        tls: Option<TlsSlot>,
    ) -> io::Result<()> {
        let any = match &self {
            Self::Tcp(listener, _) => {
                tracing::info!(addr = %listener.local_addr()?, tls = tls.is_some(), "listening");
                listener.as_fd()
            }
            Self::Unix(listener, file) => {
                file.iter().for_each(|file| tracing::info!(socket = ?file.0, "listening"));
                listener.as_fd()
            }
        };
        let own_descriptors = descriptors::lowest_free(any)?;
        let admission =
            Admission { reactor: reactor.clone(), broker, limits, tls, own_descriptors };
        let room = admission.max_connections(Ceilings::now());
        if room < limits.max_connections && !limits.is_shared {
            tracing::info!(max_connections = room, "the limit on open files has room for no more");
        }
        reactor
            .register(self.source())?
            .start(|task| Listening { listener: self, task }.run(admission));
        Ok(())
    }

    fn source(&mut self) -> &mut dyn Source {
        match self {
            Self::Tcp(listener, _) => listener,
            Self::Unix(listener, _) => &mut **listener,
        }
    }

    fn accept(&self) -> io::Result<Accepted> {
        let known = |user: io::Result<u32>| {
            user.inspect_err(|error| tracing::debug!(%error, "cannot tell who has connected")).ok()
        };
        match self {
            Self::Unix(listener, _) => {
                let stream = NotInherited::open(|| {
                    Ok(Box::new(listener.accept()?.0) as Box<dyn ByteStream>)
                })?;
                Ok(Accepted { user: known(peer::unix_user(stream.as_fd())), stream, peer: None })
            }
            Self::Tcp(listener, table) => {
                let (stream, peer) = listener.accept()?;
                let user = table.as_ref().and_then(|it| known(peer::tcp_user(it, &stream, peer)));
                let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
                // These fail only for a peer that has gone, which the first read finds out.
                stream.set_nodelay(true).ok();
                SockRef::from(&stream).set_tcp_keepalive(&keepalive).ok();
                let stream = NotInherited::open(|| Ok(Box::new(stream) as Box<dyn ByteStream>))?;
                Ok(Accepted { stream, peer: Some(peer), user })
            }
        }
    }
}

impl Listening {
    async fn run(self, admission: Admission) {
        let (Self { listener, task }, mut is_failing) = (&self, false);
        while !task.is_stopping() {
            match (0..ACCEPTS_IN_TURN).try_for_each(|_| admission.admit(listener.accept()?)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if std::mem::take(&mut is_failing) {
                        tracing::info!("accepting connections again");
                    }
                    task.ready().can_read.set(false);
                    until(task, || task.ready().can_read.get()).await;
                }
                Err(error) if !is_peer_error(&error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(%error, "cannot accept connections; they wait in the backlog");
                    }
                    admission.broker.traffic().accept_failures.add(1);
                    let deadline = Some(Instant::now() + RETRY_PAUSE);
                    until(task, || task.has_passed(deadline)).await;
                }
                _ => yield_now().await,
            }
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.task.deregister(self.listener.source());
    }
}

/// Removes the socket that a dead server has left at `path`.
fn remove_if_stale(path: &Path) -> io::Result<()> {
    let cause = match fs::symlink_metadata(path) {
        Err(_) => return Ok(()),
        Ok(file) if !file.file_type().is_socket() => "a file that is no socket is in the way",
        Ok(_) => match unix_socket::connect(path, RETRY_PAUSE).map_err(|error| error.kind()) {
            Err(ErrorKind::ConnectionRefused) => return fs::remove_file(path),
            Err(ErrorKind::NotFound) => return Ok(()),
            Err(ErrorKind::PermissionDenied) => {
                "the socket is another user's; remove it if that user's server has stopped"
            }
            _ => "another program is listening there",
        },
    };
    Err(io::Error::new(ErrorKind::AddrInUse, cause))
}

/// Whether an accept failed for one connection only.
fn is_peer_error(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
    matches!(error.kind(), ConnectionAborted | ConnectionReset | Interrupted)
}

async fn until(task: &TaskHandle, is_ready: impl Fn() -> bool) {
    poll_fn(|_| if task.is_stopping() || is_ready() { Poll::Ready(()) } else { Poll::Pending })
        .await
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            tracing::warn!(%error, socket = ?self.0, "cannot remove the socket");
        }
    }
}
