//! One message's state, and what calls and time do to it.

use bytes::Bytes;

use super::heads::{Head, damaged};
use super::layout::{Id, Layout, Prefix, Rank, TenantLabel};
use crate::api::attributes::{Attributes, HeadNotes};
use crate::api::{DeadLetter, QueueSettings, Receipt, StoredMessage};
use crate::clock::{Millis, span_ms};
use crate::document::port::{Document, Stamp};
use crate::error::Result;

/// When a new message of a group or a tenant is due. It is stored as delayed until then, so that an enqueue never
/// touches their documents, and whoever next looks at the timers lets it in.
pub(super) const AT_ONCE: Millis = Millis(0);

/// Tells one delivery from every other: what the take stamped the message with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct LeaseToken {
    pub(super) version: i64,
    pub(super) deadline: Millis,
}

impl LeaseToken {
    pub(super) fn of(receipt: Receipt) -> Self {
        Self { version: receipt.issuer as i64, deadline: Millis(receipt.delivery) }
    }

    pub(super) fn to_u128(self) -> u128 {
        u128::from(self.version as u64) << 64 | u128::from(self.deadline.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    Ready,
    /// Ready, but behind the lead of its group.
    Parked,
    Delayed {
        until: Millis,
    },
    Leased {
        until: Millis,
    },
    Dead {
        since: Millis,
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct MessageHead {
    pub(super) priority: u8,
    pub(super) enqueued_at: Millis,
    pub(super) notes: HeadNotes,
    pub(super) ttl_ms: Option<u64>,
    pub(super) expires_at: Millis,
    pub(super) attempts: u32,
    /// Whether it has been leased since its enqueue or its last redrive. If so, it stays its group's lead.
    pub(super) was_delivered: bool,
    /// The token of the one receipt that is good. A lapse keeps it, so a late ack succeeds until the
    /// message is leased again.
    pub(super) token: Option<LeaseToken>,
    pub(super) phase: Phase,
    /// Its group, dedupe key, tenant and headers, and the start of its run if it replaces.
    pub(super) attributes: Bytes,
}

impl MessageHead {
    pub(super) fn has_group(&self) -> bool {
        Attributes(&self.attributes).group().is_some()
    }

    /// As keys and orders name it.
    pub(super) fn group(&self) -> Option<String> {
        Attributes(&self.attributes).group().map(|name| self.tenant_label().group(name))
    }

    pub(super) fn tenant(&self) -> Option<&str> {
        Attributes(&self.attributes).tenant()
    }

    pub(super) fn tenant_label(&self) -> TenantLabel {
        TenantLabel::of(self.tenant())
    }

    /// When its run of replacements began, unless it has been delivered since or is dead.
    pub(super) fn run_began_at(&self) -> Option<Millis> {
        let began_at = Attributes(&self.attributes).run_began_at().unwrap_or(self.enqueued_at);
        (self.is_waiting() && !self.was_delivered && !self.notes.has_run_ended).then_some(began_at)
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Parked | Phase::Delayed { .. })
    }

    /// Whether it has a lease that has not lapsed.
    pub(super) fn is_running(&self, now: Millis) -> bool {
        matches!(self.phase, Phase::Leased { until } if now < until)
    }

    pub(super) fn is_leased(&self) -> bool {
        matches!(self.phase, Phase::Leased { .. })
    }

    pub(super) fn dedupe_key(&self) -> Option<&str> {
        Attributes(&self.attributes).dedupe_key()
    }

    /// Whether its group, if it has one, waits for it.
    pub(super) fn is_lead(&self) -> bool {
        self.was_delivered || self.phase == Phase::Ready
    }

    pub(super) fn is_dead(&self) -> bool {
        matches!(self.phase, Phase::Dead { .. })
    }

    /// Applies what is due by `now`: a lease's lapse, a delay's end, expiry, and a dead letter's age
    /// limit. `None` if that discards the message.
    pub(super) fn at(mut self, now: Millis, settings: &QueueSettings) -> Option<Self> {
        match self.phase {
            Phase::Leased { until } if until <= now => self.fail(until, until, settings),
            _ => {}
        }
        if let Phase::Delayed { until } = self.phase
            && until <= now
        {
            self.notes.ready_at = (until != AT_ONCE).then_some(until);
            let is_behind = self.has_group() && !self.was_delivered;
            self.phase = if is_behind { Phase::Parked } else { Phase::Ready };
        }
        if self.is_waiting() && self.expires_at <= now {
            if settings.discard_expired {
                return None;
            }
            self.dead_letter(self.expires_at, DeadLetter::EXPIRED);
        }
        match (&self.phase, settings.discard_dead_after) {
            (Phase::Dead { since, .. }, Some(age)) if since.plus(span_ms(age)) <= now => None,
            _ => Some(self),
        }
    }

    pub(super) fn lease(&mut self, token: LeaseToken) {
        (self.phase, self.token) = (Phase::Leased { until: token.deadline }, Some(token));
        (self.attempts, self.was_delivered) = (self.attempts.saturating_add(1), true);
    }

    pub(super) fn fail(&mut self, at: Millis, retry_at: Millis, settings: &QueueSettings) {
        match settings.max_attempts {
            Some(most) if self.attempts >= most => self.dead_letter(at, DeadLetter::MAX_ATTEMPTS),
            _ => self.requeue(at, retry_at),
        }
    }

    /// A running lease may outlast the time to live, so the message expires no earlier than `at`.
    pub(super) fn requeue(&mut self, at: Millis, until: Millis) {
        (self.phase, self.expires_at) = (Phase::Delayed { until }, self.expires_at.max(at));
    }

    pub(super) fn dead_letter(&mut self, since: Millis, reason: &str) {
        self.phase = Phase::Dead { since, reason: reason.to_owned() };
        self.notes.has_run_ended |= self.was_delivered && self.dedupe_key().is_some();
        (self.token, self.was_delivered) = (None, false);
    }

    pub(super) fn redrive(&mut self, now: Millis) {
        (self.phase, self.attempts) = (Phase::Delayed { until: now }, 0);
        self.expires_at = self.ttl_ms.map_or(Millis::NEVER, |ttl_ms| now.plus(ttl_ms));
    }

    /// Where the indexes list it.
    pub(super) fn stamp(&self, layout: Layout<'_>, id: Id, version: i64) -> Stamp {
        let rank = Rank::new(self.priority, id);
        let (order, prefix, time) = match self.phase {
            Phase::Ready => {
                (rank.within(layout.ready_of(&self.tenant_label())), Prefix::DUE, self.expires_at)
            }
            Phase::Parked => (
                rank.within(layout.parked_in(&self.group().unwrap_or_default())),
                Prefix::DUE,
                self.expires_at,
            ),
            Phase::Delayed { until } => {
                let time = until.min(self.expires_at);
                (layout.delayed(rank, time), Prefix::DUE, time)
            }
            Phase::Leased { until } => (layout.leased(&self.tenant_label()), Prefix::DUE, until),
            Phase::Dead { since, .. } => (layout.by_id(Prefix::DEAD, id), Prefix::DIED, since),
        };
        let timer = (time != Millis::NEVER).then(|| layout.timer(prefix, time, id));
        Stamp { version, order: Some(order), timer }
    }
}

/// A message as the store had it.
#[derive(Clone, Debug)]
pub(super) struct MessageDocument {
    pub(super) id: Id,
    pub(super) version: i64,
    pub(super) head: MessageHead,
}

impl MessageDocument {
    /// The stamp that a receive's take sets. A take cannot change a head, so `decode` reads a ready head
    /// under this stamp as leased.
    pub(super) fn lease_stamp(
        layout: Layout<'_>,
        tenant: &TenantLabel,
        token: LeaseToken,
    ) -> Stamp {
        Stamp {
            version: token.version,
            order: Some(layout.leased(tenant)),
            timer: Some(layout.by_time(Prefix::DUE, token.deadline)),
        }
    }

    pub(super) fn decode(layout: Layout<'_>, document: &Document) -> Result<Self> {
        let Stamp { version, ref order, ref timer } = document.stamp;
        let mut head = MessageHead::decode(document)?;
        let number = |prefix, value: Option<&String>| {
            value
                .and_then(|value| layout.number(prefix, value))
                .ok_or_else(|| damaged(&document.key))
        };
        if head.phase == Phase::Ready && *order == Some(layout.leased(&head.tenant_label())) {
            let deadline = Millis(number(Prefix::DUE, timer.as_ref())?).min(Millis::NEVER);
            head.lease(LeaseToken { version, deadline });
        }
        let id = Id(number(Prefix::MESSAGE, Some(&document.key))?);
        if layout.message(id) != document.key {
            return Err(damaged(&document.key));
        }
        Ok(Self { id, version, head })
    }

    pub(super) fn rank(&self) -> Rank {
        Rank::new(self.head.priority, self.id)
    }

    pub(super) fn message(&self, payload: Bytes) -> StoredMessage {
        let MessageHead { attributes, enqueued_at, priority, .. } = &self.head;
        StoredMessage {
            id: self.id.public(),
            payload,
            attributes: (!attributes.is_empty()).then(|| attributes.clone()),
            enqueued_at: *enqueued_at,
            priority: (*priority).into(),
        }
    }
}
