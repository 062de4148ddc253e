//! The handle that programs hold.

use std::fmt;
use std::sync::Arc;

use leaseq::Result;

use super::options::ClientOptions;
use super::pool::Pool;

/// The queues and streams of a leaseq server. It is a [`QueueStore`](leaseq::QueueStore).
///
/// Every call blocks. Any number of threads may share a client or its clones: each call has a
/// connection to itself, so a receive that waits holds nobody up. A lost connection is replaced.
///
/// A call fails with the kind of error that the server's engine gave, or as
/// [`Unavailable`](leaseq::ErrorKind::Unavailable) if the server cannot be reached in time.
///
/// A call that changes something is sent once. If its answer is lost, it fails with an error that
/// [`is_outcome_unknown`](leaseq::Error::is_outcome_unknown). The one exception is an enqueue that a
/// dedupe key and the queue's window make safe to repeat.
///
/// ```
/// use leaseq::{Engine, Message, QueueSpec, QueueStore, Receive};
/// use leaseq_io::{Client, Server};
///
/// # let dir = tempfile::tempdir()?;
/// # let engine = Engine::open(dir.path())?;
/// # let server = Server::options().listen("127.0.0.1:0".parse()?).start(&engine)?;
/// # let addr = server.addr().unwrap();
/// let client = Client::connect(addr)?;
/// client.declare(QueueSpec::new("jobs"))?;
/// client.enqueue("jobs", Message::new("resize 42"))?;
/// for lease in client.receive("jobs", Receive::up_to(10))? {
///     assert!(client.ack("jobs", lease.receipt())?);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Client {
    pub(super) pool: Arc<Pool>,
}

impl Client {
    /// Connects to `HOST:PORT` with the default settings, as [`ClientOptions::connect`] does.
    pub fn connect(addr: impl fmt::Display) -> Result<Self> {
        Self::options().connect(addr)
    }

    /// Starts the settings of a client.
    pub fn options() -> ClientOptions {
        ClientOptions::default()
    }

    pub(crate) fn close(&self) {
        self.pool.close();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.pool.endpoint).finish_non_exhaustive()
    }
}
