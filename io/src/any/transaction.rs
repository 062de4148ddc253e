//! A transaction whose queues and streams are given by name.

use std::fmt;

use leaseq::{Committed, Engine, Message, NewEvent, Receipt, Result, StreamPosition};

use super::handle::AnyStore;
use crate::client::Operation;

/// As a [`Transaction`](leaseq::Transaction), from [`AnyStore::transaction`]. Names are looked up by the commit.
///
/// ```
/// use leaseq::{QueueSpec, QueueStore, Receive};
///
/// # let dir = tempfile::tempdir()?;
/// let engine = leaseq_io::SharedEngine::open(dir.path())?;
/// engine.declare(QueueSpec::new("orders"))?;
/// engine.declare(QueueSpec::new("invoices"))?;
/// engine.enqueue("orders", "order 7".into())?;
///
/// for order in engine.receive("orders", Receive::up_to(1))? {
///     let mut step = engine.transaction();
///     step.ack("orders", order.receipt()).enqueue("invoices", "invoice 7");
///     step.commit()?;
/// }
/// assert_eq!(engine.stats("invoices")?.ready, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing happens until it is committed"]
pub struct AnyTransaction<'a> {
    store: AnyStore,
    operations: Vec<Operation<'a>>,
}

impl AnyStore {
    /// Starts a transaction.
    pub fn transaction<'a>(&self) -> AnyTransaction<'a> {
        AnyTransaction { store: self.clone(), operations: Vec::new() }
    }
}

impl<'a> AnyTransaction<'a> {
    /// Adds an ack. After the commit, tell a worker's job with [`mark_acked`](leaseq::worker::Job::mark_acked).
    pub fn ack(&mut self, queue: &str, receipt: Receipt) -> &mut Self {
        self.add(Operation::Ack(queue.into(), receipt))
    }

    /// Adds an enqueue.
    pub fn enqueue(&mut self, queue: &str, message: impl Into<Message<'a>>) -> &mut Self {
        self.add(Operation::Enqueue(queue.into(), message.into()))
    }

    /// Adds an event.
    pub fn append(&mut self, stream: &str, event: NewEvent<impl AsRef<[u8]>>) -> &mut Self {
        self.add(Operation::Append(stream.into(), event.into_owned()))
    }

    /// Adds a named follower's position, which must lie past the stored one.
    pub fn commit_position(
        &mut self,
        stream: &str,
        name: &str,
        position: impl Into<StreamPosition>,
    ) -> &mut Self {
        self.add(Operation::CommitPosition(stream.into(), name.into(), position.into()))
    }

    /// Adds an inbox claim, which can be made once for each consumer, source and id.
    pub fn claim(&mut self, consumer: &str, source: &str, id: &str) -> &mut Self {
        self.add(Operation::Claim([consumer, source, id].map(Into::into)))
    }

    /// Applies everything or nothing, as [`Transaction::commit`](leaseq::Transaction::commit) does.
    pub fn commit(self) -> Result<Committed> {
        let Self { store, operations } = &self;
        store.on_either(
            "transactions",
            |engine| commit(engine, operations),
            |it| it.commit(operations),
        )
    }

    fn add(&mut self, operation: Operation<'a>) -> &mut Self {
        self.operations.push(operation);
        self
    }
}

fn commit(engine: &Engine, operations: &[Operation<'_>]) -> Result<Committed> {
    let mut step = engine.transaction();
    for operation in operations {
        match operation {
            Operation::Ack(queue, receipt) => step.ack(&engine.queue(queue)?, *receipt),
            Operation::Enqueue(queue, message) => {
                step.enqueue(&engine.queue(queue)?, message.clone())
            }
            Operation::Append(stream, event) => step.append(&engine.stream(stream)?, event.clone()),
            Operation::CommitPosition(stream, name, position) => {
                step.commit_position(&engine.stream(stream)?, name, *position)
            }
            Operation::Claim([consumer, source, id]) => step.claim(consumer, source, id),
        };
    }
    step.commit()
}

impl fmt::Debug for AnyTransaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyTransaction")
            .field("operations", &self.operations.len())
            .finish_non_exhaustive()
    }
}
