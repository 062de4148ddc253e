//! Doing one thing to many messages.

use futures_lite::future::yield_now;
use leaseq::internal::Pipeline;
use leaseq::{AsyncStore, Engine, Error, MessageId, Queue, Result, StoredMessage};

/// How many messages are changed before other tasks get their turn.
const MESSAGES_IN_TURN: usize = 64;
/// A page of a move is copied under the locks of both queues. These keep that hold under 2 ms.
const PAGE_MESSAGES: usize = 256;
const PAGE_BYTES: usize = 512 << 10;

/// What can be done to a message by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// As [`Queue::redrive`].
    Redrive,
    /// As [`Queue::discard`].
    Discard,
    /// As [`Queue::cancel`].
    Cancel,
}

impl Action {
    /// Its name in the trail.
    pub fn name(self) -> &'static str {
        match self {
            Self::Redrive => "redrive",
            Self::Discard => "discard",
            Self::Cancel => "cancel",
        }
    }

    /// Does it to each of `ids` in turn, with one wait for the disk. Returns how many of them it applied to.
    pub async fn apply(self, engine: &Engine, queue: &Queue, ids: &[MessageId]) -> Result<u64> {
        let (mut pipeline, mut count) = (Pipeline::new(engine), 0);
        for (number, &id) in (1..).zip(ids) {
            let applied = match self {
                Self::Redrive => pipeline.redrive(queue, id).await,
                Self::Discard => pipeline.discard(queue, id).await,
                Self::Cancel => pipeline.cancel(queue, id).await,
            };
            count += u64::from(applied.map_err(|error| after(count, error))?);
            if number % MESSAGES_IN_TURN == 0 {
                yield_now().await;
            }
        }
        pipeline.durable().await.map(|()| count)
    }

    /// As [`apply`](Self::apply) in any store, where each is a change of its own.
    pub async fn apply_in(self, store: &AsyncStore, queue: &str, ids: &[MessageId]) -> Result<u64> {
        let mut count = 0;
        for &id in ids {
            let applied = match self {
                Self::Redrive => store.redrive(queue, id).await,
                Self::Discard => store.discard(queue, id).await,
                Self::Cancel => store.cancel(queue, id).await,
            };
            count += u64::from(applied.map_err(|error| after(count, error))?);
        }
        Ok(count)
    }
}

/// The error of a call that has changed `count` messages before it.
fn after(count: u64, error: Error) -> Error {
    if count > 0 { error.with_unknown_outcome() } else { error }
}

/// What paging needs of a message, which then need not be kept.
#[derive(Clone, Copy, Debug)]
pub struct Weighed(MessageId, usize);

impl From<&StoredMessage> for Weighed {
    fn from(message: &StoredMessage) -> Self {
        let headers = message.headers().map(|(name, value)| name.len() + value.len());
        Self(message.id(), message.payload().len() + headers.sum::<usize>())
    }
}

/// The ids of `messages`, in pages that each make a short call.
pub fn in_pages(messages: impl IntoIterator<Item: Into<Weighed>>) -> Vec<Vec<MessageId>> {
    let (mut pages, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for Weighed(id, own) in messages.into_iter().map(Into::into) {
        match pages.last_mut() {
            Some(page) if page.len() < PAGE_MESSAGES && bytes + own <= PAGE_BYTES => {
                page.push(id);
                bytes += own;
            }
            _ => {
                pages.push(vec![id]);
                bytes = own;
            }
        }
    }
    pages
}
