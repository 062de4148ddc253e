//! A message on its way out, and the listings that show one without leasing it.

use std::fmt;
use std::ops::Deref;
use std::time::SystemTime;

use bytes::Bytes;

use super::attributes::{Attributes, NewAttributes};
use super::id::MessageId;
use super::message::{Message, MessageParts};
use crate::clock::Millis;

/// What was enqueued. A [`Lease`](crate::Lease), a [`DeadLetter`] and a [`Peeked`] each deref to one.
#[derive(Clone)]
pub struct StoredMessage {
    pub(crate) id: MessageId,
    pub(crate) payload: Bytes,
    pub(crate) attributes: Option<Bytes>,
    pub(crate) enqueued_at: Millis,
    /// A whole word, so that a lease moves without touching padding.
    pub(crate) priority: u64,
}

impl StoredMessage {
    /// Makes one from a message that has passed [`check_batch`](crate::QueueFeatures::check_batch), for a
    /// store of your own.
    pub fn new(id: MessageId, message: Message<'_>, enqueued_at: SystemTime) -> Self {
        let parts = message.parts();
        let MessageParts { group, dedupe_key, tenant, headers, .. } = parts;
        let enqueued_at = Millis::from_system_time(enqueued_at);
        let run_began_at = parts.replaces.then_some(enqueued_at);
        let mut encoded = Vec::new();
        NewAttributes { group, dedupe_key, tenant, run_began_at, headers, ..Default::default() }
            .encode(&mut encoded);
        Self {
            id,
            attributes: (!encoded.is_empty()).then(|| encoded.into()),
            enqueued_at,
            priority: parts.priority.into(),
            payload: message.into_payload(),
        }
    }

    /// The id that the enqueue answered with.
    #[inline]
    pub fn id(&self) -> MessageId {
        self.id
    }

    /// The payload. From an engine it points into the log, and stays valid for as long as it is held.
    #[inline]
    pub fn payload(&self) -> &Bytes {
        &self.payload
    }

    /// Its priority, from 0 to 9.
    pub fn priority(&self) -> u8 {
        self.priority as u8
    }

    /// When it was enqueued, to within a few milliseconds.
    pub fn enqueued_at(&self) -> SystemTime {
        self.enqueued_at.to_system_time()
    }

    /// Its group.
    pub fn group(&self) -> Option<&str> {
        self.attributes().group()
    }

    /// Its dedupe key.
    pub fn dedupe_key(&self) -> Option<&str> {
        self.attributes().dedupe_key()
    }

    /// Its tenant.
    pub fn tenant(&self) -> Option<&str> {
        self.attributes().tenant()
    }

    /// Whether it was enqueued to [replace](Message::replace) the message with its dedupe key.
    pub fn replaces(&self) -> bool {
        self.attributes().run_began_at().is_some()
    }

    /// Its headers, in the order in which they were given.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.attributes().headers()
    }

    /// The value of the first header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().find(|header| header.0 == name).map(|header| header.1)
    }

    /// A message to enqueue elsewhere, with the same payload, priority, group, dedupe key, tenant and headers.
    /// It replaces if this did, and has no delay and no time to live.
    pub fn to_message(&self) -> Message<'_> {
        let message = self.to_message_with(self.payload());
        if self.replaces() { message.replace(true) } else { message }
    }

    /// The same with another payload, and replacing nothing.
    pub(crate) fn to_message_with<'a>(&'a self, payload: &'a [u8]) -> Message<'a> {
        let message = self.to_bare_message(payload);
        let message = self.dedupe_key().into_iter().fold(message, Message::dedupe_key);
        self.headers().fold(message, |message, (name, value)| message.header(name, value))
    }

    /// The same with no dedupe key and no headers.
    pub(crate) fn to_bare_message<'a>(&'a self, payload: &'a [u8]) -> Message<'a> {
        let message = Message::new(payload).priority(self.priority());
        let message = self.group().into_iter().fold(message, Message::group);
        self.tenant().into_iter().fold(message, Message::tenant)
    }

    /// The expiry that an engine gave it at its enqueue. A redrive does not change this.
    #[inline]
    pub(crate) fn first_expiry(&self) -> Option<Millis> {
        Attributes(self.attributes.as_deref()?).expires_at()
    }

    fn attributes(&self) -> Attributes<'_> {
        Attributes(self.attributes.as_deref().unwrap_or_default())
    }
}

impl fmt::Debug for StoredMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredMessage")
            .field("id", &self.id)
            .field("payload_bytes", &self.payload.len())
            .field("priority", &self.priority)
            .field("group", &self.group())
            .finish_non_exhaustive()
    }
}

/// A message that was given up. It stays until it is redriven, discarded or purged.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    message: StoredMessage,
    attempts: u32,
    reason: String,
    died_at: SystemTime,
    last_error: Option<String>,
}

impl DeadLetter {
    /// The reason of a message that lapsed, or was to be retried, on its last attempt.
    pub const MAX_ATTEMPTS: &str = "max attempts exceeded";
    /// The reason of a message that outlived its time to live.
    pub const EXPIRED: &str = "expired";
    /// The header that names the queue in which a [routed](crate::QueueSpec::dead_letter_to) message has died.
    pub const ORIGIN_HEADER: &str = "leaseq-origin";
    /// The one with the id that it had there.
    pub const ORIGIN_ID_HEADER: &str = "leaseq-origin-id";
    /// The one with its reason.
    pub const REASON_HEADER: &str = "leaseq-reason";
    /// The one with the number of its attempts.
    pub const ATTEMPTS_HEADER: &str = "leaseq-attempts";
    /// The one with its [last error](Self::last_error), if it has one.
    pub const LAST_ERROR_HEADER: &str = "leaseq-last-error";
    /// The one with the dedupe key that it had, if any.
    pub const DEDUPE_KEY_HEADER: &str = "leaseq-dedupe-key";

    /// Makes one, for a store of your own.
    pub fn new(message: StoredMessage, attempts: u32, reason: String, died_at: SystemTime) -> Self {
        Self { message, attempts, reason, died_at, last_error: None }
    }

    /// Sets what [`last_error`](Self::last_error) answers, for a store of your own.
    #[must_use]
    pub fn with_last_error(self, last_error: Option<String>) -> Self {
        Self { last_error, ..self }
    }

    /// How often it was delivered.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Why it was given up.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The error of its last [retry](crate::Nack::Retry), if the queue gave it up and not a consumer.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// When it was given up.
    pub fn died_at(&self) -> SystemTime {
        self.died_at
    }
}

impl Deref for DeadLetter {
    type Target = StoredMessage;

    fn deref(&self) -> &StoredMessage {
        &self.message
    }
}

/// Where a message stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MessageState {
    /// It can be delivered, or waits only for its group or a limit.
    Ready,
    /// It waits for a delay, or for its retry.
    #[non_exhaustive]
    Delayed {
        /// When it becomes ready.
        until: SystemTime,
    },
    /// A consumer has it.
    #[non_exhaustive]
    Leased {
        /// When the lease lapses.
        until: SystemTime,
        /// The name that the consumer gave.
        consumer: Option<String>,
    },
    /// It is a dead letter. Only [`Queue::find`](crate::Queue::find) shows one so.
    #[non_exhaustive]
    Dead {
        /// When it was given up.
        since: SystemTime,
        /// Why.
        reason: String,
    },
}

/// A message as [`Queue::peek`](crate::Queue::peek) and [`Queue::find`](crate::Queue::find) show it.
#[derive(Clone, Debug)]
pub struct Peeked {
    pub(crate) message: StoredMessage,
    pub(crate) attempts: u32,
    pub(crate) state: MessageState,
    pub(crate) deliveries: u32,
    pub(crate) last_error: Option<String>,
    pub(crate) expires_at: Option<SystemTime>,
}

impl Peeked {
    /// When its time to live ends, if it has one and is not dead.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.expires_at
    }

    /// How many attempts it has spent, a running one included.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// See [`Lease::deliveries`](crate::Lease::deliveries).
    pub fn deliveries(&self) -> u32 {
        self.deliveries
    }

    /// The error of its last [retry](crate::Nack::Retry). It stays through later leases, lapses and releases.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// Where it stands.
    pub fn state(&self) -> &MessageState {
        &self.state
    }
}

impl Deref for Peeked {
    type Target = StoredMessage;

    fn deref(&self) -> &StoredMessage {
        &self.message
    }
}
