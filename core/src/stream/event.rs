//! What readers and followers get.

use std::time::SystemTime;

use bytes::Bytes;

use super::StreamPosition;
use crate::api::attributes::Attributes;
use crate::clock::Millis;

/// An enduring event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamEvent {
    pub(crate) position: StreamPosition,
    pub(crate) payload: Bytes,
    pub(crate) attributes: Option<Bytes>,
    pub(crate) appended_at: Millis,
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

    /// When it was appended, to the millisecond. Times never go back within a stream: after the wall clock has, they
    /// stand still until it catches up. A [`Relay`](crate::Relay) keeps no times, and gives the start of 1970.
    pub fn appended_at(&self) -> SystemTime {
        self.appended_at.to_system_time()
    }

    /// Its [headers](crate::NewEvent::header), in the order in which they were given.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        Attributes(self.attributes.as_deref().unwrap_or_default()).headers()
    }

    /// The value of the first header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().find(|header| header.0 == name).map(|header| header.1)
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
