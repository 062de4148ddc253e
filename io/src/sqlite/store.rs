//! The document store.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use leaseq::admission::Backoff;
use leaseq::document::{Bodies, Change, Document, DocumentStore, Index, Stamp, Tally};
use leaseq::internal::{Mutex, ProcessBound, within};
use leaseq::{Error, ErrorKind, Result};
use rusqlite::Connection;

use super::database::{Access, Database, FORMAT};
use super::{documents, failure, file, library};

pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const WHEN_BUSY: Backoff =
    Backoff::exponential(Duration::from_micros(150), Duration::from_millis(3));

/// A [`DocumentStore`] in a SQLite file, which the processes of one machine can share.
///
/// Every call blocks, and a change is synced when it returns. Clones share one connection.
///
/// ```
/// use leaseq::{DocumentQueue, Message, QueueSpec, QueueStore};
/// use leaseq_io::sqlite::SqliteStore;
///
/// # let dir = tempfile::tempdir()?;
/// let queues = DocumentQueue::new(SqliteStore::open(dir.path().join("shop.db"))?);
/// queues.declare(QueueSpec::new("jobs"))?;
/// queues.enqueue("jobs", Message::new("resize 42"))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    /// SQLite's locks are not inherited, so a forked child that used or closed it would damage the file.
    database: Arc<ProcessBound<Mutex<Database>>>,
    path: PathBuf,
    busy_timeout: Duration,
}

impl SqliteStore {
    /// Opens or creates a database, puts it in WAL mode, and adds the store's tables if they are missing.
    ///
    /// `path` is never a URI. A new file is for its owner only, and root gives it to the directory's.
    ///
    /// # Errors
    /// [`Invalid`](ErrorKind::Invalid) if the file is no database or is on a network file system,
    /// [`Io`](ErrorKind::Io) if it cannot be opened for writing,
    /// [`Unavailable`](ErrorKind::Unavailable) if it stays locked for 5 s,
    /// [`NewerFormat`](ErrorKind::NewerFormat) if a newer leaseq made the tables, and
    /// [`Unsupported`](ErrorKind::Unsupported) if the linked SQLite has the WAL-reset bug.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let action = format!("open the SQLite database {path:?}");
        let refused = |error| within(format_args!("cannot {action}"), error);
        let explain = |error| failure::explain(&action, &error);

        let absolute = library::check().and_then(|()| file::absolute(&path)).map_err(refused)?;
        file::check_is_local(&absolute).map_err(refused)?;
        file::create_if_missing(&absolute).map_err(refused)?;
        let database = Database::open(&absolute).map_err(explain)?;
        // The first read would create `-wal` and `-shm` as ours, and the owner could not write them.
        if database.is_read_only().map_err(explain)? {
            let text = "this user may not write it, or its disk is read-only";
            return Err(refused(Error::new(ErrorKind::Io, text)));
        }
        let database = Arc::new(ProcessBound::new(Mutex::new(database)));
        let store = Self { database, path, busy_timeout: BUSY_TIMEOUT };
        let found = store.retry_while_busy(Database::format)?.map_err(explain)?;
        found.map_or(Ok(()), check_format).map_err(refused)?;
        if !store.retry_while_busy(Database::use_log)?.map_err(explain)? {
            let text = "it can have no write-ahead log; name a file on a local disk";
            return Err(refused(Error::new(ErrorKind::Invalid, text)));
        }
        store.retry_while_busy(Database::sync_log)?.map_err(explain)?;
        if found.is_none() {
            let format = store.retry_while_busy(Database::create)?.map_err(explain)?;
            check_format(format).map_err(refused)?;
        }
        Ok(store)
    }

    /// Sets how long a call waits for another connection's transaction, before it fails as
    /// [`Unavailable`](ErrorKind::Unavailable). The default is 5 s.
    #[must_use]
    pub fn busy_timeout(self, busy_timeout: Duration) -> Self {
        Self { busy_timeout, ..self }
    }

    /// The connection is unlocked during each pause, so other threads can read while a write waits.
    fn retry_while_busy<T>(
        &self,
        call: impl Fn(&mut Database) -> rusqlite::Result<T>,
    ) -> Result<rusqlite::Result<T>> {
        let database = self.database.checked("SQLite store")?;
        let (start, mut failures) = (Instant::now(), 0u32);
        loop {
            let answer = call(&mut database.lock());
            match answer {
                Err(error) if failure::is_busy(&error) && start.elapsed() < self.busy_timeout => {}
                answer => return Ok(answer),
            }
            failures = failures.saturating_add(1);
            thread::sleep(WHEN_BUSY.delay(failures));
        }
    }

    fn transact<T>(
        &self,
        access: Access,
        work: impl Fn(&Connection) -> rusqlite::Result<T>,
        is_kept: impl Fn(&T) -> bool,
    ) -> Result<T> {
        self.retry_while_busy(|database| database.transact(access, &work, &is_kept))?.map_err(
            |error| {
                let error = failure::explain(
                    format_args!("use the SQLite database {:?}", self.path),
                    &error,
                );
                // A commit whose sync failed may yet be found in the log.
                let is_in_doubt = access == Access::Synced && error.kind() == ErrorKind::Io;
                if is_in_doubt { error.with_unknown_outcome() } else { error }
            },
        )
    }

    fn read<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.transact(Access::Read, work, |_| true)
    }
}

pub(super) fn check_format(format: i64) -> Result<()> {
    match format {
        FORMAT => Ok(()),
        ..FORMAT => Err(Error::new(
            ErrorKind::Damaged,
            "the table leaseq_store names no format; restore it",
        )),
        newer => Err(Error::new(
            ErrorKind::NewerFormat,
            format!(
                "its tables have format {newer}, and this leaseq knows {FORMAT}; upgrade leaseq"
            ),
        )),
    }
}

impl DocumentStore for SqliteStore {
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        self.transact(
            Access::Unsynced,
            |database| documents::next_numbers(database, count),
            |_| true,
        )
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        self.read(|database| documents::get(database, keys))
    }

    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        self.read(|database| documents::scan(database, index, range.clone(), limit, bodies))
    }

    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        self.read(|database| documents::tally(database, range.clone()))
    }

    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        // Polling an empty queue must not compete for the one right to write.
        if self.scan(Index::Order, range.clone(), 1, Bodies::Without)?.is_empty() {
            return Ok(Vec::new());
        }
        let take = |database: &_| documents::take(database, range.clone(), limit, stamp);
        self.transact(Access::Synced, take, |_| true)
    }

    fn write(&self, changes: &[Change]) -> Result<bool> {
        self.transact(Access::Synced, |database| documents::write(database, changes), |held| *held)
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.path).finish_non_exhaustive()
    }
}
