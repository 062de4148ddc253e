//! A message that is yet to be enqueued, with all its options, as a sink's backlog and a schedule hold it.

use std::slice;
use std::time::Duration;

use super::codec::{Reader, Writer};
use crate::api::Message;
use crate::clock::{Millis, span_ms};
use crate::limits;

/// The flags in the high bits of the priority's byte. Each but `REPLACES` adds a field after the headers.
const HAS_TENANT: u8 = 0x10;
const HAS_DELIVER_AT: u8 = 0x20;
const REPLACES: u8 = 0x40;
const HAS_MAX_DELAY: u8 = 0x80;

/// `message` must have passed its checks.
pub(crate) fn write_message(out: &mut Writer, message: &Message<'_>) {
    let parts = message.parts();
    let flags = [
        (HAS_TENANT, parts.tenant.is_some()),
        (HAS_DELIVER_AT, parts.deliver_at.is_some()),
        (REPLACES, parts.replaces),
        (HAS_MAX_DELAY, parts.max_delay.is_some()),
    ];
    let flags: u8 = flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag)).sum();
    out.u8(parts.priority | flags).u8(parts.headers.len() as u8);
    out.u64(span_ms(parts.delay)).u64(parts.ttl.map_or(0, span_ms));
    out.bytes(parts.group.unwrap_or("")).bytes(parts.dedupe_key.unwrap_or("")).bytes(parts.payload);
    for (name, value) in parts.headers {
        out.bytes(name).bytes(value);
    }
    parts.tenant.into_iter().fold(&mut *out, Writer::bytes);
    let times = parts
        .deliver_at
        .map(|at| Millis::not_before(at).0)
        .into_iter()
        .chain(parts.max_delay.map(span_ms));
    times.fold(out, Writer::u64);
}

/// Whether its encoding has any flag.
pub(crate) fn has_flags(message: &Message<'_>) -> bool {
    let parts = message.parts();
    parts.tenant.is_some() || parts.deliver_at.is_some() || parts.replaces
}

pub(crate) fn read_message<'a>(fields: &mut Reader<'a>) -> Option<Message<'a>> {
    let [flags, headers] = fields.array()?;
    let [delay, ttl] =
        [fields.u64()?, fields.u64()?].map(|ms| (ms > 0).then(|| Duration::from_millis(ms)));
    let [group, dedupe_key] =
        [fields.str()?, fields.str()?].map(|text| Some(text).filter(|text| !text.is_empty()));
    let mut message = Message::new(fields.bytes()?).priority(flags & 0x0f);
    message = delay.into_iter().fold(message, Message::delay);
    message = ttl.into_iter().fold(message, Message::ttl);
    message = group.into_iter().fold(message, Message::group);
    message = dedupe_key.into_iter().fold(message, Message::dedupe_key);
    for _ in 0..headers {
        message = message.header(fields.str()?, fields.bytes()?);
    }
    if flags & HAS_TENANT != 0 {
        message = message.tenant(fields.str()?);
    }
    if flags & HAS_DELIVER_AT != 0 {
        // No message has both.
        let at = fields.u64().filter(|_| delay.is_none())?;
        message = message.deliver_at(Millis(at).min(Millis::NEVER).to_system_time());
    }
    if flags & REPLACES != 0 {
        message = message.replace(true);
    }
    if flags & HAS_MAX_DELAY != 0 {
        message = message.max_delay(Duration::from_millis(fields.u64()?));
    }
    Message::check_batch(slice::from_ref(&message), limits::BATCH_BYTES).ok()?;
    Some(message)
}
