//! The metrics of each queue and each stream, with their names and meanings.

use leaseq::{NamedPosition, QueueStats, StreamStats, TenantStats};

/// Values, each with a second label or none: a queue's `state` or `tenant`, or a stream's `follower`.
pub(super) type Samples<'a> = Box<dyn Iterator<Item = (Option<&'a str>, f64)> + 'a>;

/// A name, a meaning, and how to read the samples from the stats `S`.
type Family<S> = (&'static str, &'static str, fn(&S) -> Samples<'_>);

pub(super) const QUEUE_FAMILIES: &[Family<QueueStats>] = &[
    ("queue_messages", "Messages in a queue, by state.", |it| {
        let QueueStats { ready, delayed, leased, dead, .. } = *it;
        let states = [("ready", ready), ("delayed", delayed), ("leased", leased), ("dead", dead)];
        Box::new(states.into_iter().map(|(state, count)| (Some(state), count as f64)))
    }),
    ("queue_oldest_ready_age_seconds", "The longest that a message has been ready, or 0.", |it| {
        Box::new([(None, it.oldest_ready_age.unwrap_or_default().as_secs_f64())].into_iter())
    }),
    (
        "queue_payload_bytes",
        "Payload bytes of the messages held, in any state.",
        |it| one(it.bytes),
    ),
    ("queue_enqueued_total", "Messages stored since the start.", |it| one(it.enqueued)),
    ("queue_delivered_total", "Leases granted since the start.", |it| one(it.delivered)),
    ("queue_acked_total", "Messages acknowledged since the start.", |it| one(it.acked)),
    ("queue_routed_total", "Dead letters moved to another queue since the start.", |it| {
        one(it.routed)
    }),
    ("queue_paused", "1 while deliveries are paused.", |it| one(it.is_paused.into())),
    ("queue_discarded_total", "Messages ever removed by a discard, a purge or a setting.", |it| {
        one(it.discarded)
    }),
    ("queue_tenants", "Named tenants that have a message.", |it| one(it.tenants)),
];

/// Those that need a walk over the tenants.
pub(super) const TENANT_FAMILIES: &[Family<QueueStats>] = &[
    (
        "queue_held_back_messages",
        "Ready messages that wait for a limit on leases or a rate.",
        |it| one(it.held_back),
    ),
    ("tenant_messages", "Messages of a queue's ten largest tenants, in any state.", |it| {
        by_tenant(it, |tenant| tenant.messages)
    }),
    ("tenant_leased_messages", "Running leases of those tenants.", |it| {
        by_tenant(it, |tenant| tenant.leased)
    }),
    ("tenant_at_limit", "1 while such a tenant is at its limit on leases or its rate.", |it| {
        by_tenant(it, |tenant| tenant.is_at_limit.into())
    }),
];

pub(super) const STREAM_FAMILIES: &[Family<StreamStats>] = &[
    ("stream_events", "Events held.", |it| one(it.tip + 1 - it.first)),
    ("stream_payload_bytes", "Payload bytes of the events held.", |it| one(it.bytes)),
    ("stream_appended_total", "Events ever appended, held or not.", |it| one(it.tip)),
    ("stream_live_followers", "Followers that have caught up.", |it| one(it.live_followers)),
    ("stream_evictions_total", "Deltas that followers had no room for.", |it| one(it.evictions)),
    ("stream_resets_total", "Overflows that sent a follower back to history.", |it| one(it.resets)),
    ("stream_lag_events", "Events held after a committed position.", |it| {
        by_follower(it, |named| named.lag)
    }),
    ("stream_missed_events", "Removed events after a committed position.", |it| {
        by_follower(it, |named| named.missed)
    }),
];

fn one<'a>(count: u64) -> Samples<'a> {
    Box::new([(None, count as f64)].into_iter())
}

fn by_follower(stats: &StreamStats, count: fn(&NamedPosition) -> u64) -> Samples<'_> {
    Box::new(stats.positions.iter().map(move |named| (Some(&*named.name), count(named) as f64)))
}

fn by_tenant(stats: &QueueStats, count: fn(&TenantStats) -> u64) -> Samples<'_> {
    Box::new(
        stats.largest_tenants.iter().map(move |tenant| (Some(&*tenant.name), count(tenant) as f64)),
    )
}
