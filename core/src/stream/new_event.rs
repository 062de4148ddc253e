//! An event on its way in.

use bytes::Bytes;

use crate::api::attributes::{Attributes, encode_dedupe_key, encode_header};
use crate::error::Result;
use crate::limits::{self, HeaderTally};

/// A payload to append, with headers or a dedupe key. Limits are checked at the append, which then stores nothing.
///
/// ```
/// use leaseq::{Engine, NewEvent, StreamSpec};
///
/// let trades = Engine::in_memory()?.declare_stream(StreamSpec::new("trades"))?;
/// trades.append(NewEvent::new("17 at 101.25").header("venue", "XLON"))?;
/// assert_eq!(trades.read(0, 1)?[0].header("venue"), Some(&b"XLON"[..]));
/// # Ok::<(), leaseq::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NewEvent<P> {
    payload: P,
    /// It lacks the headers from the first that passes a limit on.
    attributes: Vec<u8>,
    tally: HeaderTally,
    /// How many of the first bytes of `attributes` are the dedupe key's, or why it is not allowed.
    key_bytes: Result<usize>,
}

impl<P: AsRef<[u8]>> NewEvent<P> {
    /// An event with no headers yet.
    pub fn new(payload: P) -> Self {
        Self { payload, attributes: Vec::new(), tally: HeaderTally::default(), key_bytes: Ok(0) }
    }

    /// Adds a header. Headers keep their order, a name may repeat, and the limits are those of a message's.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.tally = self.tally.plus(name, value);
        if self.tally.check().is_ok() {
            encode_header(name, value, &mut self.attributes);
        }
        self
    }

    /// Makes the append safe to repeat. Within the stream's [`dedupe_window`](crate::StreamSpec::dedupe_window), another
    /// event with this key is not stored, and is answered with the first one's position. A key is 1 to 256 bytes.
    pub fn dedupe_key(mut self, key: &str) -> Self {
        self.attributes.drain(..*self.key_bytes.as_ref().unwrap_or(&0));
        self.key_bytes = limits::label("a dedupe key", key).map(|()| {
            let header_bytes = self.attributes.len();
            encode_dedupe_key(key, &mut self.attributes);
            self.attributes.rotate_left(header_bytes);
            self.attributes.len() - header_bytes
        });
        self
    }

    /// Copies the payload.
    pub fn into_owned(self) -> NewEvent<Vec<u8>> {
        let Self { payload, attributes, tally, key_bytes } = self;
        NewEvent { payload: payload.as_ref().to_vec(), attributes, tally, key_bytes }
    }

    pub(crate) fn into_parts(self) -> (P, Option<Bytes>) {
        (self.payload, (!self.attributes.is_empty()).then(|| self.attributes.into()))
    }
}

/// What a stream takes: any bytes, as the payload of an event with no headers, or a [`NewEvent`].
pub trait AsEvent {
    #[doc(hidden)]
    fn parts(&self) -> Result<EventParts<'_>>;
}

/// An event whose headers have been checked.
#[derive(Clone, Copy, Debug)]
pub struct EventParts<'a> {
    pub(crate) payload: &'a [u8],
    pub(crate) attributes: &'a [u8],
}

impl<T: AsRef<[u8]> + ?Sized> AsEvent for T {
    #[inline]
    fn parts(&self) -> Result<EventParts<'_>> {
        Ok(EventParts { payload: self.as_ref(), attributes: &[] })
    }
}

impl<P: AsRef<[u8]>> AsEvent for NewEvent<P> {
    fn parts(&self) -> Result<EventParts<'_>> {
        self.tally.check().and(self.key_bytes.clone())?;
        Ok(EventParts { payload: self.payload.as_ref(), attributes: &self.attributes })
    }
}

impl<'a> EventParts<'a> {
    #[inline]
    pub(crate) fn dedupe_key(&self) -> Option<&'a str> {
        (!self.attributes.is_empty()).then(|| Attributes(self.attributes).dedupe_key())?
    }

    /// Those of each of `events`. A user's `as_ref` thus runs once, and under no lock.
    pub(crate) fn of_all(events: &[impl AsEvent]) -> Result<Vec<EventParts<'_>>> {
        events.iter().map(AsEvent::parts).collect()
    }
}
