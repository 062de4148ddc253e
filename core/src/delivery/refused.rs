//! Why a record was not taken.

use super::Record;

/// A record that the queue did not take, handed back. The queue is unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refused {
    /// An ephemeral record met a full queue with nothing to evict. This is harmless.
    #[error("the delivery queue is full, so an ephemeral record was dropped; carry on")]
    Dropped(Record),
    /// An enduring or control record met a full queue with nothing to evict. The consumer has missed
    /// it, and must be resynchronized: see [`Sender::repair`](super::Sender::repair).
    #[error("the delivery queue is full of records that must be kept; resynchronize its consumer")]
    Overflow(Record),
    /// The queue was closed, or its receiver dropped.
    #[error("the delivery queue is closed; stop sending to it")]
    Closed(Record),
}

impl Refused {
    /// The record that was refused.
    #[inline]
    pub fn into_record(self) -> Record {
        match self {
            Self::Dropped(record) | Self::Overflow(record) | Self::Closed(record) => record,
        }
    }
}
