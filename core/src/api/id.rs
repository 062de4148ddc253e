//! Names for a message, and for one delivery of it.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::limits::cut;

/// Names one message. A store never gives an id out twice, and within a queue a later enqueue gets a
/// greater one. Its text form is opaque.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    pub(crate) epoch: u32,
    pub(crate) queue: u32,
    pub(crate) seq: u64,
}

impl MessageId {
    /// Makes an id, for a store of your own. Ids are ordered as their numbers are.
    pub const fn from_u128(number: u128) -> Self {
        Self { epoch: (number >> 96) as u32, queue: (number >> 64) as u32, seq: number as u64 }
    }

    /// The number that [`from_u128`](Self::from_u128) takes.
    pub const fn to_u128(self) -> u128 {
        (self.epoch as u128) << 96 | (self.queue as u128) << 64 | self.seq as u128
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.epoch, self.queue, self.seq)
    }
}

impl fmt::Debug for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MessageId({self})")
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (epoch, rest) = text.split_once('-')?;
            let (queue, seq) = rest.split_once('-')?;
            let (epoch, queue) = (epoch.parse().ok()?, queue.parse().ok()?);
            Some(Self { epoch, queue, seq: seq.parse().ok()? })
        };
        parse().ok_or_else(|| unreadable("message id", text))
    }
}

/// Stands for one delivery of a message.
///
/// It is good until the message is acknowledged, given back, leased again, dead or removed, across
/// restarts too. Its text form is opaque.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Receipt {
    pub(crate) id: MessageId,
    /// Tells stores apart.
    pub(crate) issuer: u64,
    /// Tells deliveries apart.
    pub(crate) delivery: u64,
}

impl Receipt {
    /// Makes a receipt, for a store of your own. `token` tells this delivery from every other.
    pub const fn new(id: MessageId, token: u128) -> Self {
        Self { id, issuer: (token >> 64) as u64, delivery: token as u64 }
    }

    /// The message that was delivered.
    pub const fn id(self) -> MessageId {
        self.id
    }

    /// The token that [`new`](Self::new) takes.
    pub const fn token(self) -> u128 {
        (self.issuer as u128) << 64 | self.delivery as u128
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:x}", self.id, self.token())
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Receipt({self})")
    }
}

impl FromStr for Receipt {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (id, token) = text.split_once('.')?;
            Some(Self::new(id.parse().ok()?, u128::from_str_radix(token, 16).ok()?))
        };
        parse().ok_or_else(|| unreadable("receipt", text))
    }
}

fn unreadable(what: &str, text: &str) -> Error {
    Error::invalid(format!("{:?} is not a {what}; pass one as the queue gave it", cut(text, 100)))
}
