//! Empty stores of each kind behind `DocumentQueue`, and cycles through `QueueStore`.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use leaseq::{Message, QueueSpec, QueueStore, Receive};
use leaseq_io::StoreUrl;

use super::payloads::SMALL;
use crate::harness::interrupt;
use crate::peers::daemon::Daemon;

/// The messages in each enqueue of a backlog.
const FILL_BATCH: u64 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Memory,
    File,
    Sqlite,
    Postgres,
    Mongodb,
}

impl Kind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Memory, Self::File, Self::Sqlite, Self::Postgres, Self::Mongodb];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::File => "file",
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::Mongodb => "MongoDB",
        }
    }

    /// Starts its servers, if it has any, with their data in `dir`. `None` if this build or this
    /// machine lacks it, which is said.
    pub(crate) fn start(self, dir: &Path) -> Result<Option<Rc<Host>>> {
        let local = |scheme: &'static str| -> Result<_> {
            let dir = dir.to_str().context("the directory's name is not UTF-8")?;
            let dir: String = dir.bytes().map(|byte| format!("%{byte:02x}")).collect();
            Ok(Some(Host::new(Vec::new(), move |name| Ok(format!("{scheme}:{dir}/{name}")))))
        };
        let host = match self {
            Self::Memory => Some(Host::new(Vec::new(), |_| Ok("memory:".into()))),
            Self::File => local("file")?,
            #[cfg(feature = "stores")]
            Self::Sqlite => local("sqlite")?,
            #[cfg(feature = "postgres")]
            Self::Postgres => super::postgres_server::start(dir)?,
            #[cfg(feature = "stores")]
            Self::Mongodb => super::replica_set::start(dir)?,
            #[cfg(not(feature = "stores"))]
            _ => {
                static SAID: std::sync::Once = std::sync::Once::new();
                SAID.call_once(|| {
                    eprintln!(
                        "some database stores are not measured; build with --features stores"
                    );
                });
                None
            }
        };
        Ok(host.map(Rc::new))
    }
}

/// Makes room for a store of that name, and gives its URL.
type Locate = dyn Fn(&str) -> Result<String>;

/// Where stores of one kind are made.
pub(crate) struct Host {
    locate: Box<Locate>,
    _servers: Vec<Daemon>,
}

impl Host {
    pub(super) fn new(
        servers: Vec<Daemon>,
        locate: impl Fn(&str) -> Result<String> + 'static,
    ) -> Self {
        Self { locate: Box::new(locate), _servers: servers }
    }

    /// The name and the URL of a new, empty store.
    pub(crate) fn make_room(&self) -> Result<(String, String)> {
        let name = format!("leaseq_bench_{:x}", fastrand::u64(..));
        (self.locate)(&name).map(|url| (name, url))
    }
}

/// One queue, in tables that no other shares, so that one's backlog cannot slow another.
pub(crate) struct StoreQueue {
    store: Arc<dyn QueueStore>,
    /// Also that of the directory, file, schema or database.
    name: String,
    /// How many plain messages have been enqueued, and received.
    sent: u64,
    received: u64,
    /// Last, so that its servers outlive the store.
    _host: Rc<Host>,
}

impl StoreQueue {
    pub(crate) fn open(host: Rc<Host>) -> Result<Self> {
        let (name, url) = host.make_room()?;
        let store = url.parse::<StoreUrl>()?.open()?;
        store.declare(QueueSpec::new(&name))?;
        Ok(Self { store, name, sent: 0, received: 0, _host: host })
    }

    /// Leaves so many plain messages waiting.
    pub(crate) fn with_backlog(mut self, messages: u64) -> Result<Self> {
        self.fill(messages, |message| message)?;
        self.sent = messages;
        self.expect_ready(messages).map(|()| self)
    }

    /// Leaves so many messages in a group, whose first is leased for good.
    pub(crate) fn with_blocked_group(self, messages: u64) -> Result<Self> {
        self.fill(messages, |message| message.group("stuck"))?;
        let request = Receive::up_to(1).visibility(Duration::from_secs(24 * 3600));
        let held = self.store.receive(&self.name, request)?;
        ensure!(held.len() == 1, "the group's first message was not delivered");
        self.expect_ready(messages - 1).map(|()| self)
    }

    /// Adds a plain message, takes the oldest, and tells how long the receive took.
    pub(crate) fn cycle(&mut self) -> Result<Duration> {
        self.store.enqueue(&self.name, Message::new(SMALL.get(self.sent)))?;
        let start = Instant::now();
        let leases = self.store.receive(&self.name, Receive::up_to(1))?;
        let time = start.elapsed();
        let lease = leases.first().context("a message was not delivered")?;
        SMALL.check(self.received, lease.payload())?;
        ensure!(lease.group().is_none(), "a blocked group's message was delivered");
        ensure!(self.store.ack(&self.name, lease.receipt())?, "an ack did not hold");
        (self.sent, self.received) = (self.sent + 1, self.received + 1);
        Ok(time)
    }

    fn fill(&self, messages: u64, add_attributes: fn(Message<'_>) -> Message<'_>) -> Result<()> {
        for first in (0..messages).step_by(FILL_BATCH as usize) {
            let numbers = first..messages.min(first + FILL_BATCH);
            let batch: Vec<_> =
                numbers.map(|number| add_attributes(Message::new(SMALL.get(number)))).collect();
            self.store.enqueue_batch(&self.name, &batch)?;
            interrupt::check()?;
        }
        Ok(())
    }

    fn expect_ready(&self, messages: u64) -> Result<()> {
        let ready = self.store.stats(&self.name)?.ready;
        ensure!(ready == messages, "{ready} messages are waiting, not {messages}");
        Ok(())
    }
}
