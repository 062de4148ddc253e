//! What a delivery queue carries.

use std::num::NonZeroU64;

use bytes::Bytes;
use twox_hash::XxHash3_64;

/// Decides what may happen to a record when the queue is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// A stored event, with a sequence. It is never evicted.
    Enduring,
    /// A notice to the consumer, such as a reset. It is never evicted.
    Control,
    /// An update that may be lost.
    Ephemeral,
}

/// Opaque bytes and their [`Class`]. A clone shares the bytes, so one record is cheap to fan out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    bytes: Bytes,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Enduring(u64),
    Control,
    Reset { tip: u64 },
    Ephemeral(Option<Key>),
}

/// The digest of a coalesce key. It is one word, so that `Cell::key` can hold an atomic copy for
/// producers that do not own the record.
pub(super) type Key = NonZeroU64;

impl Record {
    /// A stored event with the sequence `seq`. The queue does not check the order of sequences.
    #[inline]
    pub fn enduring(seq: u64, bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), kind: Kind::Enduring(seq) }
    }

    /// A notice to the consumer.
    #[inline]
    pub fn control(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), kind: Kind::Control }
    }

    /// An update that a full queue may evict or drop.
    #[inline]
    pub fn ephemeral(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), kind: Kind::Ephemeral(None) }
    }

    /// Makes this record supersede earlier ones with the same key, which a full queue evicts first.
    ///
    /// It has no effect on an enduring or control record. Keys are compared by a 64-bit digest.
    #[inline]
    #[must_use]
    pub fn coalesce_key(mut self, key: impl AsRef<[u8]>) -> Self {
        if let Kind::Ephemeral(digest) = &mut self.kind {
            *digest = Some(Key::new(XxHash3_64::oneshot(key.as_ref())).unwrap_or(Key::MAX));
        }
        self
    }

    /// The record's class.
    #[inline]
    pub fn class(&self) -> Class {
        match self.kind {
            Kind::Enduring(_) => Class::Enduring,
            Kind::Control | Kind::Reset { .. } => Class::Control,
            Kind::Ephemeral(_) => Class::Ephemeral,
        }
    }

    /// The sequence of an enduring record. Other classes have none.
    #[inline]
    pub fn seq(&self) -> Option<u64> {
        match self.kind {
            Kind::Enduring(seq) => Some(seq),
            _ => None,
        }
    }

    /// The bytes, as they were given.
    #[inline]
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Gives up the record for its bytes.
    #[inline]
    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    #[inline]
    pub(crate) fn key(&self) -> Option<NonZeroU64> {
        match self.kind {
            Kind::Ephemeral(key) => key,
            _ => None,
        }
    }

    /// The control record with which a relay resets a follower, which reads it without parsing.
    ///
    /// It does not carry the last consumed sequence. A head may be consumed after the repair, so a
    /// sequence that the repairer read could be stale. The consumer reads `delivered()` at the reset.
    pub(crate) fn reset(tip: u64) -> Self {
        Self { bytes: Bytes::new(), kind: Kind::Reset { tip } }
    }

    /// The `tip` of a [`reset`](Self::reset).
    pub(crate) fn reset_tip(&self) -> Option<u64> {
        if let Kind::Reset { tip } = self.kind { Some(tip) } else { None }
    }
}
