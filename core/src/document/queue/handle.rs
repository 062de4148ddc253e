//! `DocumentQueue`: checks each call, finds its declaration, and hands it to a `Call`.

use std::fmt;
use std::slice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::{Call, Retries, for_each_document, new_version, put_stamped};
use super::catalog::{Catalog, Declaration, Reading, Watcher, undeclared};
use super::damage::unless_damaged;
use super::heads::Head;
use super::identity::identity;
use super::layout::{Layout, PAUSED};
use super::receive::Received;
use crate::api::{
    DeadLetter, Enqueued, Lease, Message, MessageId, Nack, Page, Peeked, QueueSpec, QueueStats,
    Receipt, Receive, ReceiveParts, Setting,
};
use crate::clock::{ManualClock, Millis, Moment};
use crate::document::port::{Document, DocumentStore, Stamp};
use crate::error::Result;
use crate::limits;
use crate::store::{QueueFeatures, QueueStore};

const FEATURES: QueueFeatures = QueueFeatures {
    priorities: true,
    delays: true,
    groups: true,
    dedupe: true,
    ttl: true,
    deliver_at: true,
    defer: true,
    find: true,
    operate: true,
    ..QueueFeatures::NONE
};
const SHORTEST_POLL: Duration = Duration::from_millis(1);
/// How long a waiting receive trusts a store that says it tells of every change.
const SLOW_POLL: Duration = Duration::from_secs(60);

/// A [`QueueStore`] in any [`DocumentStore`], with priorities, delays, times of delivery, groups, dedupe keys,
/// times to live, deferral, and the calls that find, list and pause.
///
/// Any number of handles, in any number of processes, may share a store. A handle has no thread, and
/// keeps nothing but the declarations that it read in the last half second. Dropping it loses nothing.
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
        let mut specs = Vec::new();
        let add = |document: &Document| {
            unless_damaged(&document.key, QueueSpec::decode(document))
                .map(|spec| specs.extend(spec))
        };
        for_each_document(&self.store, Layout::declarations(), add).map(|()| specs)
    }

    /// Enqueues a batch through `transaction`, a view of this store from within an open transaction,
    /// so that the messages exist if and only if that commits. It blocks.
    ///
    /// On `transaction` it makes no scan and no take, and a write that answers false
    /// must leave that usable. There it changes no document but the new messages and their dedupe keys,
    /// so an open transaction holds up no consumer.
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
        let declaration = match self.catalog.fresh(queue, self.now()) {
            Some(declaration) => declaration,
            // Not cached: the transaction's snapshot may hold a declaration that has been replaced.
            None => Declaration::read(transaction, queue, self.reading())?
                .ok_or_else(|| undeclared(queue))?
                .into(),
        };
        FEATURES.check_batch(messages, transaction.max_body_bytes())?;
        let parts: Vec<_> = messages.iter().map(Message::parts).collect();
        Call { store: upkeep, ..self.call_on(declaration.clone()) }
            .prepare_for_transaction(&parts)?;
        Call { store: transaction, ..self.call_on(declaration) }.insert(&parts)
    }

    fn reading(&self) -> Reading {
        self.catalog.begin_reading(self.now())
    }

    /// Only for the age of a reading.
    fn now(&self) -> Millis {
        Moment::wall(self.clock.as_ref()).millis()
    }

    fn call(&self, queue: &str) -> Result<Call<'_>> {
        if let Some(declaration) = self.catalog.fresh(queue, self.now()) {
            return Ok(self.call_on(declaration));
        }
        let declaration = Declaration::read(&self.store, queue, self.reading())?
            .ok_or_else(|| undeclared(queue))?;
        Ok(self.call_on(self.catalog.keep(declaration)))
    }

    fn call_on(&self, queue: Arc<Declaration>) -> Call<'_> {
        Call { store: &self.store, clock: self.clock.as_ref(), queue }
    }

    /// `change` makes the new settings from the stored ones, if there are any. With `None` for `pause` that stays as it
    /// is. False if it lost a race.
    fn try_declare(
        &self,
        name: &str,
        pause: Option<bool>,
        change: impl FnOnce(Option<&QueueSpec>) -> Result<QueueSpec>,
    ) -> Result<bool> {
        let key = Layout(name).declaration();
        let old = unless_damaged(&key, Declaration::read(&self.store, name, self.reading()))?;
        let known = old.as_ref().and_then(Option::as_ref);
        let spec = change(known.map(|old| &old.spec))?;
        let is_paused = pause.or(known.map(|old| old.is_paused)).unwrap_or(false);
        let expected = match &old {
            Some(old) => old.as_ref().map(|old| old.version),
            None => self.store.get(slice::from_ref(&key))?.pop().map(|it| it.stamp.version),
        };
        if let Some(old) = old.flatten().map(|old| self.catalog.keep(old)) {
            if old.spec == spec && old.is_paused == is_paused {
                return self.store.confirm_reads().map(|()| true);
            }
            // Timers that are already due must be applied under the old settings.
            if old.spec != spec {
                self.call_on(old).apply_due_timers()?;
            }
        }
        let stamp =
            Stamp { version: new_version(), order: is_paused.then(|| PAUSED.into()), timer: None };
        let mut new = Declaration::new(&self.store, spec, &stamp, self.reading())?;
        let is_written = self.store.write(&[put_stamped(key, expected, stamp, &new.spec)])?;
        if is_written {
            new.read_at.renew(self.now());
            self.catalog.keep(new).waits.notify(usize::MAX);
        }
        Ok(is_written)
    }

    fn set_paused(&self, queue: &str, is_paused: bool) -> Result<()> {
        let same = |old: Option<&QueueSpec>| old.cloned().ok_or_else(|| undeclared(queue));
        self.call(queue)?;
        Retries::new(queue).repeat(|| self.try_declare(queue, Some(is_paused), same))
    }

    fn wait_for_leases(&self, queue: &str, request: ReceiveParts<'_>) -> Result<Vec<Lease>> {
        let (started, watcher) = (Instant::now(), Watcher(Arc::downgrade(&self.catalog)));
        let declaration = self
            .catalog
            .latest(queue)
            .map_or_else(|| self.call(queue).map(|call| call.queue), Ok)?;
        let (waits, mut pause) = (&declaration.waits, (self.poll_interval / 16).max(SHORTEST_POLL));
        loop {
            let (sleeper, news) = waits.listen();
            // Nothing tells when a manual clock moves.
            let is_told = self.clock.is_none() && self.store.watch(&watcher);
            if !is_told || waits.quiet_until(news).is_none() {
                let call = self.call(queue)?;
                match call.lease(request)? {
                    Received::Leases(leases) if !leases.is_empty() => {
                        // The store's one word of a batch has woken only this receiver.
                        drop(sleeper);
                        waits.notify(usize::from(is_told));
                        return Ok(leases);
                    }
                    Received::NothingUntil(time) if is_told => {
                        waits.set_quiet(
                            news,
                            Instant::now() + time.since(call.now()).min(SLOW_POLL),
                        );
                    }
                    _ => {}
                }
            }
            let left = request.wait.saturating_sub(started.elapsed());
            if left.is_zero() {
                return Ok(Vec::new());
            }
            // Even a quiet queue is looked at this often, since another receiver may learn of an earlier timer.
            let look_at = Instant::now().checked_add(pause.min(left));
            sleeper.wait(waits.quiet_until(news).into_iter().chain(look_at).min());
            pause = pause.saturating_mul(2).min(self.poll_interval);
        }
    }
}

impl<S: DocumentStore + Send + Sync> QueueStore for DocumentQueue<S> {
    fn features(&self) -> QueueFeatures {
        FEATURES
    }

    fn declare(&self, spec: QueueSpec) -> Result<()> {
        FEATURES.check_spec(&spec)?;
        Retries::new(spec.name())
            .repeat(|| self.try_declare(spec.name(), None, |_| Ok(spec.clone())))
    }

    fn alter(&self, queue: &str, settings: &[Setting]) -> Result<()> {
        self.call(queue)?;
        let change = |old: Option<&QueueSpec>| {
            let spec = old.ok_or_else(|| undeclared(queue))?.altered(settings)?;
            FEATURES.check_spec(&spec).map(|()| spec)
        };
        Retries::new(queue).repeat(|| self.try_declare(queue, None, change))
    }

    fn spec(&self, queue: &str) -> Result<Option<QueueSpec>> {
        Ok(Some(self.call(queue)?.queue.spec.clone()))
    }

    fn enqueue_batch(&self, queue: &str, messages: &[Message<'_>]) -> Result<Vec<Enqueued>> {
        FEATURES.check_batch(messages, self.store.max_body_bytes())?;
        self.call(queue)?.enqueue(messages)
    }

    fn receive(&self, queue: &str, request: Receive) -> Result<Vec<Lease>> {
        request.check()?;
        if !request.parts().wait.is_zero() {
            return self.wait_for_leases(queue, request.parts());
        }
        match self.call(queue)?.lease(request.parts())? {
            Received::Leases(leases) => Ok(leases),
            Received::NothingUntil(_) => Ok(Vec::new()),
        }
    }

    fn ack_batch(&self, queue: &str, receipts: &[Receipt]) -> Result<usize> {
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
        self.set_paused(queue, true)
    }

    fn resume(&self, queue: &str) -> Result<()> {
        self.set_paused(queue, false)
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

    fn identity(&self) -> Result<Option<u64>> {
        identity(&self.store)
    }
}

impl<S: fmt::Debug> fmt::Debug for DocumentQueue<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DocumentQueue").field("store", &self.store).finish_non_exhaustive()
    }
}
