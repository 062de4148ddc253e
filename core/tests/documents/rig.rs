//! A store that shows each call to a test, and short calls on one queue.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use leaseq::document::{Bodies, Change, Document, DocumentStore, Index, MemoryStore, Stamp, Tally};
use leaseq::{
    DocumentQueue, Error, ErrorKind, Lease, ManualClock, QueueSpec, QueueStore, Receive, Result,
};

pub(crate) const JOBS: &str = "jobs";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Pass,
    FailBefore,
    /// The call is applied, and its answer lost.
    FailAfter,
}

pub(crate) struct Watched<'a> {
    inner: MemoryStore,
    /// Runs before each call, and is told whether that may change something.
    before: Box<dyn Fn(bool) -> Verdict + Send + Sync + 'a>,
    /// A fault: it makes a write's changes one by one.
    pub(crate) splits_writes: AtomicBool,
    /// A write of more changes is refused as too large.
    pub(crate) most_changes: AtomicUsize,
    pub(crate) calls: AtomicUsize,
    /// How many documents have been returned, summed up or changed.
    pub(crate) touched: AtomicUsize,
}

impl Watched<'_> {
    fn call<T>(
        &self,
        may_change: bool,
        call: impl FnOnce(&MemoryStore) -> Result<T>,
        touched: impl FnOnce(&T) -> usize,
    ) -> Result<T> {
        let away = Error::new(ErrorKind::Unavailable, "the store is away");
        let verdict = (self.before)(may_change);
        if verdict == Verdict::FailBefore {
            return Err(away);
        }
        let answer = call(&self.inner)?;
        self.calls.fetch_add(1, SeqCst);
        self.touched.fetch_add(touched(&answer), SeqCst);
        if verdict == Verdict::Pass { Ok(answer) } else { Err(away.with_unknown_outcome()) }
    }
}

/// It also holds its caller to what the trait promises a store.
impl DocumentStore for Watched<'_> {
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        assert!(count > 0);
        self.call(false, |store| store.next_numbers(count), |_| 0)
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        assert!((1..=30_000).contains(&keys.len()) && keys.iter().all(|key| is_plain(key)));
        self.call(false, |store| store.get(keys), Vec::len)
    }

    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        assert!(limit > 0 && is_sound(&range));
        self.call(false, |store| store.scan(index, range, limit, bodies), Vec::len)
    }

    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        assert!(is_sound(&range));
        self.call(false, |store| store.tally(range), |tally| tally.documents as usize)
    }

    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        assert!(limit > 0 && is_sound(&range));
        assert!(stamp.order.as_deref().is_none_or(|order| !range.contains(&order)));
        self.call(true, |store| store.take(range, limit, stamp), Vec::len)
    }

    fn write(&self, changes: &[Change]) -> Result<bool> {
        assert!((1..=50_000).contains(&changes.len()));
        assert!(changes.is_sorted_by(|a, b| a.key() < b.key()));
        assert!(changes.iter().all(|change| is_plain(change.key())));
        if changes.len() > self.most_changes.load(SeqCst) {
            return Err(Error::new(ErrorKind::TooLarge, "the write is too large"));
        }
        if self.splits_writes.load(SeqCst) {
            return Ok(changes.chunks(1).all(|change| self.inner.write(change).unwrap()));
        }
        self.call(true, |store| store.write(changes), |_| changes.len())
    }
}

fn is_plain(text: &str) -> bool {
    (1..=1000).contains(&text.len()) && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

fn is_sound(range: &Range<&str>) -> bool {
    is_plain(range.start) && is_plain(range.end) && range.start <= range.end
}

/// A store with the queue `jobs`, and the clock of every handle on it.
pub(crate) struct Site {
    pub(crate) store: MemoryStore,
    pub(crate) clock: ManualClock,
}

impl Site {
    pub(crate) fn new(set: impl FnOnce(QueueSpec) -> QueueSpec) -> Self {
        let site = Self { store: MemoryStore::new(), clock: ManualClock::new() };
        site.handle().declare(set(QueueSpec::new(JOBS))).unwrap();
        site
    }

    pub(crate) fn handle(&self) -> DocumentQueue<Watched<'static>> {
        self.watched(|_| Verdict::Pass)
    }

    pub(crate) fn watched<'a>(
        &self,
        before: impl Fn(bool) -> Verdict + Send + Sync + 'a,
    ) -> DocumentQueue<Watched<'a>> {
        let (inner, before) = (self.store.clone(), Box::new(before));
        let store = Watched {
            inner,
            before,
            splits_writes: false.into(),
            most_changes: usize::MAX.into(),
            calls: 0.into(),
            touched: 0.into(),
        };
        DocumentQueue::new(store).clock(self.clock.clone())
    }

    pub(crate) fn pass(&self, seconds: u64) {
        self.clock.advance(secs(seconds));
    }

    pub(crate) fn set_head(&self, key: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let old = self.store.get(&[key.to_owned()]).unwrap().remove(0);
        let mut head = old.head.to_vec();
        change(&mut head);
        let (key, expected) = (old.key, old.stamp.version);
        let update = Change::Update { key, expected, stamp: old.stamp, head: head.into() };
        assert!(self.store.write(&[update]).unwrap());
    }

    /// The keys of the queue's messages, groups and dedupe keys.
    pub(crate) fn keys(&self) -> Vec<String> {
        let all = self.store.scan(Index::Key, "jobs/".."jobs0", usize::MAX, Bodies::Without);
        all.unwrap().into_iter().map(|it| it.key).filter(|key| key != "jobs/discards/").collect()
    }
}

/// The calls on the store that `call` makes, and the documents that they touch.
pub(crate) fn cost(queues: &DocumentQueue<Watched<'_>>, call: impl FnOnce()) -> (usize, usize) {
    let Watched { calls, touched, .. } = queues.store();
    let before = (calls.load(SeqCst), touched.load(SeqCst));
    call();
    (calls.load(SeqCst) - before.0, touched.load(SeqCst) - before.1)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn take(queues: &dyn QueueStore, count: usize) -> Vec<Lease> {
    queues.receive(JOBS, Receive::up_to(count)).unwrap()
}

pub(crate) fn text(lease: &Lease) -> String {
    String::from_utf8(lease.payload().to_vec()).unwrap()
}

/// Receives and acknowledges until nothing comes, and returns the payloads.
pub(crate) fn drain(queues: &dyn QueueStore) -> Vec<String> {
    let mut payloads = Vec::new();
    while let Some(lease) = take(queues, 1).pop() {
        assert!(queues.ack(JOBS, lease.receipt()).unwrap());
        payloads.push(text(&lease));
    }
    payloads
}
