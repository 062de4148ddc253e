//! What a database must do to hold queues. Nothing here knows what a queue is.
//!
//! The types are exhaustive on purpose: a store has to keep every field and apply every change, so
//! none could be added without it.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::queue::Watcher;
use super::reads::{Answers, Reads};
use super::takes::{Most, Taken, Timers};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::DEFAULT_PAYLOAD_BYTES;

/// One row of a store.
///
/// Keys and indexed values are 1 to 1,000 bytes of printable ASCII, and compare byte by byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// Unique in the store.
    pub key: String,
    /// Its version and its values in the indexes.
    pub stamp: Stamp,
    /// Any bytes, up to 128 KiB. An update replaces them.
    pub head: Bytes,
    /// Any bytes, up to [`max_body_bytes`](DocumentStore::max_body_bytes). They never change. Empty in
    /// an answer that leaves bodies out.
    pub body: Bytes,
}

/// The part of a [`Document`] that a store compares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Any number. The caller picks a new one for each change, and a store only tests it for equality.
    pub version: i64,
    /// Its value in [`Index::Order`], if it is in that index.
    pub order: Option<String>,
    /// Its value in [`Index::Timer`], if it is in that index.
    pub timer: Option<String>,
}

/// A way to find documents. Several may share an order or a timer, and then come in any sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// By [`Document::key`].
    Key,
    /// By [`Stamp::order`].
    Order,
    /// By [`Stamp::timer`].
    Timer,
}

/// Whether a scan fetches bodies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bodies {
    /// Each document comes whole.
    With,
    /// Each body is left empty.
    Without,
}

/// What a range of an index holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many documents.
    pub documents: u64,
    /// The sum of their bodies' lengths.
    pub body_bytes: u64,
    /// The least of their keys.
    pub least_key: Option<String>,
}

/// One conditional change of a [`write`](DocumentStore::write).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Adds a document, if none has its key.
    Insert(Document),
    /// Replaces a document's stamp and head, if it exists and has the expected version.
    Update {
        /// Which document.
        key: String,
        /// The version that it must have.
        expected: i64,
        /// Its new stamp.
        stamp: Stamp,
        /// Its new head.
        head: Bytes,
    },
    /// Removes a document, if it exists and has the expected version.
    Delete {
        /// Which document.
        key: String,
        /// The version that it must have.
        expected: i64,
    },
}

impl Change {
    /// The key of the document that it changes.
    pub fn key(&self) -> &str {
        match self {
            Self::Insert(Document { key, .. })
            | Self::Update { key, .. }
            | Self::Delete { key, .. } => key,
        }
    }
}

/// A document for [`append`](DocumentStore::append), which has yet to get its number.
///
/// A `#` in its key, its order or its timer stands for twice that number, plus one if it `is_odd`, as 16 lower-case hex
/// digits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unnumbered {
    /// With a `#` in its key.
    pub document: Document,
    /// See above.
    pub is_odd: bool,
}

impl Unnumbered {
    /// The document under this number.
    pub fn numbered(&self, number: u64) -> Document {
        let digits = format!("{:016x}", number << 1 | u64::from(self.is_odd));
        let fill = |text: &String| text.replace('#', &digits);
        let Document { key, stamp: Stamp { version, order, timer }, head, body } = &self.document;
        let stamp = Stamp {
            version: *version,
            order: order.as_ref().map(fill),
            timer: timer.as_ref().map(fill),
        };
        Document { key: fill(key), stamp, head: head.clone(), body: body.clone() }
    }
}

/// Versioned documents with two ordered indexes, and a sequence.
///
/// Every call may block. A change is durable when its call returns, and every later call, from any
/// process, sees it. A read need be no snapshot, but it shows no change that may yet be undone, and
/// once it has shown one change of a write, later reads show all of them.
///
/// A range includes its start and not its end, and its start is never past its end. A limit or a count
/// is at least 1, and no slice is empty.
///
/// A store that cannot be reached fails as [`Unavailable`](crate::ErrorKind::Unavailable). If a `take`
/// or a `write` may have been applied all the same, its error
/// [says so](crate::Error::with_unknown_outcome).
///
/// The provided methods are for a store that is reached over a network, to save round trips and polls.
pub trait DocumentStore {
    /// The largest body, and so the largest payload. It never blocks or changes.
    fn max_body_bytes(&self) -> usize {
        DEFAULT_PAYLOAD_BYTES
    }

    /// Draws `count` rising numbers below 2⁶³, all greater than those of any call that had returned
    /// when this one began. There may be gaps. A crash may forget a draw only if no write followed it.
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>>;

    /// The documents that exist among up to 30,000 distinct keys, in any order, without bodies.
    fn get(&self, keys: &[String]) -> Result<Vec<Document>>;

    /// The first `limit` documents in a range of an index, in its order. The cost must not grow with
    /// what lies outside the range, or past the limit.
    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>>;

    /// Sums up a range of [`Index::Order`].
    fn tally(&self, range: Range<&str>) -> Result<Tally>;

    /// Gives `stamp` to the first `limit` documents in a range of [`Index::Order`], and returns them
    /// as they then are, with bodies, in any order. The new order lies outside the range.
    ///
    /// Each document is found and stamped in one atomic step, so racing calls never get the same
    /// one. A document that another call is changing may be passed over. The cost is as a scan's.
    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>>;

    /// Applies all of up to 50,000 changes, or none. They have distinct keys, and are sorted by key.
    ///
    /// False, with nothing changed, if a condition does not hold, or if the database gave way to a
    /// racing call. The caller then reads again.
    fn write(&self, changes: &[Change]) -> Result<bool>;

    /// A get, then the scans and then the tallies, each in its turn or all from one snapshot.
    fn read(&self, reads: &Reads) -> Result<Answers> {
        reads.one_by_one(self)
    }

    /// Draws a number for each of up to 10,000 documents, in their order, and inserts them all. `None`, with nothing
    /// inserted, if the database gave way to a racing call.
    fn append(&self, documents: &[Unnumbered]) -> Result<Option<Vec<u64>>> {
        let numbers = draw(self, documents.len())?;
        let insert =
            |(document, &number): (&Unnumbered, _)| Change::Insert(document.numbered(number));
        let mut changes: Vec<_> = documents.iter().zip(&numbers).map(insert).collect();
        changes.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        Ok(self.write(&changes)?.then_some(numbers))
    }

    /// A scan for timers that are due and, if there is none, a [`take`](Self::take). It need not be atomic.
    ///
    /// A store that has to step over very many removed documents may for up to a second look only past what it has seen
    /// already, as long as it finds something there.
    fn take_unless_due(
        &self,
        range: Range<&str>,
        most: Most,
        stamp: &Stamp,
        timers: Timers<'_>,
    ) -> Result<Taken> {
        match self.scan(Index::Timer, timers.due, timers.limit, Bodies::Without)? {
            due if due.is_empty() && most.documents == 0 => Ok(Taken::Documents(due)),
            due if due.is_empty() => {
                self.take(range.clone(), most.count_in(self, range)?, stamp).map(Taken::Documents)
            }
            due => Ok(Taken::Due(due)),
        }
    }

    /// The time by the store's own clock, which then decides every deadline. `None` leaves them to each process's.
    fn time(&self) -> Result<Option<SystemTime>> {
        Ok(None)
    }

    /// Returns once all that reads have shown is as durable as a write. It is for a store that may show a change whose
    /// writer gave up waiting for a replica.
    fn confirm_reads(&self) -> Result<()> {
        Ok(())
    }

    /// Whether `watcher` will [hear](Watcher::changed) of what any process writes to a queue after the store has answered
    /// [`Taken::Empty`] for it. It is asked often, and must not block. While it is false, waiting receives poll.
    fn watch(&self, _watcher: &Watcher) -> bool {
        false
    }
}

/// As [`DocumentStore::next_numbers`], but it checks their count.
pub(super) fn draw(store: &(impl DocumentStore + ?Sized), count: usize) -> Result<Vec<u64>> {
    let too_few =
        || Error::new(ErrorKind::Io, "the store drew fewer numbers than it was asked for");
    Some(store.next_numbers(count)?).filter(|numbers| numbers.len() == count).ok_or_else(too_few)
}

macro_rules! forward_through {
    ($($pointer:ty),*) => {$(
        impl<S: DocumentStore + ?Sized> DocumentStore for $pointer {
            fn max_body_bytes(&self) -> usize {
                S::max_body_bytes(self)
            }
            fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
                S::next_numbers(self, count)
            }
            fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
                S::get(self, keys)
            }
            fn scan(
                &self,
                index: Index,
                range: Range<&str>,
                limit: usize,
                bodies: Bodies,
            ) -> Result<Vec<Document>> {
                S::scan(self, index, range, limit, bodies)
            }
            fn tally(&self, range: Range<&str>) -> Result<Tally> {
                S::tally(self, range)
            }
            fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
                S::take(self, range, limit, stamp)
            }
            fn write(&self, changes: &[Change]) -> Result<bool> {
                S::write(self, changes)
            }
            fn read(&self, reads: &Reads) -> Result<Answers> {
                S::read(self, reads)
            }
            fn append(&self, documents: &[Unnumbered]) -> Result<Option<Vec<u64>>> {
                S::append(self, documents)
            }
            fn take_unless_due(
                &self,
                range: Range<&str>,
                most: Most,
                stamp: &Stamp,
                timers: Timers<'_>,
            ) -> Result<Taken> {
                S::take_unless_due(self, range, most, stamp, timers)
            }
            fn time(&self) -> Result<Option<SystemTime>> {
                S::time(self)
            }
            fn confirm_reads(&self) -> Result<()> {
                S::confirm_reads(self)
            }
            fn watch(&self, watcher: &Watcher) -> bool {
                S::watch(self, watcher)
            }
        }
    )*};
}
forward_through!(&S, Box<S>, Arc<S>);
