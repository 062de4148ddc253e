//! One setting of a queue, to change while the others stay.

use std::time::Duration;

use super::rate::Rate;
use super::spec::QueueSpec;
use crate::error::Result;

/// A new value for one setting, for [`Queue::alter`](crate::Queue::alter). `None` clears a setting.
///
/// The [`QueueSpec`] method of the same name says what each does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// Empty for none.
    Description(String),
    /// Empty for none.
    Owner(String),
    /// `None` for unlimited attempts.
    MaxAttempts(Option<u32>),
    /// How long a lease lasts.
    Visibility(Duration),
    /// Zero for none.
    DedupeWindow(Duration),
    /// For the messages that are enqueued from now on.
    Ttl(Option<Duration>),
    /// The cap on messages.
    MaxMessages(Option<u64>),
    /// The cap on payload bytes.
    MaxBytes(Option<u64>),
    /// Whether expired messages are discarded.
    DiscardExpired(bool),
    /// The age at which dead letters are discarded.
    DiscardDeadAfter(Option<Duration>),
    /// Whether an enqueue at a cap discards the oldest.
    DiscardOldestWhenFull(bool),
    /// The most leases at once.
    MaxLeased(Option<u32>),
    /// The most leases at once for each tenant.
    MaxLeasedPerTenant(Option<u32>),
    /// The rate of deliveries.
    RateLimit(Option<Rate>),
    /// The rate of deliveries for each tenant.
    RateLimitPerTenant(Option<Rate>),
    /// The queue that dead letters move to.
    DeadLetterTo(Option<String>),
}

impl QueueSpec {
    /// The same spec with one setting changed.
    pub fn with(mut self, setting: Setting) -> Self {
        let set = &mut self.0;
        match setting {
            Setting::Description(value) => set.description = value,
            Setting::Owner(value) => set.owner = value,
            Setting::MaxAttempts(value) => set.max_attempts = value,
            Setting::Visibility(value) => set.visibility = value,
            Setting::DedupeWindow(value) => set.dedupe_window = value,
            Setting::Ttl(value) => set.ttl = value,
            Setting::MaxMessages(value) => set.max_messages = value,
            Setting::MaxBytes(value) => set.max_bytes = value,
            Setting::DiscardExpired(value) => set.discard_expired = value,
            Setting::DiscardDeadAfter(value) => set.discard_dead_after = value,
            Setting::DiscardOldestWhenFull(value) => set.discard_oldest_when_full = value,
            Setting::MaxLeased(value) => set.max_leased = value,
            Setting::MaxLeasedPerTenant(value) => set.max_leased_per_tenant = value,
            Setting::RateLimit(value) => set.rate_limit = value,
            Setting::RateLimitPerTenant(value) => set.rate_limit_per_tenant = value,
            Setting::DeadLetterTo(value) => set.dead_letter_to = value,
        }
        self
    }

    /// Of two changes to one setting the later counts. The result has been checked.
    pub(crate) fn altered(&self, settings: &[Setting]) -> Result<Self> {
        let spec = settings.iter().cloned().fold(self.clone(), Self::with);
        spec.check().map(|()| spec)
    }
}
