//! What one call on one queue works with, and how it tries again after losing a race.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::catalog::{Declaration, StoreTime};
use super::damage::unless_damaged;
use super::heads::Head;
use super::layout::{Id, IndexRange, Layout};
use super::message::MessageDocument;
use crate::admission::Backoff;
use crate::api::QueueSettings;
use crate::clock::{ManualClock, Millis, Moment};
use crate::document::port::{Bodies, Change, Document, DocumentStore, Index, Stamp};
use crate::error::{Error, ErrorKind, Result};

/// The most messages that one write changes, an enqueue aside.
pub(super) const CHUNK: usize = 1000;
/// How long a call goes on losing races before it gives up.
const CONTENTION_LIMIT: Duration = Duration::from_secs(10);
const AFTER_CONFLICT: Backoff =
    Backoff::exponential(Duration::from_micros(64), Duration::from_millis(16));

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
        Layout(self.queue.spec.name())
    }

    pub(super) fn settings(&self) -> &QueueSettings {
        self.queue.spec.settings()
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
        let keys: Vec<_> = ids.into_iter().map(|id| self.layout().message(id)).collect();
        self.decode(&self.get(&keys)?)
    }

    /// The documents that exist among `keys`, which may repeat.
    pub(super) fn fetch(&self, keys: impl IntoIterator<Item = String>) -> Result<Fetched> {
        let mut keys: Vec<_> = keys.into_iter().collect();
        keys.sort_unstable();
        keys.dedup();
        let documents = self.get(&keys)?.into_iter();
        Ok(Fetched(documents.map(|document| (document.key.clone(), document)).collect()))
    }

    /// False if it lost a race.
    pub(super) fn write(&self, mut changes: Vec<Change>) -> Result<bool> {
        // A database locks rows in the order of the changes. If every writer sorts them by key, no two
        // writers deadlock.
        changes.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        Ok(changes.is_empty() || self.store.write(&changes)?)
    }

    pub(super) fn retries(&self) -> Retries<'_> {
        Retries::new(self.queue.spec.name())
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        if keys.is_empty() { Ok(Vec::new()) } else { self.store.get(keys) }
    }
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

impl Fetched {
    /// A document's version and head. A damaged one is logged and has no head, so that the caller can
    /// write over it.
    pub(super) fn get<H: Head>(&self, key: &str) -> Result<(Option<i64>, Option<H>)> {
        let Some(document) = self.0.get(key) else { return Ok((None, None)) };
        Ok((Some(document.stamp.version), unless_damaged(key, H::decode(document))?))
    }
}

/// The state of a call whose writes lose races. Each loss means that another call's write was applied.
pub(super) struct Retries<'a> {
    queue: &'a str,
    first_loss: Option<Instant>,
    losses: u32,
    /// How many messages to put in the next write. A loss halves it, because a write conflicts if any one
    /// of its documents has changed, so a large one could lose to small ones for ever.
    pub(super) chunk: usize,
}

impl<'a> Retries<'a> {
    pub(super) fn new(queue: &'a str) -> Self {
        Self { queue, first_loss: None, losses: 0, chunk: CHUNK }
    }

    /// Calls `write` until it answers true.
    pub(super) fn repeat(mut self, mut write: impl FnMut() -> Result<bool>) -> Result<()> {
        while !write()? {
            self.lost(1)?;
        }
        Ok(())
    }

    /// Takes the answer to a write of `tried` messages, sets `chunk` for the next, and returns whether
    /// the write was applied. If the store may have refused it for its size, that is no error yet.
    pub(super) fn record(&mut self, tried: usize, written: Result<bool>) -> Result<bool> {
        let is_size = |error: &Error| {
            matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Full)
                && !error.is_outcome_unknown()
        };
        match &written {
            Ok(true) => *self = Self { chunk: CHUNK.min(self.chunk * 2), ..Self::new(self.queue) },
            Ok(false) => self.lost(tried)?,
            Err(error) if tried > 1 && is_size(error) => self.chunk = tried / 2,
            Err(_) => return written,
        }
        Ok(written.unwrap_or(false))
    }

    /// Records that a write of `tried` messages lost. Pauses from the second loss on, and fails once the
    /// losses have gone on for `CONTENTION_LIMIT`.
    pub(super) fn lost(&mut self, tried: usize) -> Result<()> {
        if self.first_loss.get_or_insert_with(Instant::now).elapsed() > CONTENTION_LIMIT {
            let text = format!(
                "queue {:?} is too busy: other calls won every race for {CONTENTION_LIMIT:?}; try again",
                self.queue
            );
            return Err(Error::new(ErrorKind::Unavailable, text));
        }
        if self.losses > 0 {
            thread::sleep(AFTER_CONFLICT.delay(self.losses));
        }
        (self.losses, self.chunk) = (self.losses + 1, tried.div_ceil(2).max(1));
        Ok(())
    }
}
