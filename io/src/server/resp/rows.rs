//! The rows and maps that replies are made of.

use leaseq::internal::{span_ms, state_of};
use leaseq::{Enqueued, QueueSettings, QueueStats, StoredMessage, StreamSpec, StreamStats};

use super::schedules;
use crate::operator::json::unix_ms;
use crate::resp::Encoder;
use crate::server::broker::{Detail, Row};

pub(super) fn enqueued(out: &mut Encoder, enqueued: &Enqueued) {
    out.array(2).display(enqueued.id()).integer(enqueued.is_duplicate().into());
}

/// Starts a row, and writes its fields up to the payload.
#[inline]
pub(super) fn before_payload<'a>(out: &'a mut Encoder, row: Row<'_>) -> &'a mut Encoder {
    let if_full = |detail, fields| if detail == Detail::Full { fields } else { 0 };
    match row {
        Row::Lease(lease, detail) => {
            out.array(6 + if_full(detail, 7)).display(lease.id()).display(lease.receipt());
            out.integer(lease.attempt().into())
        }
        Row::LeaseOf(queue, lease, detail) => {
            before_payload(out.array(2).bulk(queue), Row::Lease(lease, detail))
        }
        Row::Schedule(scheduled) => schedules::before_payload(out, scheduled),
        Row::DeadLetter(dead) => {
            out.array(13).display(dead.id()).integer(dead.attempts().into()).bulk(dead.reason())
        }
        Row::Peeked(peeked) => {
            let (state, ..) = state_of(peeked.state());
            out.array(16).display(peeked.id()).integer(peeked.attempts().into()).bulk(state)
        }
        Row::Event(event, detail) => out.array(2 + if_full(detail, 3)).integer(event.seq()),
        Row::PushedEvent(event, detail) => {
            out.push(3 + if_full(detail, 3)).bulk("event").integer(event.seq())
        }
        Row::PushedDelta(_) => out.push(2).bulk("delta"),
        Row::Name(_) => out,
    }
}

#[inline]
pub(super) fn after_payload(out: &mut Encoder, row: Row<'_>) {
    match row {
        Row::Lease(lease, Detail::Brief) | Row::LeaseOf(_, lease, Detail::Brief) => {
            _ = labels(out, lease)
        }
        Row::Lease(lease, Detail::Full) | Row::LeaseOf(_, lease, Detail::Full) => {
            flow(number(origin(labels(out, lease), lease), lease.ttl_left().map(span_ms)), lease)
                .integer(lease.deliveries().into());
        }
        Row::DeadLetter(dead) => {
            flow(origin(labels(out, dead), dead).integer(unix_ms(dead.died_at())), dead);
            text(out, dead.last_error());
        }
        Row::Peeked(peeked) => {
            let (_, until, consumer) = state_of(peeked.state());
            flow(
                text(number(origin(labels(out, peeked), peeked), until.map(unix_ms)), consumer),
                peeked,
            );
            text(out.integer(peeked.deliveries().into()), peeked.last_error());
            number(out, peeked.expires_at().map(unix_ms));
        }
        Row::Schedule(scheduled) => schedules::after_payload(out, scheduled),
        Row::Event(event, Detail::Full) | Row::PushedEvent(event, Detail::Full) => {
            headers(out.display(event.position()).integer(unix_ms(event.appended_at())), || {
                event.headers()
            });
        }
        Row::Event(..) | Row::PushedEvent(..) | Row::PushedDelta(_) | Row::Name(_) => {}
    }
}

pub(super) fn queue_stats(out: &mut Encoder, stats: &QueueStats) {
    let numbers = [
        ("ready", Some(stats.ready)),
        ("delayed", Some(stats.delayed)),
        ("leased", Some(stats.leased)),
        ("dead", Some(stats.dead)),
        ("bytes", Some(stats.bytes)),
        ("discarded", Some(stats.discarded)),
        ("oldest_ready_age_ms", stats.oldest_ready_age.map(span_ms)),
        ("paused", Some(stats.is_paused.into())),
        ("enqueued", Some(stats.enqueued)),
        ("delivered", Some(stats.delivered)),
        ("acked", Some(stats.acked)),
        ("held_back", Some(stats.held_back)),
        ("tenants", Some(stats.tenants)),
        ("routed", Some(stats.routed)),
    ];
    map(out, &[], &numbers, 1);
    out.bulk("largest_tenants").array(stats.largest_tenants.len());
    for tenant in &stats.largest_tenants {
        out.array(5).bulk(&tenant.name).integer(tenant.messages).integer(tenant.ready);
        out.integer(tenant.leased).integer(tenant.is_at_limit.into());
    }
}

pub(super) fn queue_settings(out: &mut Encoder, settings: &QueueSettings) {
    let QueueSettings { name, description, owner, .. } = settings;
    let numbers = [
        ("max_attempts", settings.max_attempts.map(u64::from)),
        ("visibility_ms", Some(span_ms(settings.visibility))),
        ("dedupe_window_ms", Some(span_ms(settings.dedupe_window))),
        ("ttl_ms", settings.ttl.map(span_ms)),
        ("max_messages", settings.max_messages),
        ("max_bytes", settings.max_bytes),
        ("discard_expired", Some(settings.discard_expired.into())),
        ("discard_dead_after_ms", settings.discard_dead_after.map(span_ms)),
        ("discard_oldest_when_full", Some(settings.discard_oldest_when_full.into())),
        ("max_leased", settings.max_leased.map(u64::from)),
        ("max_leased_per_tenant", settings.max_leased_per_tenant.map(u64::from)),
        ("rate_limit", settings.rate_limit.map(|rate| rate.count.into())),
        ("rate_limit_ms", settings.rate_limit.map(|rate| span_ms(rate.period))),
        ("rate_limit_per_tenant", settings.rate_limit_per_tenant.map(|rate| rate.count.into())),
        (
            "rate_limit_per_tenant_ms",
            settings.rate_limit_per_tenant.map(|rate| span_ms(rate.period)),
        ),
    ];
    map(out, &[("name", name), ("description", description), ("owner", owner)], &numbers, 1);
    text(out.bulk("dead_letter_to"), settings.dead_letter_to.as_deref());
}

pub(super) fn stream_settings(out: &mut Encoder, spec: &StreamSpec) {
    let (max_bytes, max_age) = (spec.settings().max_bytes, spec.settings().max_age.map(span_ms));
    let window = Some(span_ms(spec.settings().dedupe_window));
    let numbers = [("max_bytes", max_bytes), ("max_age_ms", max_age), ("dedupe_window_ms", window)];
    map(out, &[("name", spec.name())], &numbers, 0);
}

pub(super) fn stream_stats(out: &mut Encoder, stats: &StreamStats) {
    let counts = [
        ("first", stats.first),
        ("tip", stats.tip),
        ("bytes", stats.bytes),
        ("live_followers", stats.live_followers),
        ("resets", stats.resets),
        ("evictions", stats.evictions),
    ];
    out.map(counts.len() + 1);
    counts.iter().for_each(|&(name, count)| _ = out.bulk(name).integer(count));
    out.bulk("positions").array(stats.positions.len());
    for named in &stats.positions {
        out.array(4).bulk(&named.name).display(named.position);
        out.integer(named.lag).integer(named.missed);
    }
}

/// The caller then writes `more` fields of its own.
fn map(out: &mut Encoder, texts: &[(&str, &str)], numbers: &[(&str, Option<u64>)], more: usize) {
    out.map(texts.len() + numbers.len() + more);
    texts.iter().for_each(|(name, value)| _ = out.bulk(name).bulk(value));
    numbers.iter().for_each(|&(name, value)| _ = number(out.bulk(name), value));
}

/// Group and headers.
fn labels<'a>(out: &'a mut Encoder, message: &StoredMessage) -> &'a mut Encoder {
    headers(text(out, message.group()), || message.headers())
}

/// A flat array and not a map, since a name may repeat.
pub(super) fn headers<'a, 'h, H: Iterator<Item = (&'h str, &'h [u8])>>(
    out: &'a mut Encoder,
    all: impl Fn() -> H,
) -> &'a mut Encoder {
    all().fold(out.array(2 * all().count()), |out, (name, value)| out.bulk(name).bulk(value))
}

/// The tenant, and whether it replaces.
fn flow<'a>(out: &'a mut Encoder, message: &StoredMessage) -> &'a mut Encoder {
    text(out, message.tenant()).integer(message.replaces().into())
}

/// Priority, dedupe key and the time of the enqueue.
fn origin<'a>(out: &'a mut Encoder, message: &StoredMessage) -> &'a mut Encoder {
    text(out.integer(message.priority().into()), message.dedupe_key())
        .integer(unix_ms(message.enqueued_at()))
}

pub(super) fn number(out: &mut Encoder, number: Option<u64>) -> &mut Encoder {
    if let Some(number) = number { out.integer(number) } else { out.nil() }
}

pub(super) fn text<'a>(out: &'a mut Encoder, text: Option<&str>) -> &'a mut Encoder {
    if let Some(text) = text { out.bulk(text) } else { out.nil() }
}
