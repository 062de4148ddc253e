//! The store that messages go to, and what its errors mean.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use leaseq::forward::{SinkError, SinkErrorKind};
use leaseq::{Enqueued, Error, ErrorKind, Lease, Message, QueueStore, Result};
use leaseq_io::{ClientOptions, StoreUrl};

use super::forward_hops::{self, Place};

#[derive(Clone)]
pub(super) struct ForwardTarget {
    url: StoreUrl,
    client: ClientOptions,
    queue: String,
}

/// The target's answer to a batch.
pub(super) struct Confirmed {
    pub(super) answers: Vec<Enqueued>,
    /// The target's identity, if a message has hops to compare it with.
    pub(super) store: Option<u64>,
}

/// Why a batch was not confirmed.
pub(super) enum SendError {
    /// Something in it will never be taken.
    Refused(Error),
    /// The queue or its disk has no room for it.
    Full(Error),
    /// The target cannot be reached, or must be opened again.
    Unavailable(Error),
    /// The target is the source queue.
    IsSource,
    /// Something in it has expired since it was leased, so it was not sent.
    Expired,
}

impl ForwardTarget {
    pub(super) fn new(url: StoreUrl, client: ClientOptions, queue: &str) -> Self {
        Self { url, client, queue: queue.into() }
    }

    pub(super) fn queue(&self) -> &str {
        &self.queue
    }

    /// Opens the store, and checks that it has the queue.
    pub(super) fn open(&self) -> Result<Arc<dyn QueueStore>> {
        let store: Arc<dyn QueueStore> = Arc::new(self.url.open_any(self.client.clone())?);
        if store.spec(&self.queue)?.is_none() {
            store.stats(&self.queue)?;
        }
        check_is_no_backlog(&*store, &self.queue)?;
        Ok(store)
    }

    pub(super) fn put(
        &self,
        store: &dyn QueueStore,
        (leases, leased_at): (&[Lease], Instant),
        source: Place<'_>,
        makes_keys: bool,
    ) -> Result<Confirmed, SendError> {
        // Before the enqueue, so that a failure here repeats nothing.
        let identity = leases.iter().any(forward_hops::has_hops).then(|| store.identity());
        let identity = identity.transpose().map_err(SendError::Unavailable)?.flatten();
        let messages = leases.iter().map(|lease| {
            with_ttl_left(forward_hops::with_hop(lease, source, makes_keys), lease, leased_at)
        });
        let messages = messages.collect::<Option<Vec<_>>>().ok_or(SendError::Expired)?;
        Ok(Confirmed { answers: store.enqueue_batch(&self.queue, &messages)?, store: identity })
    }
}

/// A backlog's payloads are records, which only its outbox or replicator can read or write.
pub(super) fn check_is_no_backlog(store: &dyn QueueStore, queue: &str) -> Result<()> {
    if leaseq::internal::is_backlog(store, queue)? {
        let text = format!(
            "queue {queue:?} holds the records of an outbox or a replicator, which alone can send \
             them; run the program that owns it"
        );
        return Err(Error::new(ErrorKind::Invalid, text));
    }
    Ok(())
}

/// A message is `Refused` only for an error that an outbox counts as permanent. The source has accepted
/// every message, so `Invalid` must be about the target: a changed password, or a right to write that
/// has been withdrawn.
impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        match SinkError::from(error.clone()).kind() {
            SinkErrorKind::Rejected => Self::Refused(error),
            SinkErrorKind::Unavailable if error.kind() == ErrorKind::Full => Self::Full(error),
            _ => Self::Unavailable(error),
        }
    }
}

impl fmt::Display for ForwardTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {:?} at {}", self.queue, self.url)
    }
}

/// `None` if the time to live has run out.
fn with_ttl_left<'a>(
    message: Message<'a>,
    lease: &Lease,
    leased_at: Instant,
) -> Option<Message<'a>> {
    let Some(ttl) = lease.ttl_left() else { return Some(message) };
    let left = ttl.saturating_sub(leased_at.elapsed());
    (!left.is_zero()).then(|| message.ttl(left))
}
