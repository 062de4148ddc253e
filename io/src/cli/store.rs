//! An open directory or a server, behind the calls that `QueueStore` lacks.

use std::sync::Arc;
use std::time::SystemTime;

use futures_lite::future::block_on;
use leaseq::{
    Engine, MessageId, NewEvent, Page, Peeked, QueueStore, Result, StreamPosition, StreamSpec,
    StreamStats,
};
use leaseq_io::Client;
use leaseq_io::operator::Action;

#[derive(Clone, Debug)]
pub(super) enum Store {
    Directory(Engine),
    Server(Client),
}

impl Store {
    pub(super) fn queue_store(&self) -> Arc<dyn QueueStore> {
        match self {
            Self::Directory(engine) => Arc::new(engine.clone()),
            Self::Server(client) => Arc::new(client.clone()),
        }
    }

    pub(super) fn queues(&self) -> Result<Vec<String>> {
        match self {
            Self::Directory(engine) => {
                Ok(engine.queues()?.iter().map(|q| q.name().into()).collect())
            }
            Self::Server(client) => client.queues(),
        }
    }

    /// The bytes of deleted segments that are still on disk, if the store tells.
    pub(super) fn pinned_bytes(&self) -> Result<Option<u64>> {
        Ok(match self {
            Self::Directory(engine) => Some(engine.log_stats().pinned_bytes),
            Self::Server(client) => {
                client.info()?.get("pinned_bytes").and_then(|it| it.parse().ok())
            }
        })
    }

    pub(super) fn peek(&self, queue: &str, page: Page) -> Result<Vec<Peeked>> {
        match self {
            Self::Directory(engine) => engine.queue(queue)?.peek(page),
            Self::Server(client) => client.peek(queue, page),
        }
    }

    pub(super) fn apply(&self, action: Action, queue: &str, ids: &[MessageId]) -> Result<u64> {
        match self {
            Self::Directory(engine) => block_on(action.apply(engine, &engine.queue(queue)?, ids)),
            Self::Server(client) => client.apply(action, queue, ids),
        }
    }

    pub(super) fn move_to(&self, queue: &str, target: &str, ids: &[MessageId]) -> Result<usize> {
        match self {
            Self::Directory(engine) => engine.queue(queue)?.move_to(&engine.queue(target)?, ids),
            Self::Server(client) => client.move_to(queue, target, ids),
        }
    }

    pub(super) fn set_paused(&self, queue: &str, is_paused: bool) -> Result<()> {
        match (self, is_paused) {
            (Self::Directory(engine), true) => engine.queue(queue)?.pause(),
            (Self::Directory(engine), false) => engine.queue(queue)?.resume(),
            (Self::Server(client), true) => client.pause(queue),
            (Self::Server(client), false) => client.resume(queue),
        }
    }

    pub(super) fn drop_queue(&self, queue: &str) -> Result<u64> {
        match self {
            Self::Directory(engine) => engine.drop_queue(queue),
            Self::Server(client) => client.drop_queue(queue),
        }
    }

    pub(super) fn streams(&self) -> Result<Vec<String>> {
        match self {
            Self::Directory(engine) => {
                Ok(engine.streams()?.iter().map(|s| s.name().into()).collect())
            }
            Self::Server(client) => client.streams(),
        }
    }

    pub(super) fn declare_stream(&self, spec: StreamSpec) -> Result<()> {
        match self {
            Self::Directory(engine) => engine.declare_stream(spec).map(drop),
            Self::Server(client) => client.declare_stream(spec),
        }
    }

    pub(super) fn stream_spec(&self, stream: &str) -> Result<StreamSpec> {
        match self {
            Self::Directory(engine) => Ok(engine.stream(stream)?.spec()),
            Self::Server(client) => client.stream_spec(stream),
        }
    }

    pub(super) fn append(
        &self,
        stream: &str,
        events: &[NewEvent<&[u8]>],
    ) -> Result<StreamPosition> {
        match self {
            Self::Directory(engine) => engine.stream(stream)?.append_batch(events.iter().cloned()),
            Self::Server(client) => client.append_batch(stream, events),
        }
    }

    pub(super) fn drop_stream(&self, stream: &str) -> Result<u64> {
        match self {
            Self::Directory(engine) => engine.drop_stream(stream),
            Self::Server(client) => client.drop_stream(stream),
        }
    }

    pub(super) fn position_at(&self, stream: &str, time: SystemTime) -> Result<StreamPosition> {
        match self {
            Self::Directory(engine) => engine.stream(stream)?.position_at(time),
            Self::Server(client) => client.position_at(stream, time),
        }
    }

    pub(super) fn stream_stats(&self, stream: &str) -> Result<StreamStats> {
        match self {
            Self::Directory(engine) => engine.stream(stream)?.stats(),
            Self::Server(client) => client.stream_stats(stream),
        }
    }
}
