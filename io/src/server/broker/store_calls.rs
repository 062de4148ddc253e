//! What producers and consumers ask of a queue in a store. Each change is durable when it is answered.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leaseq::{Enqueued, ErrorKind, Message, Result};

use super::blocked::Blocked;
use super::call::MessageCall;
use super::changes::Answer;
use super::reply::{Outcome, Reply};
use super::shared::Broker;
use crate::served::{ServedQueue, StoreQueue};
use crate::server::memory::Account;

pub(super) async fn message_call(
    (broker, account): (&Broker, &Rc<Account>),
    queue: Arc<StoreQueue>,
    call: MessageCall<'_>,
) -> Outcome<Answer> {
    let (store, name) = (queue.store(), queue.name());
    let acked = |count: usize| {
        queue.count(|totals| totals.acked += count as u64);
        Reply::Count(count as u64)
    };
    let put = async |messages: Vec<Message<'_>>, wait: Duration, reply: fn(_) -> Reply, again| {
        let began = Instant::now();
        match put_batch(&queue, &messages).await {
            Err(error)
                if error.kind() == ErrorKind::Full
                    && !error.is_outcome_unknown()
                    && !wait.is_zero() =>
            {
                let (queue, wait) =
                    (ServedQueue::Store(queue.clone()), wait.saturating_sub(began.elapsed()));
                Blocked::pause_put(broker, account, (queue, messages), (wait, error), again)
                    .map(Answer::Later)
            }
            stored => Ok(Answer::Now(reply(stored?))),
        }
    };
    let flag = |is_held: bool| Reply::Count(is_held.into());
    Ok(Answer::Now(match call {
        MessageCall::Put(message, wait) => {
            let reply = |stored: Vec<Enqueued>| {
                stored.first().copied().map_or(Reply::Nothing, Reply::Stored)
            };
            return put(vec![message], wait, reply, |mut one, wait| {
                MessageCall::Put(one.remove(0), wait)
            })
            .await;
        }
        MessageCall::PutMany(messages, wait) => {
            return put(messages, wait, Reply::StoredMany, MessageCall::PutMany).await;
        }
        MessageCall::Ack(receipt) => acked(store.ack(name, receipt).await?.into()),
        MessageCall::AckMany(receipts) => acked(store.ack_batch(name, receipts).await?),
        MessageCall::AckEach(receipts) => {
            let flags = store.ack_each(name, receipts).await?;
            acked(flags.iter().filter(|&&is_good| is_good).count());
            Reply::Flags(flags)
        }
        MessageCall::Nack(receipt, nack) => flag(store.nack(name, receipt, nack).await?),
        MessageCall::Release(receipt, Duration::ZERO) => flag(store.release(name, receipt).await?),
        MessageCall::Release(receipt, delay) => {
            flag(store.release_after(name, receipt, delay).await?)
        }
        MessageCall::Extend(receipt, span) => flag(store.extend(name, receipt, span).await?),
    }))
}

pub(super) async fn put_batch(
    queue: &StoreQueue,
    messages: &[Message<'_>],
) -> Result<Vec<Enqueued>> {
    let stored = queue.store().enqueue_batch(queue.name(), messages.iter().cloned()).await?;
    queue.count(|totals| {
        totals.enqueued += stored.iter().filter(|it| !it.is_duplicate()).count() as u64
    });
    Ok(stored)
}
