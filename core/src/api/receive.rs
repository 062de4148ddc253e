//! What to receive, and what to list.

use std::sync::Arc;
use std::time::Duration;

use super::id::MessageId;
use crate::error::{Error, Result};
use crate::limits;

/// A request for leases.
///
/// ```
/// use std::time::Duration;
///
/// let request = leaseq::Receive::up_to(64)
///     .visibility(Duration::from_secs(10))
///     .wait(Duration::from_secs(1))
///     .consumer("resizer-3");
/// assert_eq!(request.parts().count, 64);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Receive {
    count: usize,
    max_bytes: Option<usize>,
    visibility: Option<Duration>,
    wait: Duration,
    spin: Duration,
    consumer: Option<Arc<str>>,
}

/// What a [`Receive`] holds, for a store of your own to read.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ReceiveParts<'a> {
    /// The most messages to lease.
    pub count: usize,
    /// The size at which to lease no more, as [`Receive::max_bytes`] describes.
    pub max_bytes: Option<usize>,
    /// How long the leases last, if not as long as the queue's setting says.
    pub visibility: Option<Duration>,
    /// How long to wait for the first message.
    pub wait: Duration,
    /// The first part of `wait`, in which to poll rather than sleep. A store may ignore this.
    pub spin: Duration,
    /// The consumer's name.
    pub consumer: Option<&'a str>,
}

impl Receive {
    /// Asks for up to `count` messages, which is 1 to 10,000. A short answer does not prove that the
    /// queue is empty: a store returns what it has rather than wait for more.
    #[inline]
    pub fn up_to(count: usize) -> Self {
        let (wait, spin) = (Duration::ZERO, Duration::ZERO);
        Self { count, max_bytes: None, visibility: None, wait, spin, consumer: None }
    }

    /// Bounds the batch in size: without its last message, its payloads and headers come to less than
    /// `max_bytes`. So a message of any size is delivered. A store of your own may ignore this, and a
    /// document store may miss it when consumers race.
    #[inline]
    pub fn max_bytes(mut self, max_bytes: usize) -> Self {
        self.max_bytes = Some(max_bytes);
        self
    }

    /// Hides the messages from others for this long, in place of the queue's setting. An engine
    /// counts a lease of 10 s or more from the last scheduler tick, a few milliseconds ago at most.
    pub fn visibility(mut self, visibility: Duration) -> Self {
        self.visibility = Some(visibility);
        self
    }

    /// Waits this long, in real time, for the first message. `Duration::MAX` waits for ever.
    #[inline]
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }

    /// Polls for this long before it sleeps, which keeps a processor busy and spares the producer a wake-up.
    /// It is the first part of the [`wait`](Self::wait), and makes that at least as long. An async receive
    /// yields to its executor between polls. A store other than an engine only waits.
    #[inline]
    pub fn spin(mut self, spin: Duration) -> Self {
        self.spin = spin;
        self
    }

    /// Names the consumer, for `peek` to show.
    pub fn consumer(mut self, name: impl AsRef<str>) -> Self {
        self.consumer = Some(name.as_ref().into());
        self
    }

    /// A request for a part of this one, which does not wait.
    pub(crate) fn part(&self, count: usize, max_bytes: Option<usize>) -> Self {
        Self { count, max_bytes, wait: Duration::ZERO, spin: Duration::ZERO, ..self.clone() }
    }

    /// The request's values.
    #[inline]
    pub fn parts(&self) -> ReceiveParts<'_> {
        let Self { count, max_bytes, visibility, wait, spin, .. } = *self;
        let (wait, consumer) = (wait.max(spin), self.consumer.as_deref());
        ReceiveParts { count, max_bytes, visibility, wait, spin, consumer }
    }

    /// Checks the request against the limits that every store shares.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.count == 0 {
            return Err(Error::invalid("a receive asks for 0 messages; ask for at least 1"));
        }
        if self.max_bytes == Some(0) {
            return Err(Error::invalid("a receive asks for 0 bytes; ask for at least 1"));
        }
        limits::batch(self.count)?;
        self.visibility.map(limits::visibility).transpose()?;
        self.consumer.iter().try_for_each(|name| limits::label("a consumer name", name))
    }
}

/// A part of a listing, which is in id order.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Page(PageParts);

/// What a [`Page`] holds, for a store of your own to read.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PageParts {
    /// The most entries to list.
    pub count: usize,
    /// Only greater ids are listed.
    pub after: Option<MessageId>,
}

impl Page {
    /// The first `count` entries.
    pub fn first(count: usize) -> Self {
        Self(PageParts { count, after: None })
    }

    /// Goes on after the last id of the page before.
    pub fn after(self, id: MessageId) -> Self {
        Self(PageParts { after: Some(id), ..self.0 })
    }

    /// The page's values.
    pub fn parts(&self) -> PageParts {
        self.0
    }
}
