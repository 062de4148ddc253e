//! A queue's settings, in the form that its calls read.

use super::limit::Limit;
use crate::api::{QueueSettings, QueueSpec};
use crate::clock::span_ms;

/// Never changed in place: a declaration or a pause publishes a new one.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) spec: QueueSpec,
    pub(crate) visibility_ms: u64,
    pub(crate) window_ms: u64,
    pub(crate) ttl_ms: Option<u64>,
    pub(crate) dead_age_ms: Option<u64>,
    pub(crate) limit: Limit,
    pub(crate) tenant_limit: Limit,
    /// Whether either is set. Every receive then takes the lock.
    pub(crate) has_limits: bool,
    pub(crate) is_paused: bool,
    pub(crate) is_dropped: bool,
}

impl Rules {
    pub(crate) fn new(spec: QueueSpec, is_paused: bool) -> Self {
        let settings = spec.settings();
        let limit = Limit::new(settings.max_leased, settings.rate_limit);
        let tenant_limit =
            Limit::new(settings.max_leased_per_tenant, settings.rate_limit_per_tenant);
        Self {
            visibility_ms: span_ms(settings.visibility),
            window_ms: span_ms(settings.dedupe_window),
            ttl_ms: settings.ttl.map(span_ms),
            dead_age_ms: settings.discard_dead_after.map(span_ms),
            limit,
            tenant_limit,
            has_limits: limit.is_set() || tenant_limit.is_set(),
            is_paused,
            is_dropped: false,
            spec,
        }
    }

    #[inline]
    pub(crate) fn settings(&self) -> &QueueSettings {
        &self.spec.0
    }

    #[inline]
    pub(crate) fn caps(&self) -> (Option<u64>, Option<u64>) {
        (self.settings().max_messages, self.settings().max_bytes)
    }

    pub(crate) fn has_caps(&self) -> bool {
        self.caps() != (None, None)
    }

    #[inline]
    pub(crate) fn has_rate(&self) -> bool {
        self.limit.has_rate() || self.tenant_limit.has_rate()
    }

    /// Whether dead letters move to another queue.
    #[inline]
    pub(crate) fn routes(&self) -> bool {
        self.settings().dead_letter_to.is_some()
    }

    /// Whether a timer can remove a message, and so change how much the queue holds.
    pub(crate) fn discards_by_time(&self) -> bool {
        self.settings().discard_expired || self.dead_age_ms.is_some()
    }

    /// Whether the clock does the same to every message under `other`.
    pub(crate) fn times_alike(&self, other: &Self) -> bool {
        let timing = |rules: &Self| {
            let QueueSettings { max_attempts, discard_expired, .. } = *rules.settings();
            (max_attempts, discard_expired, rules.dead_age_ms, rules.routes())
        };
        timing(self) == timing(other)
    }

    #[inline]
    pub(crate) fn is_last_attempt(&self, attempt: u32) -> bool {
        self.settings().max_attempts.is_some_and(|max_attempts| attempt >= max_attempts)
    }
}
