//! Acks and enqueues across queues, all or nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::handle::Engine;
use super::queue::Queue;
use crate::api::{Enqueued, Message, Receipt};
use crate::error::{Error, Result};
use crate::queue::plan::{self, Part};
use crate::queue::{Done, QueueState, Step};

/// Acks and enqueues on any of one engine's queues, which commit together or not at all.
///
/// Nothing happens, and nothing is locked, before [`commit`](Self::commit). Acknowledging a message and
/// enqueueing its result in one transaction makes a step that happens exactly once.
///
/// ```
/// use leaseq::{Engine, QueueSpec};
///
/// # let dir = tempfile::tempdir()?;
/// let engine = Engine::open(dir.path())?;
/// let orders = engine.declare(QueueSpec::new("orders"))?;
/// let invoices = engine.declare(QueueSpec::new("invoices"))?;
/// orders.enqueue("order 7")?;
///
/// let order = orders.receive()?;
/// let mut step = engine.transaction();
/// step.ack(&orders, order.receipt()).enqueue(&invoices, "invoice 7");
/// step.commit()?;
/// assert_eq!((orders.stats()?.leased, invoices.stats()?.ready), (0, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing happens until it is committed"]
pub struct Transaction<'a> {
    pub(super) engine: Engine,
    /// By queue number, which is the order in which the queues are locked.
    changes: BTreeMap<u32, Changes<'a>>,
    enqueues: usize,
    acks: usize,
    /// The name of a queue that belongs to another engine.
    foreign: Option<String>,
}

struct Changes<'a> {
    queue: Arc<QueueState>,
    acks: Vec<Receipt>,
    messages: Vec<Message<'a>>,
    /// Each message's place among all the enqueues.
    places: Vec<usize>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, changes: BTreeMap::new(), enqueues: 0, acks: 0, foreign: None }
    }

    /// Adds an ack. Acks count as coming first, so they free room and keys for the enqueues.
    pub fn ack(&mut self, queue: &Queue, receipt: Receipt) -> &mut Self {
        self.acks += 1;
        self.changes_to(queue).acks.push(receipt);
        self
    }

    /// Adds an enqueue. One whose dedupe key is taken is answered as a duplicate, and fails nothing.
    pub fn enqueue(&mut self, queue: &Queue, message: impl Into<Message<'a>>) -> &mut Self {
        let place = self.enqueues;
        self.enqueues += 1;
        let changes = self.changes_to(queue);
        changes.messages.push(message.into());
        changes.places.push(place);
        self
    }

    /// Applies everything, and answers for each enqueue in order. Waits for the disk in `Disk` mode.
    ///
    /// # Errors
    /// [`StaleReceipt`](crate::ErrorKind::StaleReceipt), [`Full`](crate::ErrorKind::Full) or a limit
    /// fails the whole, and the text says which receipt or queue it was.
    pub fn commit(self) -> Result<Vec<Enqueued>> {
        self.engine.shared().run(|| self.step())
    }

    /// The async twin of [`commit`](Self::commit).
    pub async fn commit_async(self) -> Result<Vec<Enqueued>> {
        self.engine.shared().run_async(|| self.step()).await
    }

    fn changes_to(&mut self, queue: &Queue) -> &mut Changes<'a> {
        if !Arc::ptr_eq(queue.shared(), self.engine.shared()) {
            self.foreign = Some(queue.name().to_owned());
        }
        self.changes.entry(queue.state.number).or_insert_with(|| Changes {
            queue: queue.state.clone(),
            acks: Vec::new(),
            messages: Vec::new(),
            places: Vec::new(),
        })
    }

    pub(super) fn step(&self) -> Step<Done<Vec<Enqueued>>> {
        let shared = self.engine.shared();
        shared.log.check()?;
        if let Some(name) = &self.foreign {
            let text = format!("queue {name:?} belongs to another engine than the transaction");
            return Err(Error::invalid(text).into());
        }
        let messages = self.changes.values().flat_map(|changes| &changes.messages);
        Message::check_all(messages, self.acks + self.enqueues, shared.max_payload_bytes)?;

        let parts = self.changes.values().map(|Changes { queue, acks, messages, .. }| Part {
            queue,
            acks,
            messages,
        });
        let mut places = self.changes.values().flat_map(|changes| &changes.places);
        let mut answers = vec![Enqueued::NONE; self.enqueues];
        let ticket = plan::apply(&parts.collect::<Vec<_>>(), |enqueued| {
            if let Some(&place) = places.next() {
                answers[place] = enqueued;
            }
        })?;
        Ok(Done(answers, ticket))
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { acks, enqueues, .. } = self;
        f.debug_struct("Transaction").field("acks", acks).field("enqueues", enqueues).finish()
    }
}
