//! A client's changes since its last sync. They go through one [`Pipeline`], so they share the next.

use std::rc::Rc;
use std::time::Duration;

use leaseq::internal::Pipeline;
use leaseq::{
    Committed, Enqueued, Error, ErrorKind, Message, Queue, Receipt, Result, Stream, StreamPosition,
    Transaction,
};

use super::blocked::Blocked;
use super::call::{Call, EngineCall, MessageCall, StreamCall};
use super::reply::{Outcome, Reply};
use super::shared::Broker;
use super::store_calls;
use crate::served::ServedQueue;
use crate::server::memory::Account;

pub(super) struct Changes {
    /// `None` over a store.
    pipeline: Option<Pipeline>,
    /// Whether `pipeline` holds messages or events, which readers see only after its sync.
    has_unseen_puts: bool,
}

pub(super) enum Answer {
    Now(Reply),
    Later(Box<Blocked>),
}

impl Changes {
    /// Takes over `pipeline`, whose changes so far must all be puts.
    pub(super) fn new(pipeline: Option<Pipeline>) -> Self {
        Self { has_unseen_puts: !pipeline.as_ref().is_none_or(Pipeline::is_durable), pipeline }
    }

    pub(super) fn is_durable(&self) -> bool {
        self.pipeline.as_ref().is_none_or(Pipeline::is_durable)
    }

    pub(super) async fn sync(&mut self) -> Result<()> {
        self.has_unseen_puts = false;
        if let Some(pipeline) = &mut self.pipeline { pipeline.durable().await } else { Ok(()) }
    }

    /// Whether `call` could miss an earlier change unless that is synced first. Calls that clients
    /// pipeline in bulk wait only for what they depend on, or each would cost a sync of its own.
    pub(super) fn must_sync_before(&self, call: &Call<'_>) -> bool {
        match call {
            Call::Get(..) | Call::Stream(_, StreamCall::Emit { .. }) | Call::CommitPosition(..) => {
                self.has_unseen_puts && !self.is_durable()
            }
            Call::Message(..) | Call::Append(..) => false,
            Call::Engine(EngineCall::IsClaimed(_) | EngineCall::PruneClaims(_)) => false,
            _ => !self.is_durable(),
        }
    }

    pub(super) async fn message_call(
        &mut self,
        (broker, account): (&Broker, &Rc<Account>),
        queue: ServedQueue,
        call: MessageCall<'_>,
    ) -> Outcome<Answer> {
        let queue = match queue {
            ServedQueue::Engine(queue) => queue,
            ServedQueue::Store(queue) => {
                return Box::pin(store_calls::message_call((broker, account), queue, call)).await;
            }
        };
        let pipeline = self.pipeline()?;
        let held = match call {
            MessageCall::Put(message, wait) => {
                let enqueued = pipeline.enqueue(&queue, &message).await;
                return match self.note_put(enqueued) {
                    Ok(enqueued) => Ok(Answer::Now(Reply::Stored(enqueued))),
                    Err(error) if error.kind() == ErrorKind::Full && !wait.is_zero() => {
                        let reply = |enqueued: Vec<_>| Reply::Stored(enqueued[0]);
                        Blocked::put(broker, account, (queue, vec![message]), (wait, error), reply)
                            .map(Answer::Later)
                    }
                    Err(error) => Err(error.into()),
                };
            }
            MessageCall::PutMany(batch, wait) => {
                return match self.put_in_engine(&queue, &batch).await {
                    Ok(enqueued) => Ok(Answer::Now(Reply::StoredMany(enqueued))),
                    Err(error) if error.kind() == ErrorKind::Full && !wait.is_zero() => {
                        let reply = Reply::StoredMany;
                        Blocked::put(broker, account, (queue, batch), (wait, error), reply)
                            .map(Answer::Later)
                    }
                    Err(error) => Err(error.into()),
                };
            }
            MessageCall::Ack(receipt) => pipeline.ack(&queue, &[receipt]).await? as u64,
            MessageCall::AckMany(receipts) => pipeline.ack(&queue, &receipts).await? as u64,
            MessageCall::AckEach(receipts) => {
                return Ok(Answer::Now(Reply::Flags(
                    Box::pin(pipeline.ack_each(&queue, &receipts)).await?,
                )));
            }
            MessageCall::Nack(receipt, nack) => pipeline.nack(&queue, receipt, nack).await?.into(),
            MessageCall::Release(receipt, delay) => {
                pipeline.release(&queue, receipt, delay).await?.into()
            }
            MessageCall::Extend(receipt, span) => queue.extend_async(receipt, span).await?.into(),
        };
        Ok(Answer::Now(Reply::Count(held)))
    }

    pub(super) async fn put_batch(
        &mut self,
        queue: &ServedQueue,
        messages: &[Message<'_>],
    ) -> Result<Vec<Enqueued>> {
        match queue {
            ServedQueue::Engine(queue) => self.put_in_engine(queue, messages).await,
            ServedQueue::Store(queue) => Box::pin(store_calls::put_batch(queue, messages)).await,
        }
    }

    /// Gives back a lease that the client cannot know of. False if that was too late, and `None` if it has failed.
    pub(super) async fn release_or_let_lapse(
        &mut self,
        queue: &ServedQueue,
        receipt: Receipt,
    ) -> Option<bool> {
        let release = async {
            match queue {
                ServedQueue::Engine(queue) => {
                    self.pipeline()?.release(queue, receipt, Duration::ZERO).await
                }
                ServedQueue::Store(queue) => {
                    Box::pin(queue.store().release(queue.name(), receipt)).await
                }
            }
        };
        release
            .await
            .inspect_err(
                |error| tracing::debug!(%error, %receipt, "an unsent lease is left to lapse"),
            )
            .ok()
    }

    pub(super) async fn append(
        &mut self,
        to: &Stream,
        events: &[impl leaseq::AsEvent],
    ) -> Result<StreamPosition> {
        let position = self.pipeline()?.append(to, events).await;
        self.note_put(position)
    }

    pub(super) async fn commit_position(
        &mut self,
        stream: &Stream,
        name: &str,
        position: StreamPosition,
    ) -> Result<()> {
        self.pipeline()?.commit_position(stream, name, position).await
    }

    pub(super) async fn commit(&mut self, transaction: Transaction<'_>) -> Result<Committed> {
        let committed = self.pipeline()?.commit(transaction).await;
        self.note_put(committed)
    }

    async fn put_in_engine(
        &mut self,
        queue: &Queue,
        messages: &[Message<'_>],
    ) -> Result<Vec<Enqueued>> {
        let enqueued = self.pipeline()?.enqueue_batch(queue, messages, Duration::ZERO).await;
        self.note_put(enqueued)
    }

    /// For a call that names something of an engine, and so cannot come over a database.
    #[inline]
    fn pipeline(&mut self) -> Result<&mut Pipeline> {
        self.pipeline
            .as_mut()
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, "this server has no engine"))
    }

    fn note_put<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.has_unseen_puts |= outcome.is_ok();
        outcome
    }
}
