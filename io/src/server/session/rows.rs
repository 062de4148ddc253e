//! The shapes of replies.

use std::time::{Duration, SystemTime};

use leaseq::internal::span_ms;
use leaseq::{
    DeadLetter, Enqueued, Lease, MessageState, Peeked, QueueSettings, QueueStats, StoredMessage,
};

use crate::resp::Encoder;

/// A value of a map or a row, which may be absent.
pub(super) enum Field<'a> {
    Number(Option<u64>),
    Text(Option<&'a str>),
}

pub(super) fn enqueued(out: &mut Encoder, enqueued: &Enqueued) {
    out.array(2).display(enqueued.id()).integer(enqueued.is_duplicate().into());
}

pub(super) fn lease(out: &mut Encoder, lease: &Lease) {
    lease_in(out.array(6), lease);
}

pub(super) fn full_lease(out: &mut Encoder, lease: &Lease) {
    lease_in(out.array(9), lease);
    origin(out, lease);
}

pub(super) fn dead_letter(out: &mut Encoder, dead: &DeadLetter) {
    out.array(10).display(dead.id()).integer(dead.attempts().into()).bulk(dead.reason());
    content(out, dead);
    origin(out, dead);
    Field::from(dead.died_at()).write(out);
}

pub(super) fn peeked(out: &mut Encoder, peeked: &Peeked) {
    let (state, until, consumer) = match peeked.state() {
        MessageState::Delayed { until, .. } => ("delayed", Some(*until), None),
        MessageState::Leased { until, consumer, .. } => {
            ("leased", Some(*until), consumer.as_deref())
        }
        _ => ("ready", None, None),
    };
    out.array(11).display(peeked.id()).integer(peeked.attempts().into()).bulk(state);
    content(out, peeked);
    origin(out, peeked);
    until.map_or(Field::Number(None), Field::from).write(out);
    Field::Text(consumer).write(out);
}

pub(super) fn stats(out: &mut Encoder, stats: &QueueStats) {
    let fields = [
        ("ready", stats.ready.into()),
        ("delayed", stats.delayed.into()),
        ("leased", stats.leased.into()),
        ("dead", stats.dead.into()),
        ("bytes", stats.bytes.into()),
        ("discarded", stats.discarded.into()),
        ("oldest_ready_age_ms", stats.oldest_ready_age.into()),
        ("paused", stats.is_paused.into()),
        ("enqueued", stats.enqueued.into()),
        ("delivered", stats.delivered.into()),
        ("acked", stats.acked.into()),
    ];
    map(out, &fields);
}

pub(super) fn settings(out: &mut Encoder, settings: &QueueSettings) {
    let fields = [
        ("name", settings.name.as_str().into()),
        ("description", settings.description.as_str().into()),
        ("owner", settings.owner.as_str().into()),
        ("max_attempts", Field::Number(settings.max_attempts.map(u64::from))),
        ("visibility_ms", Some(settings.visibility).into()),
        ("dedupe_window_ms", Some(settings.dedupe_window).into()),
        ("ttl_ms", settings.ttl.into()),
        ("max_messages", Field::Number(settings.max_messages)),
        ("max_bytes", Field::Number(settings.max_bytes)),
        ("discard_expired", settings.discard_expired.into()),
        ("discard_dead_after_ms", settings.discard_dead_after.into()),
        ("discard_oldest_when_full", settings.discard_oldest_when_full.into()),
    ];
    map(out, &fields);
}

pub(super) fn map(out: &mut Encoder, fields: &[(&str, Field<'_>)]) {
    out.map(fields.len());
    fields.iter().for_each(|(name, value)| value.write(out.bulk(name)));
}

fn lease_in(out: &mut Encoder, lease: &Lease) {
    out.display(lease.id()).display(lease.receipt()).integer(lease.attempt().into());
    content(out, lease);
}

/// Payload, group and headers. Headers are no map, since a name may repeat.
fn content(out: &mut Encoder, message: &StoredMessage) {
    Field::Text(message.group()).write(out.bulk(message.payload()));
    out.array(2 * message.headers().count());
    for (name, value) in message.headers() {
        out.bulk(name).bulk(value);
    }
}

/// Priority, dedupe key and the time of the enqueue.
fn origin(out: &mut Encoder, message: &StoredMessage) {
    Field::Text(message.dedupe_key()).write(out.integer(message.priority().into()));
    Field::from(message.enqueued_at()).write(out);
}

impl Field<'_> {
    fn write(&self, out: &mut Encoder) {
        match self {
            Self::Number(Some(number)) => out.integer(*number),
            Self::Text(Some(text)) => out.bulk(text),
            Self::Number(None) | Self::Text(None) => out.nil(),
        };
    }
}

impl From<u64> for Field<'_> {
    fn from(number: u64) -> Self {
        Self::Number(Some(number))
    }
}

impl From<bool> for Field<'_> {
    fn from(flag: bool) -> Self {
        u64::from(flag).into()
    }
}

impl<'a> From<&'a str> for Field<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl From<Option<Duration>> for Field<'_> {
    fn from(span: Option<Duration>) -> Self {
        Self::Number(span.map(span_ms))
    }
}

impl From<SystemTime> for Field<'_> {
    fn from(time: SystemTime) -> Self {
        Some(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()).into()
    }
}
