//! The record of a message.

use bytes::{Buf, BufMut};

use super::order::Seq;
use super::record;
use super::rules::Rules;
use super::tally::Size;
use super::word::Word;
use crate::api::attributes::{Attributes, NewAttributes};
use crate::api::{Message, MessageId, StoredMessage};
use crate::clock::{Millis, Moment, span_ms};
use crate::limits::HIGHEST_PRIORITY;
use crate::log::{Encode, Record};

pub(super) const KIND: u8 = 16;

const PRIORITY: u8 = 0x0f;
const HAS_ATTRIBUTES: u8 = 0x10;
/// A copy names the epoch of its id. An original has that of its segment.
const HAS_EPOCH: u8 = 0x20;

/// A message that is being enqueued.
#[derive(Clone, Copy)]
pub(super) struct New<'a> {
    pub(super) queue: u32,
    /// Known only once the space has been claimed.
    pub(super) seq: Seq,
    enqueued_at: Millis,
    pub(super) priority: u8,
    pub(super) attributes: NewAttributes<'a>,
    attribute_bytes: usize,
    payload: &'a [u8],
}

impl<'a> New<'a> {
    #[inline]
    pub(super) fn of(queue: u32, message: &'a Message<'_>, now: Moment, rules: &Rules) -> Self {
        let mut new = Self {
            queue,
            seq: Seq(0),
            enqueued_at: now.millis(),
            priority: message.priority,
            attributes: NewAttributes::default(),
            attribute_bytes: 0,
            payload: message.payload(),
        };
        if message.has_options() || rules.ttl_ms.is_some() {
            new.set_attributes(message, now, rules);
        }
        new
    }

    #[inline]
    pub(super) fn numbered(self, seq: Seq) -> Self {
        Self { seq, ..self }
    }

    fn set_attributes(&mut self, message: &'a Message<'_>, now: Moment, rules: &Rules) {
        let parts = message.parts();
        self.attributes = NewAttributes {
            deliver_at: (!parts.delay.is_zero()).then(|| now.after(span_ms(parts.delay))),
            expires_at: parts.ttl.map(span_ms).or(rules.ttl_ms).map(|ttl_ms| now.after(ttl_ms)),
            group: parts.group,
            dedupe_key: parts.dedupe_key,
            headers: parts.headers,
        };
        self.attribute_bytes = self.attributes.encoded_bytes();
    }

    #[inline]
    pub(super) fn size(&self) -> Size {
        Size::new(self.payload.len(), self.attribute_bytes)
    }

    #[inline]
    pub(super) fn word(&self) -> Word {
        Word::ready(self.priority, self.attributes.expires_at)
    }
}

/// Whether a message can live in the ring: it has no delay, group or dedupe key.
#[inline]
pub(super) fn is_plain(message: &Message<'_>) -> bool {
    !message.has_options() || {
        let parts = message.parts();
        parts.delay.is_zero() && parts.group.is_none() && parts.dedupe_key.is_none()
    }
}

impl Encode for New<'_> {
    #[inline]
    fn tag(&self) -> (u8, u8, u32) {
        (KIND, flags(self.priority, self.attribute_bytes), self.queue)
    }

    #[inline]
    fn body_bytes(&self) -> usize {
        body_bytes(self.attribute_bytes, self.payload)
    }

    #[inline]
    fn encode(&self, mut body: &mut [u8]) {
        body.put_u64_le(self.seq.0);
        body.put_u64_le(self.enqueued_at.0);
        if self.attribute_bytes != 0 {
            body.put_u32_le(self.attribute_bytes as u32);
            self.attributes.encode(&mut body);
        }
        body.copy_from_slice(self.payload);
    }
}

/// A message as it is read.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub(super) seq: Seq,
    pub(crate) enqueued_at: Millis,
    pub(super) epoch: u32,
    pub(super) priority: u8,
    pub(super) attributes: Attributes<'a>,
    payload: &'a [u8],
}

impl<'a> Stored<'a> {
    #[inline]
    pub(super) fn read(record: &Record<'a>) -> Option<Self> {
        (record.kind() == KIND)
            .then(|| Self::decode(record.flags(), record.epoch(), record.body()))?
    }

    #[inline]
    pub(super) fn decode(flags: u8, segment_epoch: u32, mut body: &'a [u8]) -> Option<Self> {
        let priority = flags & !(HAS_ATTRIBUTES | HAS_EPOCH);
        let (seq, enqueued_at) = (record::seq(&mut body)?, record::time(&mut body, 8)?);
        let mut field = |flag: u8, absent: u32| match flags & flag {
            0 => Some(absent),
            _ => body.try_get_u32_le().ok(),
        };
        let (epoch, attribute_bytes) =
            (field(HAS_EPOCH, segment_epoch)?, field(HAS_ATTRIBUTES, 0)?);
        let (attributes, payload) = body.split_at_checked(attribute_bytes as usize)?;
        let attributes = Attributes(attributes);
        let stored = Self { seq, enqueued_at, epoch, priority, attributes, payload };
        (priority <= HIGHEST_PRIORITY).then_some(stored)
    }

    #[inline]
    pub(super) fn size(&self) -> Size {
        Size::new(self.payload.len(), self.attributes.0.len())
    }

    /// As [`is_plain`].
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        let Self { attributes, .. } = self;
        attributes.0.is_empty()
            || attributes.deliver_at().is_none()
                && attributes.group().is_none()
                && attributes.dedupe_key().is_none()
    }

    /// For a user to hold. `record` is the one that this was read from.
    #[inline]
    pub(super) fn share(&self, record: &Record<'a>) -> StoredMessage {
        let attributes = self.attributes.0;
        StoredMessage {
            id: MessageId { epoch: self.epoch, queue: record.subject(), seq: self.seq.0 },
            payload: record.share(self.payload),
            attributes: (!attributes.is_empty()).then(|| record.share(attributes)),
            enqueued_at: self.enqueued_at,
            priority: self.priority,
        }
    }
}

/// A message of the given queue that compaction writes again.
pub(super) struct Carried<'a>(pub(super) u32, pub(super) Stored<'a>);

impl Encode for Carried<'_> {
    fn tag(&self) -> (u8, u8, u32) {
        (KIND, flags(self.1.priority, self.1.attributes.0.len()) | HAS_EPOCH, self.0)
    }

    fn body_bytes(&self) -> usize {
        4 + body_bytes(self.1.attributes.0.len(), self.1.payload)
    }

    fn encode(&self, mut body: &mut [u8]) {
        let Stored { seq, enqueued_at, epoch, attributes, payload, .. } = self.1;
        body.put_u64_le(seq.0);
        body.put_u64_le(enqueued_at.0);
        body.put_u32_le(epoch);
        if !attributes.0.is_empty() {
            body.put_u32_le(attributes.0.len() as u32);
            body.put_slice(attributes.0);
        }
        body.copy_from_slice(payload);
    }
}

#[inline]
fn flags(priority: u8, attribute_bytes: usize) -> u8 {
    priority & PRIORITY | if attribute_bytes == 0 { 0 } else { HAS_ATTRIBUTES }
}

#[inline]
fn body_bytes(attribute_bytes: usize, payload: &[u8]) -> usize {
    16 + if attribute_bytes == 0 { 0 } else { 4 + attribute_bytes } + payload.len()
}
