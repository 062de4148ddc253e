//! A delivery, and the ways to give one back.

use std::ops::Deref;
use std::time::Duration;

use super::id::Receipt;
use super::stored::StoredMessage;
use crate::clock::span_ms;
use crate::error::Result;
use crate::limits;

/// One delivery of a message, which nobody else receives until the lease lapses.
///
/// It derefs to the [`StoredMessage`], for `id()`, `payload()` and the rest. Dropping it does nothing:
/// the lease runs to its deadline, and the message is then delivered again.
#[derive(Clone, Debug)]
pub struct Lease {
    message: StoredMessage,
    issuer: u64,
    delivery: u64,
    /// Zero if the message has no time to live.
    ttl_left_ms: u64,
    attempt: u32,
    deliveries: u32,
}

impl Lease {
    /// Makes a lease, for a store of your own. `token` goes into its [`Receipt`].
    #[inline]
    pub fn new(message: StoredMessage, token: u128, attempt: u32) -> Self {
        let Receipt { issuer, delivery, .. } = Receipt::new(message.id, token);
        Self { message, issuer, delivery, ttl_left_ms: 0, attempt, deliveries: attempt }
    }

    /// Sets what [`ttl_left`](Self::ttl_left) answers, for a store of your own.
    #[inline]
    #[must_use]
    pub fn with_ttl_left(self, left: Option<Duration>) -> Self {
        Self { ttl_left_ms: left.map_or(0, |left| span_ms(left).clamp(1, limits::SPAN_MS)), ..self }
    }

    /// Sets what [`deliveries`](Self::deliveries) answers, for a store of your own.
    #[inline]
    #[must_use]
    pub fn with_deliveries(self, deliveries: u32) -> Self {
        Self { deliveries, ..self }
    }

    /// What `ack`, `nack`, `release` and `extend` take.
    #[inline]
    pub fn receipt(&self) -> Receipt {
        Receipt { id: self.message.id, issuer: self.issuer, delivery: self.delivery }
    }

    /// Which attempt this is, counting from 1.
    #[inline]
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How often the message has been leased, this time included. Unlike an attempt, neither a release nor a redrive
    /// takes one back, so past 1 an earlier handler may have half run. A store without the feature
    /// [`history`](crate::QueueFeatures::history) answers with the attempt.
    #[inline]
    pub fn deliveries(&self) -> u32 {
        self.deliveries
    }

    /// How much of the message's time to live was left when it was leased, which is at least 1 ms.
    /// `None` if it has none. It is a span and not a time, so it holds on a machine with another clock.
    pub fn ttl_left(&self) -> Option<Duration> {
        (self.ttl_left_ms > 0).then(|| Duration::from_millis(self.ttl_left_ms))
    }
}

impl Deref for Lease {
    type Target = StoredMessage;

    #[inline]
    fn deref(&self) -> &StoredMessage {
        &self.message
    }
}

/// What to do with a message whose attempt failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Nack {
    /// Try again after this long. On the last attempt the message becomes a dead letter instead.
    After(Duration),
    /// As `After`, with the error that the message then keeps as its last. One longer than 1 KiB is cut. A store
    /// without the feature [`history`](crate::QueueFeatures::history) keeps none.
    Retry(Duration, String),
    /// Give the message up, with a reason. One longer than 4 KiB is cut.
    DeadLetter(String),
}

impl Nack {
    /// Checks the delay against the limit that every store shares.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::After(delay) | Self::Retry(delay, _) => {
                limits::span("a retry delay", *delay).map(drop)
            }
            Self::DeadLetter(_) => Ok(()),
        }
    }
}
