//! A queue as users hold it: enqueueing, receiving and settling.

use std::fmt;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use super::handle::Engine;
use super::shared::{Shared, answered};
use crate::api::{Enqueued, Lease, Message, Nack, QueueSpec, Receipt, Receive};
use crate::error::Result;
use crate::limits;
use crate::queue::drive::{self, Patience};
use crate::queue::{Done, QueueState, Step};

/// A durable queue whose messages are leased to consumers until they are acknowledged.
///
/// Clones are cheap, and any number of threads may use one. In `Disk` mode every change but a receive
/// or an extension waits for a sync. Each call that can wait has an async twin, which works on any
/// runtime and is safe to cancel: a change that has been written completes without its caller, and a
/// receive that is dropped takes nothing.
///
/// ```
/// use std::time::Duration;
/// use leaseq::{Engine, Nack, QueueSpec};
///
/// # let dir = tempfile::tempdir()?;
/// let jobs = Engine::open(dir.path())?.declare(QueueSpec::new("jobs"))?;
/// jobs.enqueue("resize 42")?;
///
/// let first = jobs.receive()?;
/// jobs.nack(first.receipt(), Nack::After(Duration::ZERO))?;
///
/// let second = jobs.receive()?;
/// assert_eq!((second.id(), second.attempt()), (first.id(), 2));
/// assert!(!jobs.ack(first.receipt())?);
/// assert!(jobs.ack(second.receipt())?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Queue {
    engine: Engine,
    pub(super) state: Arc<QueueState>,
}

impl Queue {
    pub(super) fn new(engine: Engine, state: Arc<QueueState>) -> Self {
        Self { engine, state }
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The queue's settings as they are now.
    pub fn spec(&self) -> QueueSpec {
        self.state.spec()
    }

    /// Stores a message: a [`Message`], or just a payload such as a `&str` or `&[u8]`.
    ///
    /// # Errors
    /// [`Full`](crate::ErrorKind::Full) at the queue's cap or on a full disk, and
    /// [`TooLarge`](crate::ErrorKind::TooLarge) or [`Invalid`](crate::ErrorKind::Invalid) past a limit.
    /// None of those stores anything.
    #[inline]
    pub fn enqueue<'a>(&self, message: impl Into<Message<'a>>) -> Result<Enqueued> {
        self.enqueue_one(&message.into(), Duration::ZERO)
    }

    /// The async twin of [`enqueue`](Self::enqueue).
    pub async fn enqueue_async<'a>(&self, message: impl Into<Message<'a>>) -> Result<Enqueued> {
        self.enqueue_timeout_async(message, Duration::ZERO).await
    }

    /// As [`enqueue`](Self::enqueue), but at the queue's cap it waits up to `timeout` for room.
    #[inline]
    pub fn enqueue_timeout<'a>(
        &self,
        message: impl Into<Message<'a>>,
        timeout: Duration,
    ) -> Result<Enqueued> {
        self.enqueue_one(&message.into(), timeout)
    }

    /// The async twin of [`enqueue_timeout`](Self::enqueue_timeout).
    pub async fn enqueue_timeout_async<'a>(
        &self,
        message: impl Into<Message<'a>>,
        timeout: Duration,
    ) -> Result<Enqueued> {
        let message = message.into();
        answered(self.run_async(timeout, || self.enqueue_step(&message)).await)
    }

    /// Stores up to 10,000 messages, all or none, with one wait. Answers for each in order.
    pub fn enqueue_batch<'a>(
        &self,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
    ) -> Result<Vec<Enqueued>> {
        self.enqueue_batch_timeout(messages, Duration::ZERO)
    }

    /// The async twin of [`enqueue_batch`](Self::enqueue_batch).
    pub async fn enqueue_batch_async<'a>(
        &self,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
    ) -> Result<Vec<Enqueued>> {
        self.enqueue_batch_timeout_async(messages, Duration::ZERO).await
    }

    /// As [`enqueue_batch`](Self::enqueue_batch), but at the queue's cap it waits up to `timeout` for
    /// room for all.
    pub fn enqueue_batch_timeout<'a>(
        &self,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
        timeout: Duration,
    ) -> Result<Vec<Enqueued>> {
        self.enqueue_many(&limits::collect_batch(messages)?, timeout)
    }

    /// The async twin of [`enqueue_batch_timeout`](Self::enqueue_batch_timeout).
    pub async fn enqueue_batch_timeout_async<'a>(
        &self,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
        timeout: Duration,
    ) -> Result<Vec<Enqueued>> {
        let messages = limits::collect_batch(messages)?;
        answered(self.run_async(timeout, || self.enqueue_batch_step(&messages)).await)
    }

    /// Leases the next message, and blocks until there is one or the engine closes.
    pub fn receive(&self) -> Result<Lease> {
        answered(self.receive_timeout(Duration::MAX))
    }

    /// The async twin of [`receive`](Self::receive).
    pub async fn receive_async(&self) -> Result<Lease> {
        answered(self.receive_timeout_async(Duration::MAX).await)
    }

    /// Leases the next message, if one is deliverable now.
    pub fn try_receive(&self) -> Result<Option<Lease>> {
        self.receive_timeout(Duration::ZERO)
    }

    /// Leases the next message, waiting up to `timeout` of real time for one.
    pub fn receive_timeout(&self, timeout: Duration) -> Result<Option<Lease>> {
        let mut lease = None;
        self.run(timeout, || self.receive_step(&mut lease))?;
        Ok(lease)
    }

    /// The async twin of [`receive_timeout`](Self::receive_timeout).
    pub async fn receive_timeout_async(&self, timeout: Duration) -> Result<Option<Lease>> {
        let mut lease = None;
        self.run_async(timeout, || self.receive_step(&mut lease)).await?;
        Ok(lease)
    }

    /// Leases what `request` asks for, in delivery order. It blocks only if the request says to wait,
    /// and then only for the first message.
    pub fn receive_batch(&self, request: Receive) -> Result<Vec<Lease>> {
        let mut leases = Vec::new();
        self.receive_into(&request, &mut leases).map(|_| leases)
    }

    /// The async twin of [`receive_batch`](Self::receive_batch).
    pub async fn receive_batch_async(&self, request: Receive) -> Result<Vec<Lease>> {
        let mut leases = Vec::new();
        self.receive_into_async(&request, &mut leases).await.map(|_| leases)
    }

    /// As [`receive_batch`](Self::receive_batch), but adds to a buffer that the caller reuses, and
    /// returns how many it added.
    pub fn receive_into(&self, request: &Receive, leases: &mut Vec<Lease>) -> Result<usize> {
        request.check()?;
        let step = || self.receive_batch_step(request, leases);
        Ok(self.run(request.parts().wait, step)?.unwrap_or(0))
    }

    /// The async twin of [`receive_into`](Self::receive_into).
    pub async fn receive_into_async(
        &self,
        request: &Receive,
        leases: &mut Vec<Lease>,
    ) -> Result<usize> {
        request.check()?;
        let step = || self.receive_batch_step(request, leases);
        Ok(self.run_async(request.parts().wait, step).await?.unwrap_or(0))
    }

    /// Removes a message for good. False, with nothing changed, if the receipt is no longer good.
    pub fn ack(&self, receipt: Receipt) -> Result<bool> {
        self.shared().run(self.ack_step(slice::from_ref(&receipt))).map(|held| held == 1)
    }

    /// The async twin of [`ack`](Self::ack).
    pub async fn ack_async(&self, receipt: Receipt) -> Result<bool> {
        self.shared()
            .run_async(self.ack_step(slice::from_ref(&receipt)))
            .await
            .map(|held| held == 1)
    }

    /// Acknowledges up to 10,000 messages with one wait, and returns how many receipts were good.
    pub fn ack_batch(&self, receipts: impl IntoIterator<Item = Receipt>) -> Result<usize> {
        self.shared().run(self.ack_step(&limits::collect_batch(receipts)?))
    }

    /// The async twin of [`ack_batch`](Self::ack_batch).
    pub async fn ack_batch_async(
        &self,
        receipts: impl IntoIterator<Item = Receipt>,
    ) -> Result<usize> {
        let receipts = limits::collect_batch(receipts)?;
        self.shared().run_async(self.ack_step(&receipts)).await
    }

    /// Reports a failed attempt. False, with nothing changed, if the receipt is no longer good.
    pub fn nack(&self, receipt: Receipt, nack: Nack) -> Result<bool> {
        nack.check()?;
        self.shared().run(|| self.state.nack(receipt, &nack))
    }

    /// The async twin of [`nack`](Self::nack).
    pub async fn nack_async(&self, receipt: Receipt, nack: Nack) -> Result<bool> {
        nack.check()?;
        self.shared().run_async(|| self.state.nack(receipt, &nack)).await
    }

    /// Gives a message back without spending the attempt. False, with nothing changed, if the receipt
    /// is no longer good.
    pub fn release(&self, receipt: Receipt) -> Result<bool> {
        self.shared().run(|| self.state.release(receipt))
    }

    /// The async twin of [`release`](Self::release).
    pub async fn release_async(&self, receipt: Receipt) -> Result<bool> {
        self.shared().run_async(|| self.state.release(receipt)).await
    }

    /// Sets a lease's deadline to `visibility` from now, which may be earlier than it was. False, with
    /// nothing changed, if the receipt is no longer good.
    pub fn extend(&self, receipt: Receipt, visibility: Duration) -> Result<bool> {
        let visibility_ms = limits::visibility(visibility)?;
        self.shared().run(|| self.state.extend(receipt, visibility_ms).map(Done::now))
    }

    /// The async twin of [`extend`](Self::extend).
    pub async fn extend_async(&self, receipt: Receipt, visibility: Duration) -> Result<bool> {
        let visibility_ms = limits::visibility(visibility)?;
        self.shared().run_async(|| self.state.extend(receipt, visibility_ms).map(Done::now)).await
    }

    #[inline]
    pub(super) fn shared(&self) -> &Arc<Shared> {
        self.engine.shared()
    }

    #[inline]
    fn run<T>(&self, wait: Duration, step: impl FnMut() -> Step<Done<T>>) -> Result<Option<T>> {
        drive::run(self.shared(), Patience::on(&self.state, wait), step)
    }

    async fn run_async<T>(
        &self,
        wait: Duration,
        step: impl FnMut() -> Step<Done<T>>,
    ) -> Result<Option<T>> {
        drive::run_async(self.shared(), Patience::on(&self.state, wait), step).await
    }

    fn enqueue_one(&self, message: &Message<'_>, wait: Duration) -> Result<Enqueued> {
        answered(self.run(wait, || self.enqueue_step(message)))
    }

    pub(crate) fn enqueue_many(
        &self,
        messages: &[Message<'_>],
        wait: Duration,
    ) -> Result<Vec<Enqueued>> {
        answered(self.run(wait, || self.enqueue_batch_step(messages)))
    }

    #[inline]
    pub(super) fn enqueue_step(&self, message: &Message<'_>) -> Step<Done<Enqueued>> {
        let messages = slice::from_ref(message);
        Message::check_batch(messages, self.shared().max_payload_bytes)?;
        let mut answer = Enqueued::NONE;
        let ticket = self.state.enqueue(messages, |enqueued| answer = enqueued)?;
        Ok(Done(answer, ticket))
    }

    pub(super) fn enqueue_batch_step(&self, messages: &[Message<'_>]) -> Step<Done<Vec<Enqueued>>> {
        Message::check_batch(messages, self.shared().max_payload_bytes)?;
        let mut answers = Vec::with_capacity(messages.len());
        let ticket = self.state.enqueue(messages, |enqueued| answers.push(enqueued))?;
        Ok(Done(answers, ticket))
    }

    #[inline]
    fn receive_step(&self, lease: &mut Option<Lease>) -> Step<Done<usize>> {
        self.state.receive(Receive::up_to(1).parts(), |one| *lease = Some(one)).map(Done::now)
    }

    fn receive_batch_step(&self, request: &Receive, leases: &mut Vec<Lease>) -> Step<Done<usize>> {
        let request = request.parts();
        let deliver = |lease| {
            leases.reserve(if leases.capacity() == 0 { request.count.min(256) } else { 1 });
            leases.push(lease);
        };
        self.state.receive(request, deliver).map(Done::now)
    }

    #[inline]
    pub(super) fn ack_step<'a>(
        &'a self,
        mut receipts: &'a [Receipt],
    ) -> impl FnMut() -> Step<Done<usize>> + 'a {
        let mut held = 0;
        move || self.state.ack(&mut receipts, &mut held).map(|ticket| Done(held, ticket))
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.name()).finish()
    }
}
