//! The engine's plain answers, as the dataclasses of `leaseq._records`.

use leaseq::worker::Summary;
use leaseq::{Committed, QueueSettings, QueueStats, Rate, Scheduled, StreamEvent, StreamStats};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::message::Enqueued;

pub(crate) type Record<'py> = PyResult<Bound<'py, PyAny>>;

/// A dict of the fields of `$from` that are named, and of the further values.
macro_rules! fields {
    ($py:ident, $from:ident { $($field:ident),* } $(, $name:ident = $value:expr)*) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($field), &$from.$field)?;)*
        $(fields.set_item(stringify!($name), $value)?;)*
        fields
    }};
}

fn record<'py>(class: &str, fields: Bound<'py, PyDict>) -> Record<'py> {
    fields.py().import("leaseq._records")?.getattr(class)?.call((), Some(&fields))
}

/// Of several with one name, the first.
pub(crate) fn headers<'a, 'py>(
    py: Python<'py>,
    all: impl Iterator<Item = (&'a str, &'a [u8])>,
) -> Record<'py> {
    let headers = PyDict::new(py);
    for (name, value) in all {
        if !headers.contains(name)? {
            headers.set_item(name, PyBytes::new(py, value))?;
        }
    }
    Ok(headers.into_any())
}

pub(crate) fn queue_stats(py: Python<'_>, it: QueueStats) -> Record<'_> {
    record(
        "QueueStats",
        fields!(
            py,
            it {
                ready,
                delayed,
                leased,
                dead,
                bytes,
                discarded,
                enqueued,
                delivered,
                acked,
                oldest_ready_age,
                is_paused,
                held_back,
                tenants
            }
        ),
    )
}

pub(crate) fn settings<'py>(py: Python<'py>, it: &QueueSettings) -> Record<'py> {
    let rate = |rate: Option<Rate>| rate.map(|it| (it.count, it.period));
    let all = fields!(
        py,
        it {
            description,
            owner,
            max_attempts,
            visibility,
            dedupe_window,
            ttl,
            max_messages,
            max_bytes,
            discard_expired,
            discard_dead_after,
            discard_oldest_when_full,
            max_leased,
            max_leased_per_tenant,
            dead_letter_to
        },
        rate_limit = rate(it.rate_limit),
        rate_limit_per_tenant = rate(it.rate_limit_per_tenant)
    );
    Ok(all.into_any())
}

pub(crate) fn stream_stats(py: Python<'_>, it: StreamStats) -> Record<'_> {
    let lags: std::collections::BTreeMap<_, _> =
        it.positions.iter().map(|named| (&named.name, named.lag)).collect();
    record("StreamStats", fields!(py, it { first, tip, bytes, live_followers }, lags = lags))
}

pub(crate) fn event<'py>(py: Python<'py>, it: &StreamEvent) -> Record<'py> {
    record(
        "Event",
        fields!(
            py,
            it {},
            seq = it.seq(),
            position = it.position().to_string(),
            payload = PyBytes::new(py, it.payload()),
            headers = headers(py, it.headers())?,
            appended_at = it.appended_at()
        ),
    )
}

pub(crate) fn committed(py: Python<'_>, it: Committed) -> Record<'_> {
    record(
        "Committed",
        fields!(
            py,
            it {},
            enqueued = Vec::from_iter(it.enqueued.into_iter().map(Enqueued)),
            appended = Vec::from_iter(it.appended.iter().map(ToString::to_string))
        ),
    )
}

pub(crate) fn scheduled(py: Python<'_>, it: Scheduled) -> Record<'_> {
    let (parts, (cron, every)) = (it.schedule.parts(), it.schedule.parts().when.parts());
    record(
        "Schedule",
        fields!(
            py,
            parts { name, queue, zone },
            payload = PyBytes::new(py, parts.message.payload()),
            cron = cron,
            every = every,
            next_at = it.next_at,
            error = &it.error
        ),
    )
}

pub(crate) fn summary(py: Python<'_>, it: Summary) -> Record<'_> {
    record("Summary", fields!(py, it { succeeded, retried, dead_lettered, released, lost }))
}
