//! What one call on one queue works with.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::catalog::{Declaration, StoreTime};
use super::damage::unless_damaged;
use super::heads::Head;
use super::layout::{Id, IndexRange, Layout};
use super::message::MessageDocument;
use super::retries::Retries;
use crate::api::QueueSettings;
use crate::clock::{ManualClock, Millis, Moment};
use crate::document::port::{Bodies, Change, Document, DocumentStore, Index, Stamp};
use crate::document::reads::{Answers, Reads, Scan};
use crate::error::{Error, ErrorKind, Result};
use crate::queue::rules::Rules;

/// The most messages that one write changes, an enqueue aside.
pub(super) const CHUNK: usize = 1000;

/// A version for a changed document. It is random, not counted, so that a document which is deleted
/// and inserted again does not repeat a version that a slow writer still expects.
pub(super) fn new_version() -> i64 {
    getrandom::u64().expect("the system has a source of randomness").cast_signed()
}

pub(super) struct Call<'a> {
    pub(super) store: &'a dyn DocumentStore,
    pub(super) clock: Option<&'a ManualClock>,
    pub(super) queue: Arc<Declaration>,
}

impl Call<'_> {
    pub(super) fn layout(&self) -> Layout<'_> {
        Layout(self.queue.name())
    }

    pub(super) fn settings(&self) -> &QueueSettings {
        self.rules().settings()
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.queue.rules
    }

    pub(super) fn moment(&self) -> Moment {
        self.store_time().map_or_else(|| Moment::wall(self.clock), |time| Moment::of(time.now()))
    }

    /// The end of a lease that begins now. It is never early by the store's clock.
    pub(super) fn deadline(&self, visibility_ms: u64) -> Millis {
        self.moment()
            .after(visibility_ms + self.store_time().map_or(0, |time| time.lag.as_millis() as u64))
    }

    fn store_time(&self) -> Option<StoreTime> {
        self.queue.store_time.filter(|_| self.clock.is_none())
    }

    pub(super) fn now(&self) -> Millis {
        self.moment().millis()
    }

    /// The messages that exist among `ids`, which are distinct.
    pub(super) fn messages(
        &self,
        ids: impl IntoIterator<Item = Id>,
    ) -> Result<Vec<MessageDocument>> {
        let keys = ids.into_iter().map(|id| self.layout().message(id)).collect();
        self.decode(&self.read(Reads { keys, ..Reads::default() })?.documents)
    }

    /// The documents that exist among `keys`, which may repeat.
    pub(super) fn fetch(&self, keys: impl IntoIterator<Item = String>) -> Result<Fetched> {
        Ok(self
            .read(Reads { keys: keys.into_iter().collect(), ..Reads::default() })?
            .documents
            .into())
    }

    pub(super) fn scan(&self, Scan { index, range, limit, bodies }: Scan) -> Result<Vec<Document>> {
        self.store.scan(index, &range.start..&range.end, limit, bodies)
    }

    pub(super) fn read(&self, reads: Reads) -> Result<Answers> {
        read(self.store, reads)
    }

    /// False if it lost a race.
    pub(super) fn write(&self, changes: Vec<Change>) -> Result<bool> {
        write(self.store, changes)
    }

    pub(super) fn retries(&self) -> Retries<'_> {
        Retries::new(self.queue.name())
    }
}

/// False if it lost a race.
pub(super) fn write(store: &dyn DocumentStore, mut changes: Vec<Change>) -> Result<bool> {
    // A database locks rows in the order of the changes. If every writer sorts them by key, no two
    // writers deadlock.
    changes.sort_unstable_by(|a, b| a.key().cmp(b.key()));
    Ok(changes.is_empty() || store.write(&changes)?)
}

/// The answer to each of `scans`, in at most one call.
pub(super) fn scan_each(store: &dyn DocumentStore, scans: Vec<Scan>) -> Result<Vec<Vec<Document>>> {
    Ok(read(store, Reads { scans, ..Reads::default() })?.scans)
}

/// Keys may repeat, and all lists may be empty. The answer has as many scans and tallies as were asked for.
fn read(store: &dyn DocumentStore, mut reads: Reads) -> Result<Answers> {
    reads.keys.sort_unstable();
    reads.keys.dedup();
    let asked = (reads.scans.len(), reads.tallies.len());
    let answers = if asked == (0, 0) { reads.one_by_one(store)? } else { store.read(&reads)? };
    if asked != (answers.scans.len(), answers.tallies.len()) {
        return Err(Error::new(ErrorKind::Io, "the store did not answer each of several reads"));
    }
    Ok(answers)
}

/// Inserts a document that has no body and no timer, or updates it from the version `expected`.
pub(super) fn put(
    key: String,
    expected: Option<i64>,
    order: Option<String>,
    head: &impl Head,
) -> Change {
    put_stamped(key, expected, Stamp { version: new_version(), order, timer: None }, head)
}

pub(super) fn put_stamped(
    key: String,
    expected: Option<i64>,
    stamp: Stamp,
    head: &impl Head,
) -> Change {
    let head = head.encode();
    match expected {
        Some(expected) => Change::Update { key, expected, stamp, head },
        None => Change::Insert(Document { key, stamp, head, body: Bytes::new() }),
    }
}

pub(super) fn delete(old: &Document) -> Change {
    Change::Delete { key: old.key.clone(), expected: old.stamp.version }
}

/// The error of a call that takes several writes. If an earlier one was applied (`has_begun`), the call
/// as a whole has an unknown outcome.
pub(super) fn interrupted(error: Error, has_begun: bool) -> Error {
    if has_begun { error.with_unknown_outcome() } else { error }
}

/// Visits every document whose key is in `keys`, without its body, reading a page at a time.
pub(super) fn for_each_document(
    store: &dyn DocumentStore,
    mut keys: IndexRange,
    mut visit: impl FnMut(&Document) -> Result<()>,
) -> Result<()> {
    loop {
        let page = store.scan(Index::Key, keys.range(), CHUNK, Bodies::Without)?;
        page.iter().try_for_each(&mut visit)?;
        let Some(last) = page.get(CHUNK - 1) else { return Ok(()) };
        keys.start_after(&last.key);
    }
}

/// The documents of one `Call::fetch`, by key.
pub(super) struct Fetched(HashMap<String, Document>);

impl From<Vec<Document>> for Fetched {
    fn from(documents: Vec<Document>) -> Self {
        Self(documents.into_iter().map(|document| (document.key.clone(), document)).collect())
    }
}

impl Fetched {
    pub(super) fn document(&self, key: &str) -> Option<&Document> {
        self.0.get(key)
    }

    /// A document's version and head. A damaged one is logged and has no head, so that the caller can
    /// write over it.
    pub(super) fn get<H: Head>(&self, key: &str) -> Result<(Option<i64>, Option<H>)> {
        let Some(document) = self.document(key) else { return Ok((None, None)) };
        Ok((Some(document.stamp.version), unless_damaged(key, H::decode(document))?))
    }
}
