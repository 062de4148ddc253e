//! Where messages are sent.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::failure::{SinkError, SinkErrorKind};
use crate::api::Message;
use crate::store::QueueStore;

/// Takes messages, or says why not. A closure of the same shape is one, if it names its argument's
/// type: `|message: &Message<'_>|`.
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
    store: Arc<OnceLock<Arc<dyn QueueStore>>>,
    open: Arc<dyn Fn() -> crate::Result<Arc<dyn QueueStore>> + Send + Sync>,
    queue: String,
}

impl QueueSink {
    /// A sink that enqueues on `queue`. Until that has been declared, the sink is down.
    pub fn new(store: impl QueueStore + 'static, queue: impl Into<String>) -> Self {
        let store = Arc::new(store);
        Self::lazy(move || Ok(store.clone()), queue)
    }

    /// As [`new`](Self::new), for a store that may be away when the program starts.
    ///
    /// Each send calls `open` until that has succeeded, and the first store is then kept. Until then
    /// the sink is down, whatever the error. Sends that run at once may each call it.
    pub fn lazy<S: QueueStore + 'static>(
        open: impl Fn() -> crate::Result<S> + Send + Sync + 'static,
        queue: impl Into<String>,
    ) -> Self {
        let open = move || open().map(|store| Arc::new(store) as Arc<dyn QueueStore>);
        Self { store: Arc::default(), open: Arc::new(open), queue: queue.into() }
    }

    fn store(&self) -> Result<&dyn QueueStore, SinkError> {
        if let Some(store) = self.store.get() {
            return Ok(&**store);
        }
        // The message has had no part in this failure, so it is never permanent.
        let opened = (self.open)().map_err(SinkError::unavailable)?;
        Ok(&**self.store.get_or_init(|| opened))
    }
}

impl Sink for QueueSink {
    fn send(&self, message: &Message<'_>) -> Result<(), SinkError> {
        let enqueued = self.store()?.enqueue(&self.queue, message.clone())?;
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
