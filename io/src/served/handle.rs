//! The engine or the store as a whole.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use leaseq::internal::{
    Mutex, Seal, as_engine, queues_after, scheduled_queue, schedules_after, unblock,
};
use leaseq::{
    AsyncStore, Engine, Error, ErrorKind, QueueStats, QueueStore, Result, Scheduled, Stream,
};

use super::queue::{ServedQueue, StoreQueue};

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Served(Arc<Inner>);

struct Inner {
    engine: Option<Engine>,
    store: AsyncStore,
    identity: Option<u64>,
    /// A store keeps no running totals, so these are of what has passed through this server.
    totals: Mutex<HashMap<Arc<str>, Totals>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) enqueued: u64,
    pub(crate) delivered: u64,
    pub(crate) acked: u64,
}

impl From<Engine> for Served {
    fn from(engine: Engine) -> Self {
        let identity = engine.identity().ok().flatten();
        Self::new(Some(engine.clone()), AsyncStore::new(engine), identity)
    }
}

impl Served {
    /// It blocks until the store has answered.
    pub(crate) fn of_store(store: impl QueueStore + 'static) -> Result<Self> {
        let (engine, identity) = (as_engine(&store).cloned(), store.identity()?);
        Ok(Self::new(engine, AsyncStore::new(store), identity))
    }

    fn new(engine: Option<Engine>, store: AsyncStore, identity: Option<u64>) -> Self {
        Self(Arc::new(Inner { engine, store, identity, totals: Mutex::default() }))
    }

    #[inline]
    pub(crate) fn engine(&self) -> Option<&Engine> {
        self.0.engine.as_ref()
    }

    /// The engine, for something that only one has. `what` names that.
    #[inline]
    pub(crate) fn engine_for(&self, what: &str) -> Result<&Engine> {
        self.engine().ok_or_else(|| lacks(what))
    }

    /// The calls that both have.
    pub(crate) fn store(&self) -> &AsyncStore {
        &self.0.store
    }

    /// The number that tells it from any other directory or store.
    pub(crate) fn identity(&self) -> Option<u64> {
        self.0.identity
    }

    pub(crate) fn now(&self) -> SystemTime {
        self.engine().map_or_else(SystemTime::now, leaseq::internal::now)
    }

    /// A store is not asked, so a queue that it lacks fails only the next call.
    #[inline]
    pub(crate) fn queue(&self, name: &str) -> Result<ServedQueue> {
        match self.engine() {
            Some(engine) => engine.queue(name).map(ServedQueue::Engine),
            None => leaseq::internal::check_queue_name(name).map(|()| self.store_queue(name)),
        }
    }

    #[inline]
    pub(crate) fn stream(&self, name: &str) -> Result<Stream> {
        let none = || {
            Error::new(
                ErrorKind::NoStream,
                "there is no such stream: this server is over a database, which has none",
            )
        };
        self.engine().ok_or_else(none)?.stream(name)
    }

    /// A page of the queues whose names follow `name`, and whether it is the last. A store's first page has them all.
    pub(crate) async fn queues_after(
        &self,
        name: &str,
        count: usize,
    ) -> Result<(Vec<ServedQueue>, bool)> {
        let Some(engine) = self.engine() else {
            let names = self.store().queue_names().await?;
            return Ok((
                names
                    .iter()
                    .filter(|it| it.as_str() > name)
                    .map(|it| self.store_queue(it))
                    .collect(),
                true,
            ));
        };
        let page: Vec<_> =
            queues_after(engine, name, count)?.into_iter().map(ServedQueue::Engine).collect();
        let is_last = page.len() < count;
        Ok((page, is_last))
    }

    /// The same for the schedules.
    pub(crate) async fn schedules_after(
        &self,
        name: &str,
        count: usize,
    ) -> Result<(Vec<Scheduled>, bool)> {
        let Some(engine) = self.engine() else {
            let mut all = if self.store().features().schedules {
                self.store().schedules().await?
            } else {
                Vec::new()
            };
            all.retain(|it| it.schedule.name() > name);
            return Ok((all, true));
        };
        let page = schedules_after(engine, name, count)?;
        let is_last = page.len() < count;
        Ok((page, is_last))
    }

    /// The queue that the schedule of this name fills.
    pub(crate) async fn scheduled_queue(&self, name: &str) -> Result<Option<String>> {
        if let Some(engine) = self.engine() {
            return Ok(scheduled_queue(engine, name));
        }
        let (store, name) = (self.store().blocking().clone(), name.to_owned());
        unblock(move || store.scheduled_queue(&name, Seal)).await
    }

    /// Fails if the engine has stopped, or the store does not answer.
    pub(crate) async fn check(&self) -> Result<()> {
        match (self.engine(), self.store().blocking().clone()) {
            (Some(engine), _) => queues_after(engine, "", 1).map(drop),
            (None, store) => unblock(move || store.identity()).await.map(drop),
        }
    }

    pub(super) fn count(&self, queue: &Arc<str>, add: impl FnOnce(&mut Totals)) {
        add(self.0.totals.lock().entry(queue.clone()).or_default());
    }

    pub(super) fn with_totals(&self, queue: &str, mut stats: QueueStats) -> QueueStats {
        let Totals { enqueued, delivered, acked } =
            self.0.totals.lock().get(queue).copied().unwrap_or_default();
        (stats.enqueued, stats.delivered, stats.acked) = (enqueued, delivered, acked);
        stats
    }

    fn store_queue(&self, name: &str) -> ServedQueue {
        ServedQueue::Store(StoreQueue { served: self.clone(), name: name.into() }.into())
    }
}

#[cold]
pub(super) fn lacks(what: &str) -> Error {
    let text =
        format!("this server is over a database, which has no {what}; use one over a directory");
    Error::new(ErrorKind::Unsupported, text)
}
