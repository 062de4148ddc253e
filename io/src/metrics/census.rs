//! Where the metrics of queues, streams and schedules are read from.

use leaseq::{Engine, QueueStats, Result, Scheduled};

use crate::served::Served;

pub(crate) enum Census {
    /// It is read once for each family of metrics, so that nothing is held for all queues at once.
    Engine(Engine),
    /// A store's stats cost too much for that, and are read once.
    Store(Vec<(String, QueueStats)>, Vec<Scheduled>),
    /// A store that has failed. The server's own metrics are all the more wanted then.
    Away,
}

impl Census {
    pub(crate) async fn of(served: &Served) -> Self {
        match served.engine() {
            Some(engine) => Self::Engine(engine.clone()),
            None => Self::of_store(served).await.unwrap_or(Self::Away),
        }
    }

    async fn of_store(served: &Served) -> Result<Self> {
        let mut queues = Vec::new();
        for queue in served.queues_after("", usize::MAX).await?.0 {
            match queue.stats().await {
                Ok(stats) => queues.push((queue.name().to_owned(), stats)),
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) => {
                    tracing::warn!(%error, queue = queue.name(), "a queue is left out of the metrics")
                }
            }
        }
        Ok(Self::Store(queues, served.schedules_after("", usize::MAX).await?.0))
    }
}
