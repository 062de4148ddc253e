//! A port of HTTP, and its connections.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::Instrument;

use super::{State, route};
use crate::metrics::Gauge;
use crate::server::transport::{SocketTable, has_room_for_http, is_trusted, tcp_user};

/// A browser opens six.
const MAX_CONNECTIONS: u64 = 256;
const MAX_HEAD_BYTES: usize = 16 << 10;
/// How long to wait before the next accept when descriptors or memory have run out.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Site {
    Dashboard,
    /// Open to all, and so without the dashboard.
    Metrics,
}

pub(crate) struct Port {
    listener: std::net::TcpListener,
    addr: SocketAddr,
    site: Site,
    /// Set if it matters which user of the machine connects.
    table: Option<SocketTable>,
}

/// What a request's connection says of it.
#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub(super) site: Site,
    /// Whether it is known to be the server's own user, or root.
    pub(super) is_owner: bool,
}

impl Port {
    pub(crate) fn bind(addr: SocketAddr, site: Site) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind(addr)?;
        listener.set_nonblocking(true)?;
        Ok(Self { addr: listener.local_addr()?, listener, site, table: None })
    }

    /// Fails if the system cannot say which user connects.
    pub(crate) fn identify_users(&mut self) -> io::Result<()> {
        SocketTable::open(self.addr).map(|table| self.table = Some(table))
    }

    pub(crate) fn addr(&self) -> SocketAddr {
        self.addr
    }

    pub(super) fn site(&self) -> Site {
        self.site
    }

    pub(super) fn accept(self, state: Rc<State>) -> io::Result<impl Future<Output = ()>> {
        let Self { listener, addr, site, table } = self;
        let (listener, connections) = (TcpListener::from_std(listener)?, Gauge::default());
        tracing::info!(%addr, ?site, "listening");
        Ok(async move {
            loop {
                let Ok((stream, from)) = listener.accept().await else {
                    sleep(RETRY_PAUSE).await;
                    continue;
                };
                if connections.get() < MAX_CONNECTIONS && has_room_for_http(&stream) {
                    let user = table.as_ref().and_then(|table| tcp_user(table, &stream, from).ok());
                    let peer = Peer { site, is_owner: user.is_some_and(is_trusted) };
                    let (state, counted) = (state.clone(), connections.enter());
                    let served = async move { (secure(stream, peer, state).await, counted) };
                    spawn_local(served.instrument(tracing::info_span!("http", peer = %from)));
                }
            }
        })
    }
}

async fn secure(stream: TcpStream, peer: Peer, state: Rc<State>) {
    stream.set_nodelay(true).ok();
    let Some(tls) = &state.backend.tls else { return serve(stream, peer, &state).await };
    match timeout(state.backend.timeout, TlsAcceptor::from(tls.get()).accept(stream)).await {
        Ok(Ok(stream)) => serve(stream, peer, &state).await,
        Ok(Err(error)) => tracing::debug!(%error, "a handshake failed"),
        Err(_) => {}
    }
}

/// A connection's whole life is limited, so none can be held by sending or reading slowly.
async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    peer: Peer,
    state: &Rc<State>,
) {
    let service = service_fn(|request| {
        // In a task of its own, so that a change reaches its end and its line in the trail if the client leaves.
        let answered = spawn_local(route::answer(request, peer, state.clone()).in_current_span());
        async { Ok::<_, Infallible>(answered.await.unwrap_or_else(|_| route::failed())) }
    });
    let connection = http1::Builder::new()
        .max_buf_size(MAX_HEAD_BYTES)
        .title_case_headers(true)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    if timeout(state.backend.timeout, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        timeout(state.backend.timeout, connection).await.ok();
    }
}
