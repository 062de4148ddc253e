//! A queue's settings, in the form that its calls read.

use crate::api::{QueueSettings, QueueSpec};
use crate::clock::span_ms;

/// Never changed in place: a declaration or a pause publishes a new one.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(super) spec: QueueSpec,
    pub(super) visibility_ms: u64,
    pub(super) window_ms: u64,
    pub(super) ttl_ms: Option<u64>,
    pub(super) dead_age_ms: Option<u64>,
    pub(super) is_paused: bool,
    pub(super) is_dropped: bool,
}

impl Rules {
    pub(crate) fn new(spec: QueueSpec, is_paused: bool) -> Self {
        let settings = spec.settings();
        Self {
            visibility_ms: span_ms(settings.visibility),
            window_ms: span_ms(settings.dedupe_window),
            ttl_ms: settings.ttl.map(span_ms),
            dead_age_ms: settings.discard_dead_after.map(span_ms),
            is_paused,
            is_dropped: false,
            spec,
        }
    }

    #[inline]
    pub(super) fn settings(&self) -> &QueueSettings {
        &self.spec.0
    }

    #[inline]
    pub(super) fn caps(&self) -> (Option<u64>, Option<u64>) {
        (self.settings().max_messages, self.settings().max_bytes)
    }

    #[inline]
    pub(super) fn is_last_attempt(&self, attempt: u32) -> bool {
        self.settings().max_attempts.is_some_and(|max_attempts| attempt >= max_attempts)
    }
}
