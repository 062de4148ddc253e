//! A queue's counts.

use std::time::Duration;

/// What a queue holds. The counts are exact when no call is in flight.
///
/// A store of your own starts from `QueueStats::default()` and sets the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct QueueStats {
    /// Messages that can be delivered, or that wait only for their group, a limit or the end of a pause.
    pub ready: u64,
    /// Messages that wait for a delay or for a retry.
    pub delayed: u64,
    /// Messages whose lease is running.
    pub leased: u64,
    /// Dead letters.
    pub dead: u64,
    /// The payload bytes of all of those.
    pub bytes: u64,
    /// How many messages have ever been discarded: by `discard` or `purge`, or under a discard setting.
    pub discarded: u64,
    /// How many messages have been stored since the engine opened. Other stores may leave it at zero,
    /// as they may `delivered` and `acked`.
    pub enqueued: u64,
    /// How many leases have been granted since the engine opened.
    pub delivered: u64,
    /// How many messages have been acknowledged since the engine opened.
    pub acked: u64,
    /// How many dead letters have moved to the queue of [`dead_letter_to`](crate::QueueSpec::dead_letter_to) since the
    /// engine opened.
    pub routed: u64,
    /// The longest that a ready message has waited: since its enqueue, or since its delay or lease ended.
    pub oldest_ready_age: Option<Duration>,
    /// Whether deliveries are paused.
    pub is_paused: bool,
    /// The ready messages that wait because their queue or their tenant is at a limit on leases or a rate.
    pub held_back: u64,
    /// How many named tenants have a message.
    pub tenants: u64,
    /// The ten with the most messages, largest first.
    pub largest_tenants: Vec<TenantStats>,
}

/// What a queue holds for one tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct TenantStats {
    /// The tenant's name.
    pub name: String,
    /// Its messages in any state.
    pub messages: u64,
    /// Those that are ready.
    pub ready: u64,
    /// Those whose lease is running.
    pub leased: u64,
    /// Whether it is at its own limit on leases, or its own rate.
    pub is_at_limit: bool,
}

impl QueueStats {
    /// How many messages are ready, delayed or leased: all but the dead letters.
    pub(crate) fn pending(&self) -> u64 {
        self.ready + self.delayed + self.leased
    }
}
