//! A message on its way in.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::id::MessageId;
use crate::error::{Error, Result};
use crate::limits::{self, HeaderTally};

/// A payload to enqueue, with its options.
///
/// Limits are checked at the enqueue, which then stores nothing.
///
/// ```
/// use std::time::Duration;
///
/// let message = leaseq::Message::new(b"resize 43")
///     .priority(7)
///     .delay(Duration::from_secs(5))
///     .group("user-9")
///     .dedupe_key("43")
///     .header("trace", "a1b2");
/// assert_eq!(message.parts().group, Some("user-9"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Message<'a> {
    payload: Payload<'a>,
    pub(crate) priority: u8,
    /// Boxed, so that a plain message is small.
    options: Option<Box<Options<'a>>>,
}

#[derive(Clone, Debug)]
enum Payload<'a> {
    Borrowed(&'a [u8]),
    Owned(Bytes),
}

#[derive(Clone, Debug, Default)]
struct Options<'a> {
    delay: Duration,
    ttl: Option<Duration>,
    group: Option<Cow<'a, str>>,
    dedupe_key: Option<Cow<'a, str>>,
    tenant: Option<Cow<'a, str>>,
    deliver_at: Option<SystemTime>,
    replaces: bool,
    max_delay: Option<Duration>,
    headers: Vec<(String, Vec<u8>)>,
}

/// What a [`Message`] holds, for a store of your own to read.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MessageParts<'a> {
    /// The payload.
    pub payload: &'a [u8],
    /// 0 to 9; higher goes first.
    pub priority: u8,
    /// Zero if it has none.
    pub delay: Duration,
    /// Its own time to live, which overrides the queue's.
    pub ttl: Option<Duration>,
    /// Its group.
    pub group: Option<&'a str>,
    /// Its dedupe key.
    pub dedupe_key: Option<&'a str>,
    /// Its tenant.
    pub tenant: Option<&'a str>,
    /// The wall time until which it is held back. It then has no `delay`.
    pub deliver_at: Option<SystemTime>,
    /// Whether it replaces the message that has its dedupe key.
    pub replaces: bool,
    /// How long a run of replacements may put it off.
    pub max_delay: Option<Duration>,
    pub(crate) headers: &'a [(String, Vec<u8>)],
}

impl<'a> MessageParts<'a> {
    /// Its headers, in the order in which they were given.
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }
}

impl<'a> Message<'a> {
    /// A message that borrows its payload.
    #[inline]
    pub fn new(payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { payload: Payload::Borrowed(payload.as_ref()), priority: 0, options: None }
    }

    /// A message that owns its payload.
    pub fn owned(payload: impl Into<Bytes>) -> Self {
        Self { payload: Payload::Owned(payload.into()), priority: 0, options: None }
    }

    /// Sets the priority, from 0 (the default) to 9, which goes first.
    pub fn priority(mut self, priority: u8) -> Self {
        self.priority = priority;
        self
    }

    /// Holds the message back for this long. It then takes its place by the time of its enqueue.
    pub fn delay(self, delay: Duration) -> Self {
        self.with(|options| (options.delay, options.deliver_at) = (delay, None))
    }

    /// As [`delay`](Self::delay), and in its place, until a wall time before the year 2100. One in the past means
    /// now. The enqueue turns it into a delay, so a later step of the wall clock does not move it.
    pub fn deliver_at(self, time: SystemTime) -> Self {
        self.with(|options| (options.delay, options.deliver_at) = (Duration::ZERO, Some(time)))
    }

    /// Says whose message it is, in up to 256 bytes. Within a priority, tenants take turns. Messages with none
    /// are one tenant. Each tenant has its own groups, but all share the queue's dedupe keys.
    pub fn tenant(self, tenant: impl Into<Cow<'a, str>>) -> Self {
        self.with(|options| options.tenant = Some(tenant.into()))
    }

    /// Stops delivering the message this long after its enqueue, whatever the queue's setting.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.with(|options| options.ttl = Some(ttl))
    }

    /// Puts the message in a group, whose members are delivered one at a time.
    pub fn group(self, group: impl Into<Cow<'a, str>>) -> Self {
        self.with(|options| options.group = Some(group.into()))
    }

    /// Stores the message only if no other has this key, or had it within the queue's window.
    pub fn dedupe_key(self, key: impl Into<Cow<'a, str>>) -> Self {
        self.with(|options| options.dedupe_key = Some(key.into()))
    }

    /// Takes the [dedupe key](Self::dedupe_key) rather than be a duplicate. The ready, delayed or dead message that
    /// has the key is discarded in the same step. A leased one runs on. With a delay, this debounces.
    pub fn replace(self, replaces: bool) -> Self {
        self.with(|options| options.replaces = replaces)
    }

    /// With [`replace`](Self::replace), holds the message back no longer than this after the first enqueue of its
    /// run. A run goes on until one of its messages is delivered or dies.
    pub fn max_delay(self, max_delay: Duration) -> Self {
        self.with(|options| options.max_delay = Some(max_delay))
    }

    /// Adds a header. Headers keep their order, and a name may repeat.
    pub fn header(self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.with(|options| options.headers.push((name.into(), value.as_ref().to_vec())))
    }

    /// Copies whatever the message borrows.
    pub fn into_owned(self) -> Message<'static> {
        let own = |text: Option<Cow<'_, str>>| text.map(|text| Cow::Owned(text.into_owned()));
        let options = self.options.map(|options| {
            let Options { delay, ttl, deliver_at, replaces, max_delay, .. } = *options;
            let Options { group, dedupe_key, tenant, headers, .. } = *options;
            let (group, dedupe_key, tenant) = (own(group), own(dedupe_key), own(tenant));
            Options {
                delay,
                ttl,
                group,
                dedupe_key,
                tenant,
                deliver_at,
                replaces,
                max_delay,
                headers,
            }
            .into()
        });
        Message {
            payload: Payload::Owned(self.payload.into_bytes()),
            priority: self.priority,
            options,
        }
    }

    /// The payload and the options.
    #[inline]
    pub fn parts(&self) -> MessageParts<'_> {
        let (payload, priority) = (self.payload(), self.priority);
        let Some(options) = &self.options else {
            return MessageParts { payload, priority, ..MessageParts::default() };
        };
        MessageParts {
            payload,
            priority,
            delay: options.delay,
            ttl: options.ttl,
            group: options.group.as_deref(),
            dedupe_key: options.dedupe_key.as_deref(),
            tenant: options.tenant.as_deref(),
            deliver_at: options.deliver_at,
            replaces: options.replaces,
            max_delay: options.max_delay,
            headers: &options.headers,
        }
    }

    /// Checks a batch against the limits that every store shares, given a store's largest payload.
    #[inline]
    pub(crate) fn check_batch(messages: &[Self], max_payload_bytes: usize) -> Result<()> {
        Self::check_all(messages.iter(), messages.len(), max_payload_bytes)
    }

    /// Checks the messages of a batch or transaction of `operations` operations in all.
    #[inline]
    pub(crate) fn check_all<'m>(
        messages: impl Iterator<Item = &'m Self>,
        operations: usize,
        max_payload_bytes: usize,
    ) -> Result<()>
    where
        'a: 'm,
    {
        limits::batch(operations)?;
        let mut bytes = 0;
        for message in messages {
            bytes += message.check(max_payload_bytes)?;
        }
        limits::at_most("a batch", bytes, limits::BATCH_BYTES, "bytes")
    }

    /// The payload.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        match &self.payload {
            Payload::Borrowed(payload) => payload,
            Payload::Owned(payload) => payload,
        }
    }

    pub(crate) fn into_payload(self) -> Bytes {
        self.payload.into_bytes()
    }

    #[inline]
    pub(crate) fn has_options(&self) -> bool {
        self.options.is_some()
    }

    /// Returns the bytes that count towards a batch's limit.
    #[inline(always)]
    pub(crate) fn check(&self, max_payload_bytes: usize) -> Result<usize> {
        let payload_bytes = self.payload().len();
        limits::payload(payload_bytes, max_payload_bytes)?;
        if self.priority > limits::HIGHEST_PRIORITY {
            let text = format!("priority {} is not allowed; use 0 to 9", self.priority);
            return Err(Error::invalid(text));
        }
        Ok(payload_bytes + self.options.as_deref().map_or(Ok(0), Options::check)?)
    }

    fn with(mut self, set: impl FnOnce(&mut Options<'a>)) -> Self {
        set(self.options.get_or_insert_default());
        self
    }
}

impl Options<'_> {
    /// Returns the size of the headers.
    fn check(&self) -> Result<usize> {
        limits::span("a delay", self.delay)?;
        self.ttl.map(|ttl| limits::positive_span("a time to live", ttl)).transpose()?;
        self.group.iter().try_for_each(|group| limits::label("a group", group))?;
        self.dedupe_key.iter().try_for_each(|key| limits::label("a dedupe key", key))?;
        self.tenant.iter().try_for_each(|tenant| limits::label("a tenant", tenant))?;
        self.deliver_at.map(limits::wall_time).transpose()?;
        self.max_delay.map(|delay| limits::span("a max delay", delay)).transpose()?;
        if self.replaces && self.dedupe_key.is_none() {
            return Err(Error::invalid(
                "a message is to replace another, but has no dedupe key; give it one",
            ));
        }
        if self.max_delay.is_some() && !self.replaces {
            return Err(Error::invalid(
                "a message has a max delay, but is not to replace another; add that",
            ));
        }
        let add = |tally: HeaderTally, (name, value): &(String, Vec<u8>)| tally.plus(name, value);
        self.headers.iter().fold(HeaderTally::default(), add).check()
    }
}

impl Payload<'_> {
    fn into_bytes(self) -> Bytes {
        match self {
            Self::Borrowed(payload) => Bytes::copy_from_slice(payload),
            Self::Owned(payload) => payload,
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Message<'a> {
    #[inline]
    fn from(payload: &'a T) -> Self {
        Self::new(payload)
    }
}

macro_rules! from_owned {
    ($($payload:ty),*) => {$(
        impl From<$payload> for Message<'_> {
            fn from(payload: $payload) -> Self {
                Self::owned(payload)
            }
        }
    )*};
}
from_owned!(String, Vec<u8>, Bytes);

/// The answer to an enqueue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Enqueued {
    id: MessageId,
    outcome: Outcome,
}

/// A whole word, so that an answer moves without touching padding.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
enum Outcome {
    Stored,
    Duplicate,
}

impl Enqueued {
    /// Holds a place until the answer comes.
    pub(crate) const NONE: Self = Self::new(MessageId::from_u128(0), false);

    /// Makes an answer, for a store of your own.
    #[inline]
    pub const fn new(id: MessageId, is_duplicate: bool) -> Self {
        Self { id, outcome: if is_duplicate { Outcome::Duplicate } else { Outcome::Stored } }
    }

    /// The message's id. For a duplicate, that of the first message with its key.
    pub const fn id(&self) -> MessageId {
        self.id
    }

    /// Whether the dedupe key was taken, so that nothing was stored.
    pub const fn is_duplicate(&self) -> bool {
        matches!(self.outcome, Outcome::Duplicate)
    }
}

impl fmt::Debug for Enqueued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enqueued")
            .field("id", &self.id)
            .field("is_duplicate", &self.is_duplicate())
            .finish()
    }
}
