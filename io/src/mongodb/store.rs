//! The blocking store, over the driver's futures.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use leaseq::document::{Bodies, Change, Document, DocumentStore, Index, Stamp, Tally};
use leaseq::{Error, ErrorKind, Result};
use mongodb::Client;
use tokio::sync::Semaphore;

use super::abandoned::IdleTransactionReaper;
use super::address::Address;
use super::error::{self, DriverResult};
use super::layout::{Collections, MAX_BODY_BYTES};
use super::runtime::Runtime;
use super::write::{self, WriteOutcome};
use crate::url::StoreUrl;

/// How long a drop tries to end its sessions, which the server otherwise keeps for half an hour.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(250);

/// A [`DocumentStore`] in a database of a MongoDB replica set.
///
/// Every call blocks, for a bounded time. Any number of threads may share it, those of a tokio runtime
/// included, and any number of processes may share the database.
///
/// ```no_run
/// use leaseq::{DocumentQueue, QueueSpec, QueueStore};
/// use leaseq_io::mongodb::MongoStore;
///
/// let queues = DocumentQueue::new(MongoStore::connect("mongodb://one,two,three/shop")?);
/// queues.declare(QueueSpec::new("jobs"))?;
/// # Ok::<(), leaseq::Error>(())
/// ```
pub struct MongoStore {
    collections: Collections,
    reaper: IdleTransactionReaper,
    /// Keeps a connection free for each call. The driver takes one for each command, so a transaction
    /// could otherwise find them all taken by calls that wait for its commit.
    permits: Semaphore,
    url: StoreUrl,
    call_timeout: Duration,
    runtime: Runtime,
}

/// A failed call.
struct Failure {
    error: Error,
    /// Whether its last command may have run.
    leaves_doubt: bool,
}

impl Failure {
    fn into_error(self, was_change: bool) -> Error {
        if self.leaves_doubt && was_change { self.error.with_unknown_outcome() } else { self.error }
    }
}

impl MongoStore {
    /// Connects to the database that a [URL](StoreUrl) names, and creates the collections and indexes
    /// that are missing.
    ///
    /// # Errors
    /// [`Invalid`](ErrorKind::Invalid) for a bad URL or wrong credentials,
    /// [`Unavailable`](ErrorKind::Unavailable) if no primary answers,
    /// [`Unsupported`](ErrorKind::Unsupported) if the server is older than 5.0 or no member of a replica set, and
    /// [`NewerFormat`](ErrorKind::NewerFormat) if a newer leaseq made the collections.
    pub fn connect(url: &str) -> Result<Self> {
        let runtime = Runtime::start()?;
        let Address { shown: url, database, options, call_timeout, calls_at_once } =
            Address::resolve(url, &runtime)?;
        // It reads the files that the URL names, and does not yet use the network.
        let client = runtime.within(|| Client::with_options(options)).map_err(|error| {
            let text = format!("cannot open {url}: {}; check its options and files", error.kind);
            Error::new(ErrorKind::Invalid, text)
        })?;
        let collections = Collections::new(client.database(&database));
        let (reaper, permits) =
            (IdleTransactionReaper::new(client), Semaphore::new(calls_at_once.into()));
        let store = Self { collections, reaper, permits, url, call_timeout, runtime };
        store.call("open", store.collections.prepare())?;
        Ok(store)
    }

    /// For work that leaves nothing behind that a caller could mind.
    fn call<T>(&self, action: &str, work: impl Future<Output = DriverResult<T>>) -> Result<T> {
        self.attempt(action, work).map_err(|failure| failure.error)
    }

    /// `action` completes "cannot ...".
    fn attempt<T>(
        &self,
        action: &str,
        work: impl Future<Output = DriverResult<T>>,
    ) -> Result<T, Failure> {
        self.runtime.check().map_err(|error| Failure { error, leaves_doubt: false })?;
        let mut has_begun = false;
        let with_permit = async {
            let _permit = self.permits.acquire().await;
            has_begun = true;
            work.await
        };
        let (error, leaves_doubt) = match self.runtime.run(self.call_timeout, with_permit) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) => {
                (error::from_driver(action, &self.url, &error), error::leaves_doubt(&error))
            }
            None => (error::timed_out(action, &self.url, self.call_timeout), has_begun),
        };
        Err(Failure { error, leaves_doubt })
    }
}

impl DocumentStore for MongoStore {
    fn max_body_bytes(&self) -> usize {
        MAX_BODY_BYTES
    }

    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        let count = u32::try_from(count)
            .map_err(|_| Error::new(ErrorKind::TooLarge, format!("cannot draw {count} numbers")))?;
        let last = self.call("write to", self.collections.draw(count.into()))?;
        Ok((last - u64::from(count) + 1..=last).collect())
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        self.call("read", self.collections.get(keys))
    }

    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        self.call("read", self.collections.scan(index, range, limit, bodies))
    }

    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        self.call("read", self.collections.tally(range))
    }

    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        let mut taken = Vec::new();
        let taking =
            self.reaper.reap_during(self.collections.take(range, limit, stamp, &mut taken));
        match self.attempt("take from", taking) {
            Err(failure) if taken.is_empty() => Err(failure.into_error(true)),
            _ => Ok(taken),
        }
    }

    fn write(&self, changes: &[Change]) -> Result<bool> {
        if let [change] = changes {
            let writing = self.reaper.reap_during(self.collections.write_one(change));
            return self.attempt("write to", writing).map_err(|failure| failure.into_error(true));
        }
        let mut is_committing = false;
        let transaction = async {
            match self.collections.stage(changes).await? {
                (WriteOutcome::Applied, session) => {
                    is_committing = true;
                    return write::commit(session).await;
                }
                (WriteOutcome::Conflict, _) => self.reaper.reap().await,
                (WriteOutcome::Refused, _) => {}
            }
            Ok(false)
        };
        self.attempt("write to", transaction).map_err(|failure| failure.into_error(is_committing))
    }
}

impl Drop for MongoStore {
    fn drop(&mut self) {
        let client = self.collections.database.client().clone();
        if self.runtime.check().is_err() {
            // The last clone would end the parent's sessions.
            return std::mem::forget(client);
        }
        self.runtime.run(SHUTDOWN_TIMEOUT, client.shutdown().immediate(true).into_future());
    }
}

impl fmt::Debug for MongoStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MongoStore").field("url", &self.url).finish_non_exhaustive()
    }
}
