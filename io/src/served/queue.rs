//! One queue of an engine or of a store.

use std::sync::Arc;

use leaseq::{AsyncStore, Error, ErrorKind, Queue, QueueSpec, QueueStats, Result};

use super::handle::{Served, Totals, lacks};

#[derive(Clone)]
pub(crate) enum ServedQueue {
    Engine(Queue),
    Store(Arc<StoreQueue>),
}

pub(crate) struct StoreQueue {
    pub(super) served: Served,
    pub(super) name: Arc<str>,
}

impl ServedQueue {
    #[inline]
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Engine(queue) => queue.name(),
            Self::Store(queue) => &queue.name,
        }
    }

    /// The engine's handle, for something that only an engine has. `what` names that.
    pub(crate) fn engine_for(&self, what: &str) -> Result<&Queue> {
        if let Self::Engine(queue) = self { Ok(queue) } else { Err(lacks(what)) }
    }

    pub(crate) async fn spec(&self) -> Result<QueueSpec> {
        let unknown =
            || Error::new(ErrorKind::Unsupported, "this store does not tell a queue's settings");
        match self {
            Self::Engine(queue) => Ok(queue.spec()),
            Self::Store(queue) => queue.store().spec(&queue.name).await?.ok_or_else(unknown),
        }
    }

    pub(crate) async fn stats(&self) -> Result<QueueStats> {
        match self {
            Self::Engine(queue) => queue.stats_async().await,
            Self::Store(queue) => {
                Ok(queue.served.with_totals(&queue.name, queue.store().stats(&queue.name).await?))
            }
        }
    }

    /// As `stats`, but an engine leaves out what takes a walk over the tenants.
    pub(crate) async fn brief_stats(&self) -> Result<QueueStats> {
        if let Self::Engine(queue) = self {
            leaseq::internal::brief_stats(queue).await
        } else {
            self.stats().await
        }
    }
}

impl StoreQueue {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn store(&self) -> &AsyncStore {
        self.served.store()
    }

    /// Adds to the running totals, after a call that has succeeded.
    pub(crate) fn count(&self, add: impl FnOnce(&mut Totals)) {
        self.served.count(&self.name, add);
    }
}
