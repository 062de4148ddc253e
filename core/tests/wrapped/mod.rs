//! A store in front of an engine, whose calls a test replaces one by one.

use std::time::Duration;

use leaseq::{
    DeadLetter, Durability, Engine, Enqueued, Lease, ManualClock, Message, MessageId, Nack, Page,
    QueueFeatures, QueueSpec, QueueStats, QueueStore, Receipt, Receive, Result,
};
use tempfile::TempDir;

pub(crate) const PAYLOAD_BYTES: usize = 1 << 20;

/// An engine on a manual clock, in a directory that goes with it.
pub(crate) struct Bench {
    pub(crate) engine: Engine,
    #[allow(dead_code, reason = "not every test file moves the clock")]
    pub(crate) clock: ManualClock,
    _dir: TempDir,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let options = Engine::options().durability(Durability::Process).clock(clock.clone());
        let engine = options.max_payload_bytes(PAYLOAD_BYTES).open(dir.path()).unwrap();
        Self { engine, clock, _dir: dir }
    }

    /// A faithful wrapper, until a field is changed.
    pub(crate) fn wrapped(&self) -> Wrapped {
        Wrapped {
            engine: self.engine.clone(),
            features: leaseq::internal::ALL_FEATURES,
            declare: QueueStore::declare,
            enqueue_batch: QueueStore::enqueue_batch,
            receive: Box::new(QueueStore::receive),
            ack_batch: QueueStore::ack_batch,
            nack: QueueStore::nack,
            release: QueueStore::release,
            dead_letters: QueueStore::dead_letters,
        }
    }
}

type EnqueueBatch = fn(&Engine, &str, &[Message<'_>]) -> Result<Vec<Enqueued>>;
type Receiver = dyn Fn(&Engine, &str, Receive) -> Result<Vec<Lease>> + Send + Sync;

/// It implements only the required methods, so the provided ones are tested through it.
pub(crate) struct Wrapped {
    pub(crate) engine: Engine,
    pub(crate) features: QueueFeatures,
    pub(crate) declare: fn(&Engine, QueueSpec) -> Result<()>,
    pub(crate) enqueue_batch: EnqueueBatch,
    pub(crate) receive: Box<Receiver>,
    pub(crate) ack_batch: fn(&Engine, &str, &[Receipt]) -> Result<usize>,
    pub(crate) nack: fn(&Engine, &str, Receipt, Nack) -> Result<bool>,
    pub(crate) release: fn(&Engine, &str, Receipt) -> Result<bool>,
    pub(crate) dead_letters: fn(&Engine, &str, Page) -> Result<Vec<DeadLetter>>,
}

impl QueueStore for Wrapped {
    fn features(&self) -> QueueFeatures {
        self.features
    }

    fn declare(&self, spec: QueueSpec) -> Result<()> {
        self.features.check_spec(&spec)?;
        (self.declare)(&self.engine, spec)
    }

    fn enqueue_batch(&self, queue: &str, messages: &[Message<'_>]) -> Result<Vec<Enqueued>> {
        self.features.check_batch(messages, PAYLOAD_BYTES)?;
        (self.enqueue_batch)(&self.engine, queue, messages)
    }

    fn receive(&self, queue: &str, request: Receive) -> Result<Vec<Lease>> {
        (self.receive)(&self.engine, queue, request)
    }

    fn ack_batch(&self, queue: &str, receipts: &[Receipt]) -> Result<usize> {
        (self.ack_batch)(&self.engine, queue, receipts)
    }

    fn nack(&self, queue: &str, receipt: Receipt, nack: Nack) -> Result<bool> {
        (self.nack)(&self.engine, queue, receipt, nack)
    }

    fn release(&self, queue: &str, receipt: Receipt) -> Result<bool> {
        (self.release)(&self.engine, queue, receipt)
    }

    fn extend(&self, queue: &str, receipt: Receipt, visibility: Duration) -> Result<bool> {
        self.engine.extend(queue, receipt, visibility)
    }

    fn stats(&self, queue: &str) -> Result<QueueStats> {
        self.engine.stats(queue)
    }

    fn dead_letters(&self, queue: &str, page: Page) -> Result<Vec<DeadLetter>> {
        (self.dead_letters)(&self.engine, queue, page)
    }

    fn redrive(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.engine.redrive(queue, id)
    }

    fn purge(&self, queue: &str) -> Result<u64> {
        self.engine.purge(queue)
    }
}
