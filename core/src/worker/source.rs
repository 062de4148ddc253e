//! All the queues of a worker.

use std::time::Duration;

use futures_lite::FutureExt;

use super::store_queue::StoreQueue;
use crate::admission::limiter::Limiter;
use crate::api::{Lease, MessageId, Receive};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Engine, QueueSet};
use crate::queue::calls;
use crate::store::{AsyncStore, Seal};

/// A receive on a store other than the engine cannot be cancelled, so it holds up a shutdown for as long
/// as it waits.
const MAX_RECEIVE_WAIT: Duration = Duration::from_millis(250);

pub(super) struct Source {
    store: AsyncStore,
    set: QueueSet,
    /// In the order of the set. Leases name their queue by its index here.
    pub(super) queues: Box<[StoreQueue]>,
    /// On threads of its own a worker calls the store directly, and its futures are ready at once.
    pub(super) may_block: bool,
    /// A store of the user's may refuse a nack with an error.
    pub(super) keeps_errors: bool,
}

/// A runner's buffers for what it receives.
#[derive(Default)]
pub(super) struct Received {
    /// Each with the index of its queue.
    pub(super) leases: Vec<(usize, Lease)>,
    of_one_queue: Vec<Lease>,
}

impl Source {
    pub(super) fn open(store: AsyncStore, set: QueueSet, may_block: bool) -> Result<Self> {
        let is_alone = set.queues().len() == 1;
        let open =
            |index| StoreQueue::open(store.clone(), set.name(index).clone(), is_alone, may_block);
        let queues = (0..set.queues().len()).map(open).collect::<Result<_>>()?;
        Ok(Self { keeps_errors: store.features().history, store, set, queues, may_block })
    }

    pub(super) fn engine(&self) -> Option<&Engine> {
        self.store.blocking().as_engine(Seal)
    }

    /// An engine grants a lease in the instant before its receive returns, and ends that receive at a
    /// shutdown. Any other store may do either late.
    pub(super) fn is_engine(&self) -> bool {
        self.engine().is_some()
    }

    /// Whether an engine says that a message is gone, and not by a purge. It never waits.
    pub(super) fn is_settled(&self, queue: usize, id: MessageId) -> bool {
        let queue = self.engine().and_then(|engine| engine.queue(&self.queues[queue].name).ok());
        queue.is_some_and(|queue| matches!(calls::is_settled(&queue.state, id), Ok(true)))
    }

    /// For the log.
    pub(super) fn name(&self) -> String {
        match &*self.queues {
            [only] => only.name.to_string(),
            all => format!("{} and {} more", all[0].name, all.len() - 1),
        }
    }

    /// Whether a later call might succeed. An engine that has failed a write stays failed.
    pub(super) fn is_transient(&self, error: &Error) -> bool {
        error.is_retryable() || (error.kind() == ErrorKind::Io && !self.is_engine())
    }

    /// Adds leases to `received`, or none once `wait` has passed or `limiter` has closed.
    pub(super) async fn receive(
        &self,
        request: &Receive,
        wait: Duration,
        limiter: &Limiter,
        received: &mut Received,
    ) -> Result<()> {
        if !self.is_engine() {
            return self.ask(request, wait.min(MAX_RECEIVE_WAIT), received).await;
        }
        let closed = async {
            limiter.wait_until_async(Limiter::is_closed, Duration::MAX).await;
            Ok(())
        };
        self.ask(request, wait, received).or(closed).await
    }

    /// Whether no queue has a ready, delayed or leased message. Stats are exact only while no call is in flight, which
    /// `is_quiet` tells.
    pub(super) async fn is_drained(&self, is_quiet: impl Fn() -> bool) -> Result<bool> {
        for queue in &self.queues {
            if queue.has_pending().await? {
                return Ok(false);
            }
        }
        for queue in &self.queues {
            if !is_quiet() || queue.stats().await?.pending() > 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn ask(&self, request: &Receive, wait: Duration, received: &mut Received) -> Result<()> {
        if let [only] = &*self.queues {
            only.receive(request, wait, &mut received.of_one_queue).await?;
            received.leases.extend(received.of_one_queue.drain(..).map(|lease| (0, lease)));
            return Ok(());
        }
        let request = request.clone().wait(wait);
        let leases = match self.may_block && !self.is_engine() {
            true => self.store.blocking().receive_any(&self.set, request)?,
            false => self.store.receive_any(&self.set, request).await?,
        };
        let indexed =
            leases.into_iter().filter_map(|(name, lease)| Some((self.set.index_of(name)?, lease)));
        received.leases.extend(indexed);
        Ok(())
    }
}
