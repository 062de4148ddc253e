//! A queue's name and settings.

use std::time::Duration;

use super::rate::Rate;
use crate::error::{Error, Result, within};
use crate::limits;

/// A queue to declare. Declaring again replaces every setting, and keeps the messages.
///
/// ```
/// use std::time::Duration;
///
/// let spec = leaseq::QueueSpec::new("jobs").max_attempts(5).visibility(Duration::from_secs(10));
/// assert!(spec.check().is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[must_use]
pub struct QueueSpec(pub(crate) QueueSettings);

/// What a [`QueueSpec`] holds. Its methods say what each setting does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default = "QueueSettings::unnamed", deny_unknown_fields))]
#[non_exhaustive]
pub struct QueueSettings {
    /// The queue's name.
    pub name: String,
    /// A note for people; empty if there is none.
    pub description: String,
    /// Who to ask about the queue; empty if nobody is named.
    pub owner: String,
    /// `None` for unlimited attempts.
    pub max_attempts: Option<u32>,
    /// How long a lease lasts.
    pub visibility: Duration,
    /// How long a dedupe key stays taken after its ack.
    pub dedupe_window: Duration,
    /// The time to live of messages that have none of their own.
    pub ttl: Option<Duration>,
    /// The cap on messages.
    pub max_messages: Option<u64>,
    /// The cap on payload bytes.
    pub max_bytes: Option<u64>,
    /// Whether expired messages are discarded, rather than kept as dead letters.
    pub discard_expired: bool,
    /// The age at which dead letters are discarded.
    pub discard_dead_after: Option<Duration>,
    /// Whether an enqueue at a cap discards the oldest waiting messages.
    pub discard_oldest_when_full: bool,
    /// The most leases that run at once.
    pub max_leased: Option<u32>,
    /// The same for each tenant.
    pub max_leased_per_tenant: Option<u32>,
    /// The rate at which messages are delivered at most.
    pub rate_limit: Option<Rate>,
    /// The same for each tenant.
    pub rate_limit_per_tenant: Option<Rate>,
    /// The queue that its dead letters move to.
    pub dead_letter_to: Option<String>,
}

impl QueueSpec {
    pub(crate) const DEFAULT_VISIBILITY: Duration = Duration::from_secs(30);

    /// A queue with 8 attempts, 30 s of visibility, no dedupe window, no time to live, no caps and no limits.
    /// A name is 1 to 64 characters of `a-z 0-9 . _ -`.
    pub fn new(name: impl Into<String>) -> Self {
        Self(QueueSettings {
            name: name.into(),
            description: String::new(),
            owner: String::new(),
            max_attempts: Some(8),
            visibility: Self::DEFAULT_VISIBILITY,
            dedupe_window: Duration::ZERO,
            ttl: None,
            max_messages: None,
            max_bytes: None,
            discard_expired: false,
            discard_dead_after: None,
            discard_oldest_when_full: false,
            max_leased: None,
            max_leased_per_tenant: None,
            rate_limit: None,
            rate_limit_per_tenant: None,
            dead_letter_to: None,
        })
    }

    /// Says what the queue is for, in up to 4 KiB.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self(QueueSettings { description: description.into(), ..self.0 })
    }

    /// Says who to ask about the queue, in up to 256 bytes.
    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self(QueueSettings { owner: owner.into(), ..self.0 })
    }

    /// Makes a dead letter of a message that lapses, or is to be retried, on this attempt.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self(QueueSettings { max_attempts: Some(attempts), ..self.0 })
    }

    /// Retries a message for ever.
    pub fn unlimited_attempts(self) -> Self {
        Self(QueueSettings { max_attempts: None, ..self.0 })
    }

    /// Sets how long a lease lasts, unless the receive says otherwise.
    pub fn visibility(self, visibility: Duration) -> Self {
        Self(QueueSettings { visibility, ..self.0 })
    }

    /// Keeps a dedupe key taken for this long after its message is acknowledged.
    pub fn dedupe_window(self, dedupe_window: Duration) -> Self {
        Self(QueueSettings { dedupe_window, ..self.0 })
    }

    /// Gives this time to live to messages enqueued from now on without one of their own.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self(QueueSettings { ttl: Some(ttl), ..self.0 })
    }

    /// Caps the number of messages in any state, dead letters included.
    pub fn max_messages(self, messages: u64) -> Self {
        Self(QueueSettings { max_messages: Some(messages), ..self.0 })
    }

    /// Caps the payload bytes of messages in any state, dead letters included.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self(QueueSettings { max_bytes: Some(bytes), ..self.0 })
    }

    /// Discards and counts expired messages, rather than keeping them as dead letters.
    pub fn discard_expired(self, discard_expired: bool) -> Self {
        Self(QueueSettings { discard_expired, ..self.0 })
    }

    /// Discards and counts dead letters once they have been dead for this long.
    pub fn discard_dead_after(self, age: Duration) -> Self {
        Self(QueueSettings { discard_dead_after: Some(age), ..self.0 })
    }

    /// At a cap, discards and counts the oldest ready or delayed messages rather than refuse a new one.
    pub fn discard_oldest_when_full(self, discard_oldest_when_full: bool) -> Self {
        Self(QueueSettings { discard_oldest_when_full, ..self.0 })
    }

    /// Lets at most so many leases run at once, whoever holds them.
    pub fn max_leased(self, leases: u32) -> Self {
        Self(QueueSettings { max_leased: Some(leases), ..self.0 })
    }

    /// As [`max_leased`](Self::max_leased), for each tenant. One at its limit holds up no other.
    pub fn max_leased_per_tenant(self, leases: u32) -> Self {
        Self(QueueSettings { max_leased_per_tenant: Some(leases), ..self.0 })
    }

    /// Spreads deliveries at `count` for each `period`, with a burst of at most `count`. A message that waits
    /// spends no attempt.
    pub fn rate_limit(self, count: u32, period: Duration) -> Self {
        Self(QueueSettings { rate_limit: Some(Rate { count, period }), ..self.0 })
    }

    /// As [`rate_limit`](Self::rate_limit), for each tenant.
    pub fn rate_limit_per_tenant(self, count: u32, period: Duration) -> Self {
        Self(QueueSettings { rate_limit_per_tenant: Some(Rate { count, period }), ..self.0 })
    }

    /// Moves each message that dies from now on to the queue with this name, as a new message whose
    /// [headers](crate::DeadLetter::ORIGIN_HEADER) give its origin and reason. No crash loses or repeats it. If that
    /// queue is full or missing, it stays a dead letter here.
    ///
    /// A declaration that would close a circle of such queues is refused.
    ///
    /// ```
    /// use leaseq::{DeadLetter, Engine, Nack, QueueSpec};
    ///
    /// let engine = Engine::in_memory()?;
    /// let failed = engine.declare(QueueSpec::new("failed"))?;
    /// let orders = engine.declare(QueueSpec::new("orders").dead_letter_to("failed"))?;
    /// orders.enqueue("order 7")?;
    /// orders.nack(orders.receive()?.receipt(), Nack::DeadLetter("card declined".into()))?;
    /// assert_eq!(failed.receive()?.header(DeadLetter::REASON_HEADER), Some(&b"card declined"[..]));
    /// # Ok::<(), leaseq::Error>(())
    /// ```
    pub fn dead_letter_to(self, queue: impl Into<String>) -> Self {
        Self(QueueSettings { dead_letter_to: Some(queue.into()), ..self.0 })
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// All of the settings.
    pub fn settings(&self) -> &QueueSettings {
        &self.0
    }

    /// Checks the name and the settings against the limits that every store shares.
    pub fn check(&self) -> Result<()> {
        limits::name("queue", self.name())?;
        self.0.check().map_err(|error| within(format_args!("queue {:?}", self.name()), error))
    }
}

impl QueueSettings {
    #[cfg(feature = "serde")]
    fn unnamed() -> Self {
        QueueSpec::new("").0
    }

    pub(crate) fn check(&self) -> Result<()> {
        limits::at_most("a description", self.description.len(), limits::TEXT_BYTES, "bytes")?;
        limits::at_most("an owner", self.owner.len(), limits::LABEL_BYTES, "bytes")?;
        let counts = [
            ("max_attempts", self.max_attempts.map(u64::from)),
            ("max_messages", self.max_messages),
            ("max_bytes", self.max_bytes),
            ("max_leased", self.max_leased.map(u64::from)),
            ("max_leased_per_tenant", self.max_leased_per_tenant.map(u64::from)),
        ];
        if let Some((name, _)) = counts.iter().find(|count| count.1 == Some(0)) {
            return Err(Error::invalid(format!("{name} is 0; it must be at least 1")));
        }
        self.rate_limit.map(|rate| rate.check("rate_limit")).transpose()?;
        self.rate_limit_per_tenant.map(|rate| rate.check("rate_limit_per_tenant")).transpose()?;
        limits::visibility(self.visibility)?;
        limits::span("a dedupe_window", self.dedupe_window)?;
        self.ttl.map(|ttl| limits::positive_span("a ttl", ttl)).transpose()?;
        self.discard_dead_after.map(|age| limits::span("a discard_dead_after", age)).transpose()?;
        self.dead_letter_to.iter().try_for_each(|it| limits::name("a dead_letter_to queue", it))?;
        self.check_route(|_| None)
    }

    /// Refuses a circle. `next` gives the `dead_letter_to` of another queue.
    pub(crate) fn check_route(&self, next: impl Fn(&str) -> Option<String>) -> Result<()> {
        let route = std::iter::successors(self.dead_letter_to.clone(), |queue| next(queue));
        let route: Vec<_> = route.take(limits::ROUTE_QUEUES + 1).collect();
        if let Some(end) = route.iter().position(|queue| *queue == self.name) {
            return Err(Error::invalid(format!(
                "dead_letter_to would make the circle {} -> {}; end it at a queue that has none",
                self.name,
                route[..=end].join(" -> ")
            )));
        }
        limits::at_most("a chain of dead_letter_to", route.len(), limits::ROUTE_QUEUES, "queues")
    }
}
