//! What readers and followers get.

use bytes::Bytes;

use super::StreamPosition;

/// An enduring event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamEvent {
    pub(crate) position: StreamPosition,
    pub(crate) payload: Bytes,
}

impl StreamEvent {
    /// The event's number, from 1.
    #[inline]
    pub fn seq(&self) -> u64 {
        self.position.seq()
    }

    /// Where to resume once this event has been handled.
    #[inline]
    pub fn position(&self) -> StreamPosition {
        self.position
    }

    /// The payload, which is not copied out of the log, unless a follower had to hold the event.
    #[inline]
    pub fn payload(&self) -> &Bytes {
        &self.payload
    }

    /// Gives up the event for its payload.
    #[inline]
    pub fn into_payload(self) -> Bytes {
        self.payload
    }
}

/// One thing that a follower is told.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update {
    /// The next event: none is skipped, and none comes twice.
    Event(StreamEvent),
    /// An ephemeral update. Any of these may be lost.
    Delta(Bytes),
    /// The follower has had every event up to this sequence, and is live from here on.
    Tip(u64),
    /// The follower is no longer live, and has missed deltas. The events after `delivered` come from
    /// history, and then another [`Tip`](Self::Tip).
    #[non_exhaustive]
    Reset {
        /// The last event that the follower consumed.
        delivered: u64,
        /// The newest event when it fell behind, which is the first that found no room.
        tip: u64,
    },
}
