//! Any store, for async programs.

use std::fmt;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::features::QueueFeatures;
use super::poll::ask_each;
use super::port::{QueueStore, Seal};
use super::waits::{Next, Wait};
use crate::api::{
    DeadLetter, Enqueued, Lease, Message, MessageId, Nack, Page, Peeked, QueueSpec, QueueStats,
    Receipt, Receive, Setting,
};
use crate::error::Result;
use crate::handles::{Queue, QueueSet};
use crate::limits;
use crate::schedule::{Schedule, Scheduled};
use crate::sync::contain::contain;
use crate::sync::pool;

/// A receive from a store with no `Waits` holds a thread of the pool while it waits, so a long wait is cut into calls of this length.
/// A dropped receive then frees its thread soon, and many receivers cannot starve the other calls.
const WAIT_SLICE: Duration = Duration::from_millis(250);

/// Each with the name of its queue.
type Leases = Vec<(Arc<str>, Lease)>;

/// The calls of a [`QueueStore`] as futures, which work on any runtime and block none of its threads.
///
/// An [`Engine`](crate::Engine) is called through its own async twins. Any other store is called on a
/// shared pool of threads. Clones share the store.
///
/// Every call is safe to cancel. A change whose future is dropped happens whole or not at all. A
/// dropped receive takes nothing: what the store leases to it afterwards is released, with its attempt
/// unspent, and it asks the store for no more than another 250 ms of waiting.
///
/// ```
/// use leaseq::{AsyncStore, Engine, QueueSpec, Receive};
///
/// # let dir = tempfile::tempdir()?;
/// # futures_lite::future::block_on(async {
/// let store = AsyncStore::new(Engine::options().open_async(dir.path()).await?);
/// store.declare(QueueSpec::new("jobs")).await?;
/// store.enqueue("jobs", "resize 42").await?;
/// for lease in store.receive("jobs", Receive::up_to(10)).await? {
///     assert!(store.ack("jobs", lease.receipt()).await?);
/// }
/// # Ok::<(), leaseq::Error>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct AsyncStore(Arc<dyn QueueStore>);

/// Methods that pass their arguments on as they are: to `Queue::$twin` if the store is an engine, and
/// otherwise to `QueueStore::$method` on the pool.
macro_rules! queue_calls {
    ($($(#[$doc:meta])* $method:ident, $twin:ident($($arg:ident: $kind:ty),*) -> $answer:ty;)*) => {$(
        #[doc = concat!("See [`QueueStore::", stringify!($method), "`].")]
        $(#[$doc])*
        pub async fn $method(&self, queue: &str, $($arg: $kind),*) -> Result<$answer> {
            match self.engine_queue(queue)? {
                Some(queue) => queue.$twin($($arg),*).await,
                None => self.on_pool(queue, move |store, queue| store.$method(queue, $($arg),*)).await,
            }
        }
    )*};
}

impl AsyncStore {
    /// Wraps a store, or an `Arc` or `Box` of one.
    pub fn new(store: impl QueueStore + 'static) -> Self {
        Self(Arc::new(store))
    }

    /// The store itself, whose calls block. A [`Worker`](crate::worker::Worker) takes a clone of it.
    pub fn blocking(&self) -> &Arc<dyn QueueStore> {
        &self.0
    }

    /// See [`QueueStore::features`].
    pub fn features(&self) -> QueueFeatures {
        self.0.features()
    }

    /// See [`QueueStore::declare`].
    pub async fn declare(&self, spec: QueueSpec) -> Result<()> {
        if let Some(engine) = self.0.as_engine(Seal) {
            return engine.declare_async(spec).await.map(drop);
        }
        let store = self.0.clone();
        pool::unblock(move || store.declare(spec)).await
    }

    /// See [`QueueStore::spec`].
    pub async fn spec(&self, queue: &str) -> Result<Option<QueueSpec>> {
        match self.engine_queue(queue)? {
            Some(queue) => Ok(Some(queue.spec())),
            None => self.on_pool(queue, |store, queue| store.spec(queue)).await,
        }
    }

    /// See [`QueueStore::enqueue`]. For the pool, a borrowed payload is copied.
    pub async fn enqueue<'a>(
        &self,
        queue: &str,
        message: impl Into<Message<'a>>,
    ) -> Result<Enqueued> {
        let message = message.into();
        if let Some(queue) = self.engine_queue(queue)? {
            return queue.enqueue_async(message).await;
        }
        let message = message.into_owned();
        self.on_pool(queue, move |store, queue| store.enqueue(queue, message)).await
    }

    /// See [`QueueStore::enqueue_batch`]. For the pool, borrowed payloads are copied.
    pub async fn enqueue_batch<'a>(
        &self,
        queue: &str,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
    ) -> Result<Vec<Enqueued>> {
        let messages: Vec<Message<'a>> = limits::collect_batch(messages)?;
        if let Some(queue) = self.engine_queue(queue)? {
            return queue.enqueue_batch_async(messages).await;
        }
        // What no store would take is refused before it is copied.
        Message::check_batch(&messages, usize::MAX)?;
        let messages: Vec<_> = messages.into_iter().map(Message::into_owned).collect();
        self.on_pool(queue, move |store, queue| store.enqueue_batch(queue, &messages)).await
    }

    /// See [`QueueStore::receive`].
    pub async fn receive(&self, queue: &str, request: Receive) -> Result<Vec<Lease>> {
        if let Some(queue) = self.engine_queue(queue)? {
            return queue.receive_batch_async(request).await;
        }
        let leases = self.receive_on_pool(Source::Queue(queue.into()), request).await?;
        Ok(leases.into_iter().map(|(_, lease)| lease).collect())
    }

    /// See [`QueueStore::receive_any`].
    pub async fn receive_any<'s>(
        &self,
        set: &'s QueueSet,
        request: Receive,
    ) -> Result<Vec<(&'s str, Lease)>> {
        if let Some(engine) = self.0.as_engine(Seal) {
            return engine.receive_any_async(set, request).await;
        }
        let leases = self.receive_on_pool(Source::Set(set.clone()), request).await?.into_iter();
        Ok(leases.filter_map(|(queue, lease)| Some((set.member(&queue)?, lease))).collect())
    }

    /// See [`QueueStore::ack_batch`].
    pub async fn ack_batch(
        &self,
        queue: &str,
        receipts: impl IntoIterator<Item = Receipt>,
    ) -> Result<usize> {
        let batch: Vec<Receipt> = limits::collect_batch(receipts)?;
        match self.engine_queue(queue)? {
            Some(queue) => queue.ack_batch_async(batch).await,
            None => self.on_pool(queue, move |store, queue| store.ack_batch(queue, &batch)).await,
        }
    }

    /// See [`QueueStore::ack_each`].
    pub async fn ack_each(
        &self,
        queue: &str,
        receipts: impl IntoIterator<Item = Receipt>,
    ) -> Result<Vec<bool>> {
        let batch: Vec<Receipt> = limits::collect_batch(receipts)?;
        match self.engine_queue(queue)? {
            Some(queue) => queue.ack_each_async(batch).await,
            None => self.on_pool(queue, move |store, queue| store.ack_each(queue, &batch)).await,
        }
    }

    /// See [`QueueStore::alter`].
    pub async fn alter(&self, queue: &str, settings: &[Setting]) -> Result<()> {
        if let Some(queue) = self.engine_queue(queue)? {
            return queue.alter_async(settings).await;
        }
        let settings = settings.to_vec();
        self.on_pool(queue, move |store, queue| store.alter(queue, &settings)).await
    }

    /// See [`QueueStore::has_pending`].
    pub async fn has_pending(&self, queue: &str) -> Result<bool> {
        match self.engine_queue(queue)? {
            Some(queue) => queue.shared().run_async(queue.has_pending_step()).await,
            None => self.on_pool(queue, |store, queue| store.has_pending(queue)).await,
        }
    }

    /// See [`QueueStore::queue_names`].
    pub async fn queue_names(&self) -> Result<Vec<String>> {
        self.on_pool("", |store, _| store.queue_names()).await
    }

    /// See [`QueueStore::schedule`].
    pub async fn schedule(&self, schedule: Schedule) -> Result<()> {
        match self.0.as_engine(Seal) {
            Some(engine) => engine.schedule_async(schedule).await,
            None => self.on_pool("", |store, _| store.schedule(schedule)).await,
        }
    }

    /// See [`QueueStore::unschedule`].
    pub async fn unschedule(&self, name: &str) -> Result<bool> {
        match self.0.as_engine(Seal) {
            Some(engine) => engine.unschedule_async(name).await,
            None => self.on_pool(name, |store, name| store.unschedule(name)).await,
        }
    }

    /// See [`QueueStore::schedules`].
    pub async fn schedules(&self) -> Result<Vec<Scheduled>> {
        self.on_pool("", |store, _| store.schedules()).await
    }

    queue_calls! {
        ack, ack_async(receipt: Receipt) -> bool;
        nack, nack_async(receipt: Receipt, nack: Nack) -> bool;
        release, release_async(receipt: Receipt) -> bool;
        release_after, release_after_async(receipt: Receipt, delay: Duration) -> bool;
        find, find_async(id: MessageId) -> Option<Peeked>;
        cancel, cancel_async(id: MessageId) -> bool;
        extend, extend_async(receipt: Receipt, visibility: Duration) -> bool;
        stats, stats_async() -> QueueStats;
        dead_letters, dead_letters_async(page: Page) -> Vec<DeadLetter>;
        peek, peek_async(page: Page) -> Vec<Peeked>;
        discard, discard_async(id: MessageId) -> bool;
        pause, pause_async() -> ();
        resume, resume_async() -> ();
        redrive, redrive_async(id: MessageId) -> bool;
        /// Each dead letter is a change of its own.
        redrive_all, redrive_all_async() -> u64;
        purge, purge_async() -> u64;
    }

    /// The engine's own handle, if the store is an engine.
    fn engine_queue(&self, queue: &str) -> Result<Option<Queue>> {
        self.0.as_engine(Seal).map(|engine| engine.queue(queue)).transpose()
    }

    async fn receive_on_pool(&self, source: Source, request: Receive) -> Result<Leases> {
        request.check()?;
        let (whole, start) = (request.parts().wait, Instant::now());
        let mut wait = None;
        loop {
            let left =
                whole.saturating_sub(start.elapsed()).max(whole.min(Duration::from_nanos(1)));
            wait = wait.or_else(|| source.begin_wait(&*self.0, left));
            let (slice, quiet) = match wait.as_mut().map(|wait| wait.next(&*self.0)) {
                None => (left.min(WAIT_SLICE), None),
                Some(Next::Ask(quiet)) => (Duration::ZERO, Some(quiet)),
                Some(Next::Sleep(sleeper, until)) => {
                    sleeper.wait_async(until).await;
                    continue;
                }
                Some(Next::GiveUp) => return Ok(Vec::new()),
            };
            let (store, source, request) =
                (self.0.clone(), source.clone(), request.clone().wait(slice));
            let receive = move || {
                source
                    .receive(&*store, request, quiet)
                    .map(|leases| ReleaseOnDrop { store, leases })
            };
            let leases = mem::take(&mut pool::unblock(receive).await?.leases);
            if !leases.is_empty() || wait.is_none() && start.elapsed() >= whole {
                return Ok(leases);
            }
        }
    }

    async fn on_pool<T: Send + 'static>(
        &self,
        queue: &str,
        call: impl FnOnce(&dyn QueueStore, &str) -> T + Send + 'static,
    ) -> T {
        let (store, queue) = (self.0.clone(), queue.to_owned());
        pool::unblock(move || call(&*store, &queue)).await
    }
}

impl fmt::Debug for AsyncStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncStore").field("features", &self.features()).finish_non_exhaustive()
    }
}

/// What a receive on the pool takes its messages from.
#[derive(Clone)]
enum Source {
    Queue(Arc<str>),
    Set(QueueSet),
}

impl Source {
    fn begin_wait(&self, store: &dyn QueueStore, wait: Duration) -> Option<Wait> {
        match self {
            Self::Queue(queue) => Wait::begin(store, [&**queue], wait),
            Self::Set(set) => Wait::begin(store, set.queues().map(|(name, _)| name), wait),
        }
    }

    /// `quiet` marks the members of a set that need not be asked.
    fn receive(
        &self,
        store: &dyn QueueStore,
        request: Receive,
        quiet: Option<Vec<bool>>,
    ) -> Result<Leases> {
        let found = match (self, quiet) {
            (Self::Queue(queue), _) => {
                return Ok(store
                    .receive(queue, request)?
                    .into_iter()
                    .map(|lease| (queue.clone(), lease))
                    .collect());
            }
            (Self::Set(set), Some(quiet)) => ask_each(store, set, &request, quiet)?,
            (Self::Set(set), None) => store.receive_any(set, request)?,
        };
        Ok(found.into_iter().map(|(queue, lease)| (queue.into(), lease)).collect())
    }
}

/// Leases on their way from the pool to a future. If the future has been dropped, they are released.
struct ReleaseOnDrop {
    store: Arc<dyn QueueStore>,
    leases: Leases,
}

impl Drop for ReleaseOnDrop {
    /// This may run on the executor, so the releases go to the pool.
    fn drop(&mut self) {
        if self.leases.is_empty() {
            return;
        }
        let (store, leases) = (self.store.clone(), mem::take(&mut self.leases));
        let release = move || {
            for (queue, lease) in &leases {
                let queue = &**queue;
                if let Err(error) = store.release(queue, lease.receipt()) {
                    contain(
                        || tracing::warn!(%error, queue, "the leases of a dropped receive are left to lapse"),
                    );
                    return;
                }
            }
        };
        pool::detach(release);
    }
}
