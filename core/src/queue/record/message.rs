//! The record of a message.

use bytes::{Buf, BufMut};

use super::fields;
use crate::api::attributes::{Attributes, NewAttributes};
use crate::api::{Message, MessageId, MessageParts, StoredMessage};
use crate::clock::{Millis, Moment, Timeline, span_ms};
use crate::limits::HIGHEST_PRIORITY;
use crate::log::{Encode, Mark, Record, framed};
use crate::queue::rules::{Rules, Seq, Size};

pub(crate) const KIND: u8 = 16;

const PRIORITY: u8 = 0x0f;
const HAS_ATTRIBUTES: u8 = 0x10;
/// A copy names the epoch of its id. An original has that of its segment.
pub(crate) const HAS_EPOCH: u8 = 0x20;

/// A message that is being enqueued. It is small, and all whole words, since the hot path copies it.
#[derive(Clone, Copy)]
pub(crate) struct NewMessage<'a> {
    message: &'a Message<'a>,
    /// Known only once the space has been allocated.
    pub(crate) seq: Seq,
    enqueued_at: Millis,
    /// This and the next two are zero if not set.
    deliver_at: Millis,
    expires_at: Millis,
    run_began_at: Millis,
    queue: u32,
    attribute_bytes: u32,
}

impl<'a> NewMessage<'a> {
    /// For a message with no options, in a queue with no time to live.
    #[inline(always)]
    pub(crate) fn bare(queue: u32, message: &'a Message<'a>, now: Moment) -> Self {
        let (seq, enqueued_at, unset) = (Seq(0), now.millis(), Millis(0));
        Self {
            message,
            seq,
            enqueued_at,
            deliver_at: unset,
            expires_at: unset,
            run_began_at: unset,
            queue,
            attribute_bytes: 0,
        }
    }

    #[inline]
    pub(crate) fn of(
        queue: u32,
        message: &'a Message<'a>,
        now: Moment,
        rules: &Rules,
        time: &Timeline,
    ) -> Self {
        let (bare, unset) = (Self::bare(queue, message, now), Millis(0));
        if !message.has_options() && rules.ttl_ms.is_none() {
            return bare;
        }
        let parts = message.parts();
        let ttl_ms = parts.ttl.map(span_ms).or(rules.ttl_ms);
        let delay_ms = match parts.deliver_at {
            Some(at) => Millis::not_before(at).0.saturating_sub(time.wall_time(now.millis()).0),
            None => span_ms(parts.delay),
        };
        let deliver_at = match parts.deliver_at {
            _ if delay_ms == 0 => unset,
            Some(_) => now.millis().plus(delay_ms),
            None => now.after(delay_ms),
        };
        let expires_at = ttl_ms.map_or(unset, |ttl_ms| now.after(ttl_ms));
        let timed = Self { deliver_at, expires_at, ..bare };
        if parts.replaces { timed.in_run(now.millis()) } else { timed.measured() }
    }

    /// For a message that replaces, in a run whose first enqueue was at `began_at`.
    pub(crate) fn in_run(self, began_at: Millis) -> Self {
        let max_delay = self.message.parts().max_delay;
        let latest = max_delay.map_or(Millis::NEVER, |delay| began_at.plus(span_ms(delay)));
        let deliver_at =
            if latest > self.enqueued_at { self.deliver_at.min(latest) } else { Millis(0) };
        Self { deliver_at, run_began_at: began_at, ..self }.measured()
    }

    #[inline]
    fn measured(self) -> Self {
        Self { attribute_bytes: self.attributes().encoded_bytes() as u32, ..self }
    }

    #[inline]
    pub(crate) fn numbered(self, seq: Seq) -> Self {
        Self { seq, ..self }
    }

    #[inline]
    pub(crate) fn attributes(&self) -> NewAttributes<'a> {
        let MessageParts { group, dedupe_key, tenant, headers, .. } = self.message.parts();
        let (deliver_at, expires_at) = (if_set(self.deliver_at), if_set(self.expires_at));
        let run_began_at = if_set(self.run_began_at);
        NewAttributes { deliver_at, expires_at, group, dedupe_key, tenant, run_began_at, headers }
    }

    #[inline]
    pub(crate) fn priority(&self) -> u8 {
        self.message.priority
    }

    #[inline]
    pub(crate) fn size(&self) -> Size {
        Size::new(self.message.payload().len(), self.attribute_bytes as usize)
    }

    #[inline]
    pub(crate) fn expires_at(&self) -> Option<Millis> {
        if_set(self.expires_at)
    }
}

#[inline]
fn if_set(time: Millis) -> Option<Millis> {
    (time.0 != 0).then_some(time)
}

/// Whether a message can live in the ring: it has no delay, group, dedupe key or tenant.
#[inline]
pub(crate) fn is_plain(message: &Message<'_>) -> bool {
    !message.has_options() || {
        let parts = message.parts();
        let has_label = parts.group.or(parts.dedupe_key).or(parts.tenant).is_some();
        parts.delay.is_zero() && parts.deliver_at.is_none() && !has_label
    }
}

impl Encode for NewMessage<'_> {
    #[inline]
    fn tag(&self) -> (u8, u8, u32) {
        (KIND, flags(self.priority(), self.attribute_bytes as usize), self.queue)
    }

    #[inline]
    fn body_bytes(&self) -> usize {
        body_bytes(self.attribute_bytes as usize, self.message.payload())
    }

    #[inline(always)]
    fn encode(&self, mut body: &mut [u8]) {
        body.put_u64_le(self.seq.0);
        body.put_u64_le(self.enqueued_at.0);
        if self.attribute_bytes != 0 {
            body.put_u32_le(self.attribute_bytes);
            self.attributes().encode(&mut body);
        }
        body.copy_from_slice(self.message.payload());
    }

    #[inline(always)]
    fn mark(&self) -> Mark {
        Mark::Keys(self.seq.0..self.seq.0 + 1)
    }
}

/// A message as it is read.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub(crate) seq: Seq,
    pub(crate) enqueued_at: Millis,
    pub(crate) epoch: u32,
    pub(crate) priority: u8,
    pub(crate) attributes: Attributes<'a>,
    pub(crate) payload: &'a [u8],
}

impl<'a> Stored<'a> {
    #[inline(always)]
    pub(crate) fn read(record: &Record<'a>) -> Option<Self> {
        if record.kind() != KIND {
            return None;
        }
        Self::decode(record.flags(), record.epoch(), record.body())
    }

    #[inline(always)]
    pub(crate) fn decode(flags: u8, segment_epoch: u32, mut body: &'a [u8]) -> Option<Self> {
        let priority = flags & !(HAS_ATTRIBUTES | HAS_EPOCH);
        let (seq, enqueued_at) = (fields::seq(&mut body)?, fields::time(&mut body, 8)?);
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
    pub(crate) fn size(&self) -> Size {
        Size::new(self.payload.len(), self.attributes.0.len())
    }

    /// As [`is_plain`].
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.attributes.0.is_empty() || !self.attributes.needs_table()
    }

    /// For a user to hold. `record` is the one that this was read from.
    #[inline(always)]
    pub(crate) fn share_if_intact(&self, record: &Record<'a>) -> Option<StoredMessage> {
        // `share` stores a `Bytes` that the return below has to load again. Doing it before the checksum
        // lets those stores finish meanwhile.
        let (payload, attributes) = (record.share(self.payload), self.attributes.0);
        if !record.is_intact() {
            return None;
        }
        Some(StoredMessage {
            id: MessageId { epoch: self.epoch, queue: record.subject(), seq: self.seq.0 },
            payload,
            attributes: (!attributes.is_empty()).then(|| record.share(attributes)),
            enqueued_at: self.enqueued_at,
            priority: self.priority.into(),
        })
    }
}

/// A message of the given queue that compaction writes again.
pub(super) struct MessageCopy<'a>(pub(super) u32, pub(super) Stored<'a>);

impl Encode for MessageCopy<'_> {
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

/// About the space that the record of a message of `size` takes.
pub(crate) fn message_bytes(size: Size) -> usize {
    framed(16 + 8 * size.attribute_words as usize + size.payload_bytes as usize)
}

#[inline]
fn flags(priority: u8, attribute_bytes: usize) -> u8 {
    priority & PRIORITY | if attribute_bytes == 0 { 0 } else { HAS_ATTRIBUTES }
}

#[inline]
fn body_bytes(attribute_bytes: usize, payload: &[u8]) -> usize {
    16 + if attribute_bytes == 0 { 0 } else { 4 + attribute_bytes } + payload.len()
}
