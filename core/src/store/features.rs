//! What a store can do, and the checks that refuse the rest.

use crate::api::{Message, QueueSpec};
use crate::error::{Error, ErrorKind, Result};

/// What a [`QueueStore`](crate::QueueStore) can do beyond leases, retries, headers and dead letters,
/// which every store has.
///
/// A store of your own starts from [`NONE`](Self::NONE), sets the fields, and calls the two checks
/// before it changes anything.
///
/// ```
/// use leaseq::{ErrorKind, Message, QueueFeatures};
///
/// let mut features = QueueFeatures::NONE;
/// features.priorities = true;
/// assert!(features.check_batch(&[Message::new("a").priority(9)], 1024).is_ok());
///
/// let refused = features.check_batch(&[Message::new("a").group("user-9")], 1024);
/// assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueFeatures {
    /// Priorities above 0.
    pub priorities: bool,
    /// A delay on an enqueue. The delay of a retry needs no feature.
    pub delays: bool,
    /// Groups.
    pub groups: bool,
    /// Dedupe keys, and a queue's `dedupe_window`.
    pub dedupe: bool,
    /// The time to live of a message or a queue, `discard_expired` and `discard_dead_after`.
    pub ttl: bool,
    /// `max_messages`, `max_bytes` and `discard_oldest_when_full`.
    pub caps: bool,
    /// A message's time of delivery.
    pub deliver_at: bool,
    /// Tenants.
    pub tenants: bool,
    /// The limits on leases and the rates, for a queue and for each tenant.
    pub limits: bool,
    /// A message's `replace` and `max_delay`.
    pub replace: bool,
    /// `release_after`.
    pub defer: bool,
    /// `find` and `cancel`.
    pub find: bool,
    /// `queue_names`, `peek`, `discard`, `pause` and `resume`.
    pub operate: bool,
    /// `schedule`, `unschedule` and `schedules`.
    pub schedules: bool,
    /// A queue's `dead_letter_to`.
    pub routing: bool,
    /// A message's count of deliveries, and its last error.
    pub history: bool,
}

impl QueueFeatures {
    /// Every feature, as the engine has.
    pub(crate) const ALL: Self = Self::each(true);
    /// No feature.
    pub const NONE: Self = Self::each(false);

    /// Checks a declaration against the limits, as [`QueueSpec::check`] does, and then refuses as
    /// [`Unsupported`](ErrorKind::Unsupported) a setting that needs a missing feature.
    pub fn check_spec(&self, spec: &QueueSpec) -> Result<()> {
        spec.check()?;
        let set = spec.settings();
        let lacked = first_lacked([
            (!set.dedupe_window.is_zero(), self.dedupe, "dedupe_window", "dedupe"),
            (set.ttl.is_some(), self.ttl, "ttl", "ttl"),
            (set.discard_expired, self.ttl, "discard_expired", "ttl"),
            (set.discard_dead_after.is_some(), self.ttl, "discard_dead_after", "ttl"),
            (set.max_messages.is_some(), self.caps, "max_messages", "caps"),
            (set.max_bytes.is_some(), self.caps, "max_bytes", "caps"),
            (set.discard_oldest_when_full, self.caps, "discard_oldest_when_full", "caps"),
            (set.max_leased.is_some(), self.limits, "max_leased", "limits"),
            (set.max_leased_per_tenant.is_some(), self.limits, "max_leased_per_tenant", "limits"),
            (set.rate_limit.is_some(), self.limits, "rate_limit", "limits"),
            (set.rate_limit_per_tenant.is_some(), self.limits, "rate_limit_per_tenant", "limits"),
            (set.dead_letter_to.is_some(), self.routing, "dead_letter_to", "routing"),
        ]);
        lacked.map_or(Ok(()), |lacked| Err(unsupported(&format!("queue {:?}", set.name), lacked)))
    }

    /// Checks messages against the limits that every store shares, and a store's largest payload. Then
    /// it refuses as [`Unsupported`](ErrorKind::Unsupported) an option that needs a missing feature.
    pub fn check_batch(&self, messages: &[Message<'_>], max_payload_bytes: usize) -> Result<()> {
        Message::check_batch(messages, max_payload_bytes)?;
        let lacked = messages.iter().map(Message::parts).find_map(|parts| {
            first_lacked([
                (parts.priority != 0, self.priorities, "a priority", "priorities"),
                (!parts.delay.is_zero(), self.delays, "a delay", "delays"),
                (parts.group.is_some(), self.groups, "a group", "groups"),
                (parts.dedupe_key.is_some(), self.dedupe, "a dedupe key", "dedupe"),
                (parts.ttl.is_some(), self.ttl, "a time to live", "ttl"),
                (parts.deliver_at.is_some(), self.deliver_at, "a time of delivery", "deliver_at"),
                (parts.tenant.is_some(), self.tenants, "a tenant", "tenants"),
                (parts.replaces, self.replace, "the option to replace", "replace"),
            ])
        });
        lacked.map_or(Ok(()), |lacked| Err(unsupported("a message", lacked)))
    }

    /// Each field, with its name.
    pub(crate) fn by_name(&mut self) -> [(&'static str, &mut bool); 16] {
        [
            ("priorities", &mut self.priorities),
            ("delays", &mut self.delays),
            ("groups", &mut self.groups),
            ("dedupe", &mut self.dedupe),
            ("ttl", &mut self.ttl),
            ("caps", &mut self.caps),
            ("deliver_at", &mut self.deliver_at),
            ("tenants", &mut self.tenants),
            ("limits", &mut self.limits),
            ("replace", &mut self.replace),
            ("defer", &mut self.defer),
            ("find", &mut self.find),
            ("operate", &mut self.operate),
            ("schedules", &mut self.schedules),
            ("routing", &mut self.routing),
            ("history", &mut self.history),
        ]
    }

    const fn each(has: bool) -> Self {
        Self {
            priorities: has,
            delays: has,
            groups: has,
            dedupe: has,
            ttl: has,
            caps: has,
            deliver_at: has,
            tenants: has,
            limits: has,
            replace: has,
            defer: has,
            find: has,
            operate: has,
            schedules: has,
            routing: has,
            history: has,
        }
    }
}

/// Each row is whether an option is used, whether its feature is there, and the names of the two.
fn first_lacked<'a, const N: usize>(
    rows: [(bool, bool, &'a str, &'a str); N],
) -> Option<(&'a str, &'a str)> {
    rows.into_iter().find(|&(used, has, ..)| used && !has).map(|(.., option, name)| (option, name))
}

fn unsupported(subject: &str, (option, feature): (&str, &str)) -> Error {
    let text = format!(
        "{subject} has {option}, but this store lacks the feature {feature:?}; \
         leave it out, or use a store that has the feature"
    );
    Error::new(ErrorKind::Unsupported, text)
}

/// The error for a call that needs `feature`.
pub(crate) fn lacks(feature: &str, call: &str) -> Error {
    let text = format!(
        "this store lacks the feature {feature:?}, which {call} needs; use a store that has it"
    );
    Error::new(ErrorKind::Unsupported, text)
}
