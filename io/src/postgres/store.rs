//! The document store, and how it connects.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leaseq::document::{
    Answers, Bodies, Change, Document, DocumentStore, Index, Most, Reads, Stamp, Taken, Tally,
    Timers, Unnumbered, Watcher,
};
use leaseq::{Error, ErrorKind, Result};
use tokio_postgres::Row;

use super::address::Address;
use super::documents::Documents;
use super::pool::Pool;
use super::query::{Effect, Query};
use super::{listener, reminder, vacuum};

const MAX_CONNECTIONS: usize = 1000;
const MAX_REPLY_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// A [`DocumentStore`] in a PostgreSQL database, which any number of processes can share.
///
/// Every call blocks, on any thread, and a change is committed when it returns. While the server is
/// away calls fail as [`Unavailable`](ErrorKind::Unavailable), and once it is back they connect again.
/// Clones share their connections.
///
/// ```no_run
/// use leaseq::{DocumentQueue, Message, QueueSpec, QueueStore};
/// use leaseq_io::postgres::PostgresStore;
///
/// let queues = DocumentQueue::new(PostgresStore::connect("postgres://shop@localhost/shop")?);
/// queues.declare(QueueSpec::new("jobs"))?;
/// queues.enqueue("jobs", Message::new("resize 42"))?;
/// # Ok::<(), leaseq::Error>(())
/// ```
#[derive(Clone)]
pub struct PostgresStore(Arc<Pool>);

/// The settings of a store, from [`PostgresStore::options`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PostgresOptions {
    pub(super) connections: usize,
    pub(super) reply_timeout: Duration,
}

impl PostgresStore {
    /// Connects with the default options. See [`PostgresOptions::connect`].
    pub fn connect(url: &str) -> Result<Self> {
        Self::options().connect(url)
    }

    /// The default options, to change and then [`connect`](PostgresOptions::connect) with.
    pub fn options() -> PostgresOptions {
        PostgresOptions { connections: 8, reply_timeout: Duration::from_secs(30) }
    }

    fn run(&self, query: Query) -> Result<Vec<Row>> {
        let (is_write, rows) = (query.effect == Effect::Write, self.0.run(query)?);
        let untold = rows.first().filter(|_| is_write).and_then(|row| row.try_get(0).ok());
        reminder::add(&self.0, untold.unwrap_or_default());
        Ok(rows)
    }

    fn documents(&self) -> impl DocumentStore {
        Documents {
            run: |query| self.run(query),
            timeout: Some(self.0.reply_timeout),
            clutter: Some(&self.0.clutter),
        }
    }
}

impl PostgresOptions {
    /// Limits the connections, to between 1 and 1,000. Further calls wait their turn. The default is 8.
    /// A vacuum takes one more while it runs, and so does listening, once a receive has waited.
    pub fn max_connections(self, connections: usize) -> Self {
        Self { connections, ..self }
    }

    /// Limits the wait for a free connection, and again for a statement, to between 1 ms and a day.
    /// The statement is then cancelled, and the server gets a second more. The default is 30 s.
    pub fn reply_timeout(self, reply_timeout: Duration) -> Self {
        Self { reply_timeout, ..self }
    }

    /// Connects to `postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS`, or to `host=HOST dbname=DATABASE`,
    /// with what is left out found as libpq finds it. It creates the tables unless the `search_path` leads to them,
    /// and migrates those of an earlier format. It tries once. No error and no `Debug` output shows the password.
    ///
    /// # Errors
    /// [`Unavailable`](ErrorKind::Unavailable) if the server cannot be reached,
    /// [`Invalid`](ErrorKind::Invalid) for a bad URL, setting, password, database or certificate, and
    /// [`NewerFormat`](ErrorKind::NewerFormat) if a newer leaseq made the tables.
    pub fn connect(&self, url: &str) -> Result<PostgresStore> {
        let Self { connections, reply_timeout } = self;
        let refuse = |text| Err(Error::new(ErrorKind::Invalid, text));
        if !(1..=MAX_CONNECTIONS).contains(connections) {
            return refuse(format!("max_connections must be 1 to 1,000, not {connections}"));
        }
        if !(Duration::from_millis(1)..=MAX_REPLY_TIMEOUT).contains(reply_timeout) {
            return refuse(format!("reply_timeout must be 1 ms to a day, not {reply_timeout:?}"));
        }
        Ok(PostgresStore(Arc::new(Pool::open(Address::parse(url)?, self)?)))
    }
}

impl DocumentStore for PostgresStore {
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        self.documents().next_numbers(count)
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        self.documents().get(keys)
    }

    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        self.documents().scan(index, range, limit, bodies)
    }

    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        self.documents().tally(range)
    }

    fn read(&self, reads: &Reads) -> Result<Answers> {
        self.documents().read(reads)
    }

    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        self.documents()
            .take(range, limit, stamp)
            .inspect(|taken| vacuum::count(&self.0, taken.len()))
    }

    fn write(&self, changes: &[Change]) -> Result<bool> {
        self.documents().write(changes).inspect(|_| vacuum::count(&self.0, changes.len()))
    }

    fn append(&self, documents: &[Unnumbered]) -> Result<Option<Vec<u64>>> {
        self.documents().append(documents).inspect(|_| vacuum::count(&self.0, documents.len()))
    }

    fn take_unless_due(
        &self,
        range: Range<&str>,
        most: Most,
        stamp: &Stamp,
        timers: Timers<'_>,
    ) -> Result<Taken> {
        self.documents().take_unless_due(range, most, stamp, timers).inspect(|taken| {
            if let Taken::Documents(taken) = taken {
                vacuum::count(&self.0, taken.len());
            }
        })
    }

    fn time(&self) -> Result<Option<SystemTime>> {
        self.documents().time()
    }

    fn confirm_reads(&self) -> Result<()> {
        self.documents().confirm_reads()
    }

    fn watch(&self, watcher: &Watcher) -> bool {
        listener::watch(&self.0, watcher)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&format_args!("{}", self.0.address)).finish()
    }
}
