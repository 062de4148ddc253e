//! Many changes in order, and then one wait for the disk.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::engine::Engine;
use super::queue::Queue;
use super::stream::Stream;
use super::transaction::{Committed, Transaction};
use crate::api::{Enqueued, Message, MessageId, Nack, Receipt};
use crate::call::driver::{self, Host, WaitLimit, answered};
use crate::call::{Done, Step};
use crate::engine::Shared;
use crate::error::{Error, Result};
use crate::limits;
use crate::log::Ticket;
use crate::queue::calls;
use crate::stream::{AsEvent, EventParts, StreamPosition};

/// Independent changes that share one wait for the disk, as a server's pipelined requests do.
///
/// Each call makes its change, in order, and answers without waiting for a sync. **An answer is
/// provisional**: act on it, or pass it on, only once [`durable`](Self::durable) has succeeded. Until
/// then, in `Disk` mode, receivers do not see the new messages.
///
/// ```
/// use leaseq::{Engine, QueueSpec, internal::Pipeline};
///
/// # let dir = tempfile::tempdir()?;
/// let engine = Engine::open(dir.path())?;
/// let orders = engine.declare(QueueSpec::new("orders"))?;
/// let mail = engine.declare(QueueSpec::new("mail"))?;
/// futures_lite::future::block_on(async {
///     let mut pipeline = Pipeline::new(&engine);
///     pipeline.enqueue(&orders, &"order 7".into()).await?;
///     pipeline.enqueue(&mail, &"thank you".into()).await?;
///     pipeline.durable().await
/// })?;
/// assert_eq!(mail.receive()?.payload(), "thank you");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Pipeline {
    engine: Engine,
    /// Covers every change since the last wait.
    ticket: Option<Ticket>,
}

impl Pipeline {
    /// Starts a run of changes to `engine`.
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), ticket: None }
    }

    /// As [`Queue::enqueue`].
    pub async fn enqueue(&mut self, queue: &Queue, message: &Message<'_>) -> Result<Enqueued> {
        self.run(queue.shared(), WaitLimit::none(), queue.enqueue_step(message)).await
    }

    /// As [`Queue::enqueue_batch_timeout`]. A call that is dropped has stored nothing.
    pub async fn enqueue_batch(
        &mut self,
        queue: &Queue,
        messages: &[Message<'_>],
        timeout: Duration,
    ) -> Result<Vec<Enqueued>> {
        let limit = WaitLimit::on(&*queue.state, timeout);
        self.run(queue.shared(), limit, queue.enqueue_batch_step(messages)).await
    }

    /// As [`Queue::ack_batch`].
    pub async fn ack(&mut self, queue: &Queue, receipts: &[Receipt]) -> Result<usize> {
        limits::batch(receipts.len())?;
        self.run(queue.shared(), WaitLimit::none(), queue.ack_step(receipts)).await
    }

    /// As [`Queue::nack`].
    pub async fn nack(&mut self, queue: &Queue, receipt: Receipt, nack: Nack) -> Result<bool> {
        nack.check()?;
        self.run(queue.shared(), WaitLimit::none(), || {
            queue.shared().nack(&queue.state, receipt, &nack)
        })
        .await
    }

    /// As [`Queue::ack_each`].
    pub async fn ack_each(&mut self, queue: &Queue, receipts: &[Receipt]) -> Result<Vec<bool>> {
        limits::batch(receipts.len())?;
        self.run(queue.shared(), WaitLimit::none(), queue.ack_each_step(receipts)).await
    }

    /// As [`Queue::release_after`].
    pub async fn release(
        &mut self,
        queue: &Queue,
        receipt: Receipt,
        delay: Duration,
    ) -> Result<bool> {
        let delay_ms = limits::span("a delay", delay)?;
        self.run(queue.shared(), WaitLimit::none(), || {
            calls::release(&queue.state, receipt, delay_ms)
        })
        .await
    }

    /// As [`Queue::redrive`].
    pub async fn redrive(&mut self, queue: &Queue, id: MessageId) -> Result<bool> {
        self.run(queue.shared(), WaitLimit::none(), || calls::redrive(&queue.state, id)).await
    }

    /// As [`Queue::discard`].
    pub async fn discard(&mut self, queue: &Queue, id: MessageId) -> Result<bool> {
        self.run(queue.shared(), WaitLimit::none(), || calls::discard(&queue.state, id)).await
    }

    /// As [`Queue::cancel`].
    pub async fn cancel(&mut self, queue: &Queue, id: MessageId) -> Result<bool> {
        self.run(queue.shared(), WaitLimit::none(), || queue.cancel_step(id)).await
    }

    /// As [`Stream::append_batch`].
    pub async fn append(
        &mut self,
        stream: &Stream,
        events: &[impl AsEvent],
    ) -> Result<StreamPosition> {
        limits::batch(events.len())?;
        let events = EventParts::of_all(events)?;
        self.run(stream.shared(), WaitLimit::none(), || stream.append_step(&events)).await
    }

    /// As [`Stream::commit_position`].
    pub async fn commit_position(
        &mut self,
        stream: &Stream,
        name: &str,
        position: StreamPosition,
    ) -> Result<()> {
        let step = || stream.state.commit(name, position).map(Done::from);
        self.run(stream.shared(), WaitLimit::none(), step).await
    }

    /// As [`Transaction::commit`]. A refusal for a claim already made is never provisional: it waits
    /// for that claim's sync.
    pub async fn commit(&mut self, transaction: Transaction<'_>) -> Result<Committed> {
        let step = || {
            transaction.step().map(|Done(answer, ticket)| match answer {
                Ok(_) => Done((answer, None), ticket),
                Err(_) => Done::now((answer, ticket)),
            })
        };
        let (answer, unsynced) =
            self.run(transaction.engine.shared(), WaitLimit::none(), step).await?;
        self.engine.shared().run_async(|| Ok(unsynced.into())).await?;
        answer
    }

    /// Whether there is nothing to wait for, which in `Process` mode is always so.
    pub fn is_durable(&self) -> bool {
        self.ticket.is_none()
    }

    /// Waits until every change so far is as durable as the mode promises. Safe to cancel.
    ///
    /// # Errors
    /// If the sync fails, none of the answers since the last wait holds.
    pub async fn durable(&mut self) -> Result<()> {
        let Some(ticket) = self.ticket else { return Ok(()) };
        let outcome = self.engine.shared().run_async(|| Ok(Some(ticket).into())).await;
        self.ticket = None;
        outcome
    }

    async fn run<T>(
        &mut self,
        shared: &Arc<Shared>,
        limit: WaitLimit<'_>,
        mut step: impl FnMut() -> Step<Done<T>>,
    ) -> Result<T> {
        if !Arc::ptr_eq(shared, self.engine.shared()) {
            return Err(Error::invalid("the change is for another engine than the pipeline's"));
        }
        let keep_ticket = || {
            let Done(value, ticket) = step()?;
            self.ticket = self.ticket.max(ticket);
            Ok(Done::now(value))
        };
        answered(driver::run_async(shared, limit, keep_ticket).await)
    }
}

impl Drop for Pipeline {
    /// What was written completes without its caller.
    fn drop(&mut self) {
        if self.ticket.is_some() {
            self.engine.shared().sync_elsewhere();
        }
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("is_durable", &self.is_durable()).finish_non_exhaustive()
    }
}
