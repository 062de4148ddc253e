//! Changes across queues and streams, all or nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::engine::Engine;
use super::queue::Queue;
use super::stream::Stream;
use crate::api::{Enqueued, Message, Receipt};
use crate::call::{Done, FirstNow, Step, atomic_commit};
use crate::claims::{self, Key};
use crate::engine::Shared;
use crate::error::{Error, Result};
use crate::limits;
use crate::queue::QueueState;
use crate::queue::calls::plan::{Part, Plan};
use crate::stream::{self, AsEvent, EventParts, StreamPosition, StreamState};
use crate::sync::shim::pin;

/// Acks, enqueues, appends and followers' positions on any of one engine's queues and streams, and
/// inbox claims, which commit together or not at all.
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
    pub(crate) engine: Engine,
    /// By number, which is the order in which they are locked. So are the streams, after the queues.
    queues: BTreeMap<u32, QueueChanges<'a>>,
    streams: BTreeMap<u32, StreamChanges<'a>>,
    claims: BTreeSet<Key>,
    operations: usize,
    enqueues: usize,
    appends: usize,
    /// Names a bad claim, or a queue or stream that belongs to another engine.
    mistake: Option<Error>,
}

/// What a [`Transaction`] has stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed {
    /// The answer to each enqueue, in the order in which they were added.
    pub enqueued: Vec<Enqueued>,
    /// The position of each appended event, in the order in which they were added.
    pub appended: Vec<StreamPosition>,
}

struct QueueChanges<'a> {
    queue: Arc<QueueState>,
    acks: Vec<Receipt>,
    messages: Vec<Message<'a>>,
    /// Each message's index among all the enqueues.
    indices: Vec<usize>,
    first_now: FirstNow,
}

struct StreamChanges<'a> {
    stream: Arc<StreamState>,
    events: Vec<Box<dyn AsEvent + Send + Sync + 'a>>,
    /// Each event's index among all the appends.
    indices: Vec<usize>,
    positions: BTreeMap<String, StreamPosition>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(engine: Engine) -> Self {
        let (queues, streams, claims) = Default::default();
        Self {
            engine,
            queues,
            streams,
            claims,
            operations: 0,
            enqueues: 0,
            appends: 0,
            mistake: None,
        }
    }

    /// Adds an ack. Acks count as coming first, so they free room and keys for the enqueues.
    pub fn ack(&mut self, queue: &Queue, receipt: Receipt) -> &mut Self {
        self.changes_to(queue).acks.push(receipt);
        self
    }

    /// Adds an enqueue. One whose dedupe key is taken is answered as a duplicate, and fails nothing.
    pub fn enqueue(&mut self, queue: &Queue, message: impl Into<Message<'a>>) -> &mut Self {
        let index = self.enqueues;
        self.enqueues += 1;
        let changes = self.changes_to(queue);
        changes.messages.push(message.into());
        changes.indices.push(index);
        self
    }

    /// Adds an event. Those of one stream get consecutive sequences.
    pub fn append(&mut self, stream: &Stream, event: impl AsEvent + Send + Sync + 'a) -> &mut Self {
        let index = self.appends;
        self.appends += 1;
        let changes = self.changes_to_stream(stream);
        changes.events.push(Box::new(event));
        changes.indices.push(index);
        self
    }

    /// Adds a named follower's position. Of several for one name the last counts.
    ///
    /// Unless it lies past the stored one, the commit fails as
    /// [`StalePosition`](crate::ErrorKind::StalePosition): that work has been done. To go back, use
    /// [`Stream::commit_position`].
    pub fn commit_position(
        &mut self,
        stream: &Stream,
        name: &str,
        position: impl Into<StreamPosition>,
    ) -> &mut Self {
        self.changes_to_stream(stream).positions.insert(name.to_owned(), position.into());
        self
    }

    /// Adds an [inbox](crate::inbox) claim, which can be made once for each consumer, source and id.
    ///
    /// If it has been made before, the commit fails as
    /// [`AlreadyClaimed`](crate::ErrorKind::AlreadyClaimed): that work is done, and its message only
    /// needs acknowledging. An empty part, or one claim added twice, fails the commit as
    /// [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// use leaseq::{Engine, ErrorKind, QueueSpec};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let engine = Engine::open(dir.path())?;
    /// let orders = engine.declare(QueueSpec::new("orders"))?;
    /// let invoices = engine.declare(QueueSpec::new("invoices"))?;
    /// orders.enqueue_batch(["order-7", "order-7"])?;
    ///
    /// while let Some(order) = orders.try_receive()? {
    ///     let id = str::from_utf8(order.payload())?;
    ///     let mut step = engine.transaction();
    ///     step.claim("billing", "/shop", id).ack(&orders, order.receipt()).enqueue(&invoices, id);
    ///     match step.commit() {
    ///         Err(error) if error.kind() == ErrorKind::AlreadyClaimed => {
    ///             orders.ack(order.receipt())?;
    ///         }
    ///         outcome => drop(outcome?),
    ///     }
    /// }
    /// assert_eq!(invoices.stats()?.ready, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn claim(&mut self, consumer: &str, source: &str, id: &str) -> &mut Self {
        self.operations += 1;
        // Not `AlreadyClaimed`, which would have the caller skip work that nobody has done.
        let twice = |key| Error::invalid(format!("{key} is in the transaction twice"));
        match Key::new(consumer, source, id).map(|key| self.claims.replace(key).map(twice)) {
            Ok(None) => {}
            Ok(Some(mistake)) | Err(mistake) => self.mistake = Some(mistake),
        }
        self
    }

    /// Applies everything. Waits for the disk in `Disk` mode.
    ///
    /// # Errors
    /// [`StaleReceipt`](crate::ErrorKind::StaleReceipt),
    /// [`StalePosition`](crate::ErrorKind::StalePosition),
    /// [`AlreadyClaimed`](crate::ErrorKind::AlreadyClaimed), [`Full`](crate::ErrorKind::Full) or a
    /// limit fails the whole, and the text says which receipt, claim, queue or stream it was.
    pub fn commit(self) -> Result<Committed> {
        self.engine.shared().run(|| self.step())?
    }

    /// The async twin of [`commit`](Self::commit).
    pub async fn commit_async(self) -> Result<Committed> {
        self.engine.shared().run_async(|| self.step()).await?
    }

    /// Adds the ack of a worker's job, unless the handler has.
    pub(crate) fn ack_job(&mut self, queue: &str, receipt: Receipt) -> Result<()> {
        if receipt.issuer != self.engine.shared().log.identity {
            let text =
                format!("the job is from a queue {queue:?} of another store than the transaction");
            return Err(Error::invalid(text));
        }
        let queue = self.engine.queue(queue)?;
        let changes = self.queues.get(&queue.state.number);
        if !changes.is_some_and(|changes| changes.acks.contains(&receipt)) {
            self.ack(&queue, receipt);
        }
        Ok(())
    }

    fn changes_to(&mut self, queue: &Queue) -> &mut QueueChanges<'a> {
        self.count("queue", queue.name(), queue.shared());
        self.queues.entry(queue.state.number).or_insert_with(|| QueueChanges {
            queue: queue.state.clone(),
            acks: Vec::new(),
            messages: Vec::new(),
            first_now: FirstNow::default(),
            indices: Vec::new(),
        })
    }

    fn changes_to_stream(&mut self, stream: &Stream) -> &mut StreamChanges<'a> {
        self.count("stream", stream.name(), stream.shared());
        self.streams.entry(stream.state.number).or_insert_with(|| StreamChanges {
            stream: stream.state.clone(),
            events: Vec::new(),
            indices: Vec::new(),
            positions: BTreeMap::new(),
        })
    }

    /// Counts one more operation, on a subject of `engine`.
    fn count(&mut self, kind: &str, name: &str, engine: &Arc<Shared>) {
        self.operations += 1;
        if !Arc::ptr_eq(engine, self.engine.shared()) {
            let text = format!("{kind} {name:?} belongs to another engine than the transaction");
            self.mistake = Some(Error::invalid(text));
        }
    }

    fn check(&self, events: &[Vec<EventParts<'_>>]) -> Result<()> {
        let shared = self.engine.shared();
        shared.log.check()?;
        self.mistake.clone().map_or(Ok(()), Err)?;
        limits::batch(self.operations)?;
        let mut bytes: usize = self.claims.iter().map(|key| key.as_str().len()).sum();
        for EventParts { payload, attributes } in events.iter().flatten() {
            limits::payload(payload.len(), shared.max_payload_bytes())?;
            bytes += payload.len() + attributes.len();
        }
        for message in self.queues.values().flat_map(|changes| &changes.messages) {
            bytes += message.check(shared.max_payload_bytes())?;
        }
        limits::at_most("a batch", bytes, limits::BATCH_BYTES, "bytes")
    }

    /// The inner error is a claim already made. Like any answer, it is given only after its ticket.
    pub(crate) fn step(&self) -> Step<Done<Result<Committed>>> {
        let events = self.streams.values().map(StreamChanges::parts).collect::<Result<Vec<_>>>()?;
        self.check(&events)?;
        let guard = pin();
        let queues = self.queues.values().map(
            |QueueChanges { queue, acks, messages, first_now, .. }| {
                Plan::new(&Part { queue, acks, messages, first_now }, &guard)
            },
        );
        let queues = queues.collect::<Step<Vec<_>>>()?;
        let streams =
            self.streams.values().zip(events).map(|(changes, events)| changes.plan(events));
        let plans = (queues, streams.collect::<Result<Vec<_>>>()?);
        let claims = claims::Plan::new(&self.engine.shared().catalog.claims, &self.claims)?;
        if let Some((error, ticket)) = claims.as_ref().and_then(claims::Plan::refusal) {
            return Ok(Done(Err(error), ticket));
        }
        let mut whole = (plans, claims);
        let ticket = atomic_commit::commit(&self.engine.shared().log, &guard, &mut whole)?;
        let (plans, claims) = whole;
        drop(claims);

        let mut committed = Committed {
            enqueued: vec![Enqueued::NONE; self.enqueues],
            appended: vec![StreamPosition::START; self.appends],
        };
        for (changes, plan) in self.queues.values().zip(&plans.0) {
            let answers = changes.indices.iter().zip(plan.answers());
            answers.for_each(|(&index, answer)| committed.enqueued[index] = answer);
        }
        for (changes, plan) in self.streams.values().zip(&plans.1) {
            let positions = changes.indices.iter().zip(plan.positions());
            positions.for_each(|(&index, position)| committed.appended[index] = position);
        }
        Ok(Done(Ok(committed), ticket))
    }
}

impl StreamChanges<'_> {
    fn parts(&self) -> Result<Vec<EventParts<'_>>> {
        self.events.iter().map(|event| (**event).parts()).collect()
    }

    fn plan<'g>(&'g self, events: Vec<EventParts<'g>>) -> Result<stream::plan::Plan<'g>> {
        let positions = self.positions.iter().map(|(name, &position)| (name.as_str(), position));
        stream::plan::Plan::new(&self.stream, events, positions)?.advancing()
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("operations", &self.operations).finish_non_exhaustive()
    }
}
