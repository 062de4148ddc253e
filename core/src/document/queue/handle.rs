//! `DocumentQueue`: checks each call, finds its declaration, and hands it to a `Call`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::call::Call;
use super::catalog::{Catalog, Watcher};
use super::identity::identity;
use super::queues::Queues;
use super::receive::Received;
use super::schedules::Schedules;
use crate::api::{
    DeadLetter, Enqueued, Lease, Message, MessageId, Nack, Page, Peeked, QueueSpec, QueueStats,
    Receipt, Receive, Setting,
};
use crate::clock::ManualClock;
use crate::document::port::DocumentStore;
use crate::error::Result;
use crate::handles::QueueSet;
use crate::limits;
use crate::schedule::{Schedule, Scheduled};
use crate::store::{QueueFeatures, QueueStore, SHORTEST_POLL, Seal, Wait, Waits, ask_each};

const FEATURES: QueueFeatures =
    QueueFeatures { routing: false, history: false, ..QueueFeatures::ALL };

/// A [`QueueStore`] in any [`DocumentStore`], with every [feature](QueueFeatures) but `routing` and `history`.
///
/// Any number of handles, in any number of processes, may share a store. A handle has no thread, and
/// keeps nothing that the store does not have. Dropping it loses nothing.
///
/// ```
/// use leaseq::document::MemoryStore;
/// use leaseq::{DocumentQueue, Message, QueueSpec, QueueStore, Receive};
///
/// let queues = DocumentQueue::new(MemoryStore::new());
/// queues.declare(QueueSpec::new("jobs"))?;
/// queues.enqueue("jobs", Message::new("resize 42").group("user-9"))?;
///
/// let lease = queues.receive("jobs", Receive::up_to(1))?.remove(0);
/// assert!(queues.ack("jobs", lease.receipt())?);
/// # Ok::<(), leaseq::Error>(())
/// ```
pub struct DocumentQueue<S> {
    store: S,
    clock: Option<ManualClock>,
    poll_interval: Duration,
    catalog: Arc<Catalog>,
}

impl<S: DocumentStore> DocumentQueue<S> {
    /// Makes no call on the store. Deadlines are in wall time: [the store's](DocumentStore::time), or else one on
    /// which all handles must agree.
    pub fn new(store: S) -> Self {
        Self {
            store,
            clock: None,
            poll_interval: Duration::from_millis(100),
            catalog: Arc::default(),
        }
    }

    /// Takes all time from `clock`, for tests.
    #[must_use]
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), catalog: Arc::default(), ..self }
    }

    /// Sets the longest time for which a waiting receive does not ask the store: 100 ms by default, and
    /// at least 1 ms. It asks more often at first, and a change through this handle wakes it at once. While
    /// the store [tells of changes](DocumentStore::watch), it is asked only after one, at a timer, and once a minute.
    #[must_use]
    pub fn poll_interval(self, interval: Duration) -> Self {
        Self { poll_interval: interval.max(SHORTEST_POLL), ..self }
    }

    /// The store.
    pub fn store(&self) -> &S {
        &self.store
    }

    /// Every queue's declaration, in the order of their names. It blocks. One that is damaged is logged
    /// and left out.
    pub fn queues(&self) -> Result<Vec<QueueSpec>> {
        self.all().specs()
    }

    /// Stores the ticks that are due, of all schedules. It blocks.
    ///
    /// A receive stores those of its own queue, and so do `stats` and a server. Call this about once a second where a queue
    /// may go a minute without any of them, and must miss no tick.
    pub fn tick_schedules(&self) -> Result<()> {
        Schedules(self.all()).tick()
    }

    /// Enqueues a batch through `transaction`, a view of this store from within an open transaction,
    /// so that the messages exist if and only if that commits. It blocks.
    ///
    /// On `transaction` it makes no take, and a write that answers false must leave that usable. There it changes no
    /// document but the new messages, their dedupe keys and the count under a cap, so an open transaction holds up no
    /// consumer. The exception is an enqueue that discards a message, by replacing it or to make room.
    ///
    /// It may first apply the queue's timers, through `upkeep`. Pass [`store`](Self::store), or
    /// `transaction` again if that shuts out every other writer.
    pub fn enqueue_within(
        &self,
        transaction: &dyn DocumentStore,
        upkeep: &dyn DocumentStore,
        queue: &str,
        messages: &[Message<'_>],
    ) -> Result<Vec<Enqueued>> {
        let call = Queues { store: transaction, ..self.all() }.call_uncached(queue)?;
        FEATURES.check_batch(messages, transaction.max_body_bytes())?;
        let parts: Vec<_> = messages.iter().map(Message::parts).collect();
        Call { store: upkeep, clock: call.clock, queue: call.queue.clone() }
            .prepare_for_transaction(&parts)?;
        call.insert(&parts)
    }

    fn all(&self) -> Queues<'_> {
        Queues { store: &self.store, clock: self.clock.as_ref(), catalog: &self.catalog }
    }

    fn call(&self, queue: &str) -> Result<Call<'_>> {
        self.all().call(queue)
    }

    /// A receive that does not wait. It leaves what it has found to those that do.
    fn look(&self, queue: &str, request: &Receive) -> Result<Vec<Lease>> {
        // Before the declaration is read, since a change of that is news too.
        let known = self.catalog.latest(queue).map(|it| it.local.waits.news());
        let call = self.call(queue)?;
        let waits = &call.queue.local.waits;
        match call.lease(request.parts())? {
            Received::Leases(leases) => {
                waits.stir();
                Ok(leases)
            }
            Received::Nothing { until, is_sure } => {
                known.inspect(|&news| {
                    waits.found_empty(news, until.since(call.now()), is_sure, self.poll_interval)
                });
                Ok(Vec::new())
            }
        }
    }
}

impl<S: DocumentStore + Send + Sync> DocumentQueue<S> {
    /// `None` if `request` does not wait. A queue has a line once its declaration has been read.
    fn begin_wait<'a>(
        &self,
        queues: impl IntoIterator<Item = &'a str>,
        request: &Receive,
    ) -> Result<Option<Wait>> {
        let wait = request.parts().wait;
        let queues: Vec<_> = queues.into_iter().take_while(|_| !wait.is_zero()).collect();
        let mut unread = queues.iter().filter(|queue| self.catalog.latest(queue).is_none());
        unread.try_for_each(|queue| self.call(queue).map(drop))?;
        Ok(Wait::begin(self, queues, wait))
    }
}

impl<S: DocumentStore + Send + Sync> QueueStore for DocumentQueue<S> {
    fn features(&self) -> QueueFeatures {
        FEATURES
    }

    fn declare(&self, spec: QueueSpec) -> Result<()> {
        FEATURES.check_spec(&spec)?;
        self.all().declare(spec.name(), None, |_| Ok(spec.clone()))
    }

    fn alter(&self, queue: &str, settings: &[Setting]) -> Result<()> {
        self.all().alter(queue, None, |old| {
            old.altered(settings).and_then(|spec| FEATURES.check_spec(&spec).map(|()| spec))
        })
    }

    fn spec(&self, queue: &str) -> Result<Option<QueueSpec>> {
        Ok(Some(self.call(queue)?.rules().spec.clone()))
    }

    fn enqueue_batch(&self, queue: &str, messages: &[Message<'_>]) -> Result<Vec<Enqueued>> {
        FEATURES.check_batch(messages, self.store.max_body_bytes())?;
        self.call(queue)?.enqueue(messages)
    }

    fn receive(&self, queue: &str, request: Receive) -> Result<Vec<Lease>> {
        request.check()?;
        match self.begin_wait([queue], &request)? {
            Some(wait) => wait.run(self, |_| self.look(queue, &request)),
            None => self.look(queue, &request),
        }
    }

    fn receive_any<'s>(
        &self,
        set: &'s QueueSet,
        request: Receive,
    ) -> Result<Vec<(&'s str, Lease)>> {
        request.check()?;
        match self.begin_wait(set.queues().map(|(name, _)| name), &request)? {
            Some(wait) => wait.run(self, |quiet| ask_each(self, set, &request, quiet)),
            None => ask_each(self, set, &request, vec![false; set.queues().len()]),
        }
    }

    fn ack_batch(&self, queue: &str, receipts: &[Receipt]) -> Result<usize> {
        Ok(self.ack_each(queue, receipts)?.into_iter().filter(|&is_good| is_good).count())
    }

    fn ack_each(&self, queue: &str, receipts: &[Receipt]) -> Result<Vec<bool>> {
        limits::batch(receipts.len())?;
        self.call(queue)?.ack(receipts)
    }

    fn nack(&self, queue: &str, receipt: Receipt, nack: Nack) -> Result<bool> {
        nack.check()?;
        self.call(queue)?.nack(receipt, &nack)
    }

    fn release(&self, queue: &str, receipt: Receipt) -> Result<bool> {
        self.release_after(queue, receipt, Duration::ZERO)
    }

    fn release_after(&self, queue: &str, receipt: Receipt, delay: Duration) -> Result<bool> {
        let delay_ms = limits::span("a delay", delay)?;
        self.call(queue)?.release(receipt, delay_ms)
    }

    fn extend(&self, queue: &str, receipt: Receipt, visibility: Duration) -> Result<bool> {
        let visibility_ms = limits::visibility(visibility)?;
        self.call(queue)?.extend(receipt, visibility_ms)
    }

    fn stats(&self, queue: &str) -> Result<QueueStats> {
        self.call(queue)?.stats()
    }

    fn has_pending(&self, queue: &str) -> Result<bool> {
        self.call(queue)?.has_pending()
    }

    fn find(&self, queue: &str, id: MessageId) -> Result<Option<Peeked>> {
        self.call(queue)?.find(id)
    }

    fn cancel(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.call(queue)?.remove(id, true)
    }

    fn queue_names(&self) -> Result<Vec<String>> {
        Ok(self.queues()?.iter().map(|spec| spec.name().into()).collect())
    }

    fn peek(&self, queue: &str, page: Page) -> Result<Vec<Peeked>> {
        self.call(queue)?.peek(page.parts())
    }

    fn discard(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.call(queue)?.remove(id, false)
    }

    fn pause(&self, queue: &str) -> Result<()> {
        self.all().alter(queue, Some(true), |old| Ok(old.clone()))
    }

    fn resume(&self, queue: &str) -> Result<()> {
        self.all().alter(queue, Some(false), |old| Ok(old.clone()))
    }

    fn dead_letters(&self, queue: &str, page: Page) -> Result<Vec<DeadLetter>> {
        self.call(queue)?.dead_letters(page.parts())
    }

    fn redrive(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.call(queue)?.redrive(id)
    }

    fn redrive_all(&self, queue: &str) -> Result<u64> {
        self.call(queue)?.redrive_all()
    }

    fn purge(&self, queue: &str) -> Result<u64> {
        self.call(queue)?.purge()
    }

    fn schedule(&self, schedule: Schedule) -> Result<()> {
        Schedules(self.all()).set(&schedule)
    }

    fn unschedule(&self, name: &str) -> Result<bool> {
        Schedules(self.all()).remove(name)
    }

    fn schedules(&self) -> Result<Vec<Scheduled>> {
        Schedules(self.all()).list()
    }

    fn identity(&self) -> Result<Option<u64>> {
        identity(&self.store)
    }

    fn waits(&self, queue: &str, _: Seal) -> Option<Arc<Waits>> {
        self.catalog.latest(queue).map(|known| known.local.waits.clone())
    }

    fn scheduled_queue(&self, name: &str, _: Seal) -> Result<Option<String>> {
        Schedules(self.all()).queue_of(name)
    }

    fn is_told(&self, _: Seal) -> bool {
        // Nothing tells when a manual clock moves.
        self.clock.is_none() && self.store.watch(&Watcher(Arc::downgrade(&self.catalog)))
    }

    fn tick(&self, _: Seal) -> Result<()> {
        self.tick_schedules()
    }
}

impl<S: fmt::Debug> fmt::Debug for DocumentQueue<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DocumentQueue").field("store", &self.store).finish_non_exhaustive()
    }
}
