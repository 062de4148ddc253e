//! A place in a stream.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::limits;

const OLDEST_TEXT: &str = "OLDEST";

/// The place just after one event: where a reader stands once it has that event.
///
/// A position that a stream gave out knows its stream and the epoch in which the event was appended.
/// Resuming from it fails if power loss took that event back, even once its number is in use again.
/// A bare sequence converts to a position too, and is checked only against the tip and retention.
///
/// Two positions are equal only if their streams and epochs are too. To compare places in one stream,
/// compare [`seq`](Self::seq).
///
/// ```
/// use leaseq::StreamPosition;
///
/// let position: StreamPosition = "42".parse()?;
/// assert_eq!((position, position.seq()), (StreamPosition::from(42), 42));
/// # Ok::<(), leaseq::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct StreamPosition {
    seq: u64,
    /// Epochs and streams are numbered from 1, and a bare position has 0 for both. Only
    /// [`OLDEST`](Self::OLDEST) has a stream and no epoch.
    pub(super) epoch: u32,
    pub(super) stream: u32,
}

impl StreamPosition {
    /// Before the first event of any stream.
    pub const START: Self = Self { seq: 0, epoch: 0, stream: 0 };

    /// Just before the first event that a stream still holds. The call that takes it finds that event
    /// and reads it in one step, so retention cannot get between the two. It prints as `OLDEST`, and
    /// its [`seq`](Self::seq) is 0.
    pub const OLDEST: Self = Self { seq: 0, epoch: 0, stream: 1 };

    #[inline]
    pub(super) fn new(seq: u64, epoch: u32, stream: u32) -> Self {
        Self { seq, epoch, stream: if epoch == 0 { 0 } else { stream } }
    }

    /// The event's sequence, or 0 at the start.
    #[inline]
    pub fn seq(self) -> u64 {
        self.seq
    }

    /// For language bindings, which pass it by value.
    #[doc(hidden)]
    pub fn to_words(self) -> [u64; 2] {
        [self.seq, u64::from(self.epoch) << 32 | u64::from(self.stream)]
    }

    /// The reverse of `to_words`.
    #[doc(hidden)]
    pub fn from_words([seq, origin]: [u64; 2]) -> Self {
        Self { seq, epoch: (origin >> 32) as u32, stream: origin as u32 }
    }

    /// The run of the engine that appended the event. `None` for a bare sequence.
    pub(super) fn epoch(self) -> Option<u32> {
        (self.epoch != 0).then_some(self.epoch)
    }
}

impl From<u64> for StreamPosition {
    #[inline]
    fn from(seq: u64) -> Self {
        Self { seq, ..Self::START }
    }
}

impl fmt::Display for StreamPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::OLDEST => f.write_str(OLDEST_TEXT),
            Self { seq, epoch: 0, .. } => write!(f, "{seq}"),
            Self { seq, epoch, stream } => write!(f, "{seq}-{epoch}-{stream}"),
        }
    }
}

impl fmt::Debug for StreamPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StreamPosition({self})")
    }
}

impl FromStr for StreamPosition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.eq_ignore_ascii_case(OLDEST_TEXT) {
            return Ok(Self::OLDEST);
        }
        let parse = || {
            let Some((seq, rest)) = text.split_once('-') else {
                return text.parse::<u64>().ok().map(Self::from);
            };
            let (epoch, stream) = rest.split_once('-')?;
            let counted = |part: &str| part.parse().ok().filter(|&number: &u32| number != 0);
            Some(Self { seq: seq.parse().ok()?, epoch: counted(epoch)?, stream: counted(stream)? })
        };
        parse().ok_or_else(|| {
            let text = limits::cut(text, 64);
            Error::invalid(format!(
                "{text:?} is not a stream position; give a sequence, {OLDEST_TEXT}, or a position \
                 as it was printed"
            ))
        })
    }
}
