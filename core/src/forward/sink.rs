//! Where messages are sent.

use std::fmt;
use std::sync::Arc;

use super::failure::{SinkError, SinkErrorKind};
use crate::api::Message;
use crate::store::QueueStore;

/// Takes messages, or says why not. A closure of the same shape is one.
///
/// Callers and the sink's processor may send at once. After a timeout or a crash a message can come
/// twice, so a sink should know a repeat, by its dedupe key for instance.
pub trait Sink: Send + Sync + 'static {
    /// Blocks until the message is safely there, or has failed. It must give up by itself in the end.
    /// A panic counts as [`Uncertain`](SinkErrorKind::Uncertain).
    fn send(&self, message: &Message<'_>) -> Result<(), SinkError>;
}

impl<F> Sink for F
where
    F: Fn(&Message<'_>) -> Result<(), SinkError> + Send + Sync + 'static,
{
    fn send(&self, message: &Message<'_>) -> Result<(), SinkError> {
        self(message)
    }
}

impl<S: Sink + ?Sized> Sink for Arc<S> {
    fn send(&self, message: &Message<'_>) -> Result<(), SinkError> {
        S::send(self, message)
    }
}

/// One queue of any store, as a sink.
///
/// A duplicate is answered as [`AlreadyExists`](SinkErrorKind::AlreadyExists), and the store's errors
/// are sorted by [`SinkError::from`].
#[derive(Clone)]
pub struct QueueSink {
    store: Arc<dyn QueueStore>,
    queue: String,
}

impl QueueSink {
    /// A sink that enqueues on `queue`. Until that has been declared, the sink is down.
    pub fn new(store: impl QueueStore + 'static, queue: impl Into<String>) -> Self {
        Self { store: Arc::new(store), queue: queue.into() }
    }
}

impl Sink for QueueSink {
    fn send(&self, message: &Message<'_>) -> Result<(), SinkError> {
        let enqueued = self.store.enqueue(&self.queue, message.clone())?;
        if !enqueued.is_duplicate() {
            return Ok(());
        }
        let text =
            format!("queue {:?} has its dedupe key already, from {}", self.queue, enqueued.id());
        Err(SinkError::new(SinkErrorKind::AlreadyExists, text))
    }
}

impl fmt::Debug for QueueSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueSink").field("queue", &self.queue).finish_non_exhaustive()
    }
}
