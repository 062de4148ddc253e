//! What one try at a call comes to.

use crate::error::{Error, ErrorKind};
use crate::log::{Demand, Ticket};
use crate::sync::line::Room;

/// Why a call cannot go on.
pub(crate) enum Stall {
    /// The log needs a new segment.
    Room(Demand),
    /// Nothing is deliverable.
    Empty,
    /// The queue is at its cap, with the error for a caller who gives up, and the room that the call needs.
    AtCap(Error, Room),
    /// One slice of long work is done, and the step has let go of its locks. It keeps its own place.
    Yield,
    /// What the step has written so far must be on disk before it writes more.
    Sync(Ticket),
    Failed(Error),
}

pub(crate) type Step<T> = Result<T, Stall>;

impl Stall {
    /// The error for a caller who will not try again.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::AtCap(error, _) | Self::Failed(error) => error,
            Self::Room(_) | Self::Empty | Self::Yield | Self::Sync(_) => {
                Error::new(ErrorKind::Full, "the call would have to wait")
            }
        }
    }
}

impl From<Demand> for Stall {
    fn from(demand: Demand) -> Self {
        Self::Room(demand)
    }
}

impl From<Error> for Stall {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A call's answer, which the caller gets once the ticket's sync is done.
pub(crate) struct Done<T>(pub(crate) T, pub(crate) Option<Ticket>);

impl<T> Done<T> {
    /// An answer that needs no sync.
    #[inline]
    pub(crate) fn now(value: T) -> Self {
        Self(value, None)
    }
}

impl From<Option<Ticket>> for Done<()> {
    #[inline]
    fn from(ticket: Option<Ticket>) -> Self {
        Self((), ticket)
    }
}

/// What has become of a payload that its caller writes itself.
pub(crate) enum InPlace<T> {
    Stored(T),
    /// It could not be stored where it was written. The caller stores this copy as any other payload.
    Aside(Vec<u8>),
}
