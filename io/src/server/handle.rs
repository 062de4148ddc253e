//! A running server, as its program holds it.

use std::fmt::{self, Display};
use std::io;
use std::net::SocketAddr;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread::JoinHandle;

use leaseq::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use super::access::Gate;
use super::broker::Broker;
use super::http::{Backend, Http, Port, Site};
use super::options::ServerOptions;
use super::reloader::ServerReloader;
use super::ticks;
use super::transport::{Desk, Limits, Listener, LoopWaker, Reactor};
use crate::served::Served;
use crate::tls::TlsSlot;

/// Serves an engine or a store over TCP and Unix sockets, from one thread of its own. Dropping it shuts it down.
///
/// ```
/// use leaseq::Engine;
/// use leaseq_io::Server;
///
/// # let dir = tempfile::tempdir()?;
/// let engine = Engine::open(dir.path())?;
/// let server = Server::options().listen("127.0.0.1:0".parse()?).start(&engine)?;
/// println!("try: redis-cli -p {} Q.LIST", server.addr().unwrap().port());
///
/// server.shutdown()?;
/// engine.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a server shuts it down"]
pub struct Server {
    addr: Option<SocketAddr>,
    metrics_addr: Option<SocketAddr>,
    http_addr: Option<SocketAddr>,
    reloader: ServerReloader,
    /// The loop's comes first, and its end ends the others.
    threads: Vec<JoinHandle<io::Result<()>>>,
}

/// Asks a server to shut down, from any thread.
#[derive(Clone)]
pub struct ServerStopper(Arc<LoopWaker>);

impl Server {
    /// The default options, to change and then [`start`](ServerOptions::start).
    pub fn options() -> ServerOptions {
        ServerOptions::default()
    }

    /// The TCP address that it listens on, with the port that was taken.
    pub fn addr(&self) -> Option<SocketAddr> {
        self.addr
    }

    /// The address that serves `/metrics`.
    pub fn metrics_addr(&self) -> Option<SocketAddr> {
        self.metrics_addr
    }

    /// The address that serves the dashboard.
    pub fn http_addr(&self) -> Option<SocketAddr> {
        self.http_addr
    }

    /// A handle that replaces the users or the certificate.
    pub fn reloader(&self) -> ServerReloader {
        self.reloader.clone()
    }

    /// A handle that ends a [`wait`](Self::wait).
    pub fn stopper(&self) -> ServerStopper {
        ServerStopper(self.reloader.waker.clone())
    }

    /// Blocks until a [`ServerStopper`] has shut the server down, or its loop has failed.
    pub fn wait(mut self) -> Result<()> {
        self.join()
    }

    /// Stops taking connections and requests, sends the replies that are owed, releases the leases
    /// that could not be sent, and closes the sockets. Blocks. The engine stays open.
    pub fn shutdown(self) -> Result<()> {
        self.stopper().stop();
        self.wait()
    }

    pub(super) fn start(
        served: Served,
        options: ServerOptions,
        shared: Option<&UnixListener>,
    ) -> Result<Self> {
        let (gate, tls) =
            (Gate::new(options.users.as_ref()), options.tls.clone().map(TlsSlot::new));
        let cannot_listen = |addr| move |error| failed(format_args!("listen on {addr}"), error);
        let mut wire = options
            .addr
            .map(|addr| Listener::tcp(addr).map_err(cannot_listen(addr)))
            .transpose()?;
        let port = |addr: Option<SocketAddr>, site| {
            addr.map(|addr| Port::bind(addr, site).map_err(cannot_listen(addr))).transpose()
        };
        let (mut http, metrics) =
            (port(options.http, Site::Dashboard)?, port(options.metrics, Site::Metrics)?);
        if gate.owner().is_some() {
            wire.iter_mut().try_for_each(Listener::identify_users).map_err(cannot_identify)?;
            http.iter_mut().try_for_each(Port::identify_users).map_err(cannot_identify)?;
        }
        let unix = options.socket.as_deref().map(|path| {
            Listener::unix(path)
                .map_err(|e| failed(format_args!("listen on {}", path.display()), e))
        });
        let share = |it| Listener::on(it, None).map_err(|e| failed("share the directory", e));
        let unix = unix.or(shared.map(share));
        let (waker, poll) =
            LoopWaker::with_poll().map_err(|e| failed("create the event loop", e))?;
        // From here on a failure drops the server, which stops what has been started.
        let mut server = Self {
            addr: wire.as_ref().and_then(Listener::addr),
            metrics_addr: metrics.as_ref().map(Port::addr),
            http_addr: http.as_ref().map(Port::addr),
            reloader: ServerReloader { gate: gate.clone(), tls: tls.clone(), waker: waker.clone() },
            threads: Vec::new(),
        };
        let listeners = [(wire, tls.clone()), (unix.transpose()?, None)];
        let limits = Limits { is_shared: shared.is_some(), ..options.limits() };
        let (config, (desk, questions)) = (options.config(), Desk::new());
        let (running, has_ended) = oneshot::channel::<()>();
        let ports: Vec<_> = http.into_iter().chain(metrics).collect();
        let timeout = limits.greeting_timeout;
        let backend = Backend { served: served.clone(), gate: gate.clone(), desk, tls, timeout };
        let http = (!ports.is_empty()).then(|| Http::new(ports, backend)).transpose();
        let http = http.map_err(|error| failed("create the event loop of HTTP", error))?;
        let (ticking, ticks) = served
            .engine()
            .is_none()
            .then(|| ticks::keep(served.store().blocking().clone()))
            .unzip();

        server.spawn("leaseq-server", move || {
            let (reactor, broker, _running) =
                (Reactor::new(poll, waker), Broker::new(served, gate, config), (running, ticking));
            for (listener, tls) in listeners {
                listener.map_or(Ok(()), |it| it.spawn(&reactor, broker.clone(), limits, tls))?;
            }
            questions.spawn(&reactor, broker);
            reactor.run()?;
            if !limits.is_shared {
                tracing::info!("the server has stopped");
            }
            Ok(())
        })?;
        ticks.map(|ticks| server.spawn("leaseq-ticks", ticks)).transpose()?;
        if let Some(http) = http {
            server.spawn("leaseq-http", move || http.run(has_ended))?;
        }
        Ok(server)
    }

    fn spawn(
        &mut self,
        name: &str,
        run: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let thread = leaseq::internal::spawn(name, run);
        self.threads.push(thread.map_err(|error| failed("start the server's thread", error))?);
        Ok(())
    }

    fn join(&mut self) -> Result<()> {
        let panicked = |_| Err(io::Error::other("its thread panicked"));
        let outcomes = self.threads.drain(..).map(|thread| thread.join().unwrap_or_else(panicked));
        outcomes
            .reduce(io::Result::and)
            .unwrap_or(Ok(()))
            .map_err(|error| failed("run the server", error))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopper().stop();
        if let Err(error) = self.join() {
            tracing::error!(%error, "the server failed");
        }
    }
}

impl ServerStopper {
    /// Starts the shutdown that [`Server::shutdown`] describes, and returns at once.
    pub fn stop(&self) {
        self.0.stop();
    }
}

impl fmt::Debug for ServerStopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerStopper").finish_non_exhaustive()
    }
}

fn failed(action: impl Display, error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {action}: {error}"))
}

fn cannot_identify(error: io::Error) -> Error {
    let text = format!(
        "cannot keep other users of the machine out, since the system does not say who connects \
         over TCP: {error}; set a password, or listen only on a Unix socket"
    );
    Error::new(ErrorKind::Unsupported, text)
}
