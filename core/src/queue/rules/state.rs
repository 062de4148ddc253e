//! The full state of a message, and the rules by which it changes.

use std::ops::Deref;
use std::sync::Arc;

use super::note;
use super::settings::Rules;
use crate::api::{DeadLetter, Receipt};
use crate::clock::Millis;
use crate::storage::Lazy;

/// The reasons that the engine gives, allocated once.
static MAX_ATTEMPTS: Lazy<Arc<str>> = Lazy::new(|| DeadLetter::MAX_ATTEMPTS.into());
static EXPIRED: Lazy<Arc<str>> = Lazy::new(|| DeadLetter::EXPIRED.into());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Since `at`, or since its enqueue if that is zero.
    Ready,
    /// Until `at`.
    Delayed,
    /// Until `at`.
    Leased,
    /// Since `at`.
    Dead,
}

impl Phase {
    /// When the clock ends this phase of a state with these times. `NEVER` for a dead letter, whose end
    /// the settings decide.
    #[inline]
    pub(crate) fn ends_at(self, at: Millis, expires_at: Millis) -> Millis {
        match self {
            Self::Ready => expires_at,
            Self::Delayed => at.min(expires_at),
            Self::Leased => at,
            Self::Dead => Millis::NEVER,
        }
    }
}

/// A record holds the whole state and not a change to it. So replay keeps the highest `version`, and it
/// does not matter if the others were lost or come out of order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct State<Note = Arc<str>> {
    pub(crate) version: u64,
    pub(crate) phase: Phase,
    pub(crate) at: Millis,
    /// In a record, zero stands for the expiry that the message was enqueued with.
    pub(crate) expires_at: Millis,
    pub(crate) attempts: u32,
    /// The epoch of the last lease in the high half, and how many there have been in the low.
    pub(crate) delivery: u64,
    /// Whether the receipt of that lease is still good.
    pub(crate) has_receipt: bool,
    pub(crate) holds_group: bool,
    /// Whether the [`note`] has the last error too.
    pub(crate) has_error: bool,
    /// Whether it is a dead letter that has yet to move to its queue's `dead_letter_to`.
    pub(crate) is_outbound: bool,
    /// The consumer's name while leased, and the reason once dead.
    pub(crate) note: Option<Note>,
}

impl<Note> State<Note> {
    /// The same state with another note.
    #[inline(always)]
    pub(crate) fn with_note<Other>(&self, note: Option<Other>) -> State<Other> {
        let Self {
            version,
            phase,
            at,
            expires_at,
            attempts,
            delivery,
            has_receipt,
            holds_group,
            has_error,
            is_outbound,
            ..
        } = *self;
        State {
            version,
            phase,
            at,
            expires_at,
            attempts,
            delivery,
            has_receipt,
            holds_group,
            has_error,
            is_outbound,
            note,
        }
    }

    #[inline(always)]
    pub(crate) fn borrowed(&self) -> State<&str>
    where
        Note: Deref<Target = str>,
    {
        self.with_note(self.note.as_deref())
    }
}

/// The `delivery` of a first lease made in `epoch`.
#[inline]
pub(crate) fn first_delivery(epoch: u32) -> u64 {
    u64::from(epoch) << 32 | 1
}

impl State {
    #[inline]
    pub(crate) fn new(deliver_at: Option<Millis>, expires_at: Option<Millis>) -> Self {
        Self {
            version: 0,
            phase: if deliver_at.is_some() { Phase::Delayed } else { Phase::Ready },
            at: deliver_at.unwrap_or_default(),
            expires_at: expires_at.unwrap_or(Millis::NEVER),
            attempts: 0,
            delivery: 0,
            has_receipt: false,
            holds_group: false,
            has_error: false,
            is_outbound: false,
            note: None,
        }
    }

    /// A first lease as the ring or a short record has it, which knows nothing of the expiry.
    pub(crate) fn first_lease(epoch: u32, deadline: Millis, consumer: Option<Arc<str>>) -> Self {
        Self::new(None, Some(Millis(0))).leased(epoch, deadline, consumer)
    }

    /// The consumer's name or the dead letter's reason, and the last error.
    pub(crate) fn texts(&self) -> (Option<&str>, Option<&str>) {
        match self.note.as_deref() {
            Some(note) if self.has_error => note::split(note),
            label => (label, None),
        }
    }

    #[inline]
    pub(crate) fn deliveries(&self) -> u32 {
        self.delivery as u32
    }

    /// The same state with another last error, and no other text.
    pub(crate) fn with_error(&self, error: Option<&str>) -> Self {
        let note = error.filter(|error| !error.is_empty()).map(|error| note::join(None, error));
        Self { has_error: note.is_some(), ..self.with_note(note) }
    }

    #[inline]
    pub(crate) fn accepts(&self, receipt: Receipt) -> bool {
        self.has_receipt && self.delivery == receipt.delivery
    }

    #[inline]
    pub(crate) fn leased(&self, epoch: u32, deadline: Millis, consumer: Option<Arc<str>>) -> Self {
        Self {
            attempts: self.attempts.saturating_add(1),
            delivery: u64::from(epoch) << 32 | u64::from(self.deliveries().wrapping_add(1)),
            has_receipt: true,
            holds_group: true,
            ..self.labelled(Phase::Leased, deadline, consumer)
        }
    }

    #[inline]
    pub(crate) fn extended(&self, deadline: Millis) -> Self {
        self.advanced(Phase::Leased, deadline, self.note.clone())
    }

    /// After an attempt that failed at `now`, with the next one due at `retry_at`.
    pub(crate) fn failed(&self, now: Millis, retry_at: Option<Millis>, rules: &Rules) -> Self {
        if rules.is_last_attempt(self.attempts) {
            return self.dead(now, MAX_ATTEMPTS.clone(), rules);
        }
        self.given_back(now, retry_at)
    }

    pub(crate) fn released(&self, now: Millis, ready_at: Option<Millis>) -> Self {
        Self { attempts: self.attempts.saturating_sub(1), ..self.given_back(now, ready_at) }
    }

    pub(crate) fn dead(&self, now: Millis, reason: Arc<str>, rules: &Rules) -> Self {
        let dead = self.labelled(Phase::Dead, now, Some(reason));
        Self { has_receipt: false, holds_group: false, is_outbound: rules.routes(), ..dead }
    }

    /// For an outbound dead letter that cannot move.
    pub(crate) fn staying(&self) -> Self {
        self.advanced(Phase::Dead, self.at, self.note.clone())
    }

    pub(crate) fn redriven(&self, now: Millis, expires_at: Millis) -> Self {
        Self { attempts: 0, expires_at, has_error: false, ..self.advanced(Phase::Ready, now, None) }
    }

    /// When the clock next changes this state.
    #[inline]
    pub(crate) fn due(&self, rules: &Rules) -> Millis {
        match (self.phase, rules.dead_age_ms) {
            (Phase::Dead, Some(age_ms)) if !self.is_outbound => self.at.plus(age_ms),
            (phase, _) => phase.ends_at(self.at, self.expires_at),
        }
    }

    /// What the clock makes of this state when it is due; `None` if the message is discarded.
    ///
    /// The result depends on the settings alone, not on when anyone looks. So it needs no record:
    /// after a restart the clock does the same again.
    #[inline]
    pub(crate) fn when_due(&self, rules: &Rules) -> Option<Self> {
        match self.phase {
            Phase::Leased if rules.is_last_attempt(self.attempts) => {
                Some(self.dead(self.at, MAX_ATTEMPTS.clone(), rules))
            }
            // The receipt stays good, and an extension takes the lease up again under its old name.
            Phase::Leased => Some(Self {
                expires_at: self.expires_at.max(self.at),
                ..self.advanced(Phase::Ready, self.at, self.note.clone())
            }),
            Phase::Delayed if self.at < self.expires_at => Some(self.next(Phase::Ready, self.at)),
            Phase::Ready | Phase::Delayed if rules.settings().discard_expired => None,
            Phase::Ready | Phase::Delayed => {
                Some(self.dead(self.expires_at, EXPIRED.clone(), rules))
            }
            Phase::Dead => None,
        }
    }

    /// A message that outlived its time to live while leased expires at the moment it comes back.
    fn given_back(&self, now: Millis, retry_at: Option<Millis>) -> Self {
        let phase = if retry_at.is_some() { Phase::Delayed } else { Phase::Ready };
        let next = self.next(phase, retry_at.unwrap_or(now));
        Self { has_receipt: false, expires_at: self.expires_at.max(now), ..next }
    }

    #[inline]
    fn next(&self, phase: Phase, at: Millis) -> Self {
        self.labelled(phase, at, None)
    }

    /// The next version, with `label` as its name or reason. It keeps the last error.
    #[inline]
    fn labelled(&self, phase: Phase, at: Millis, label: Option<Arc<str>>) -> Self {
        let note = match self.has_error {
            true => Some(note::join(label.as_deref(), self.texts().1.unwrap_or_default())),
            false => label,
        };
        self.advanced(phase, at, note)
    }

    #[inline]
    fn advanced(&self, phase: Phase, at: Millis, note: Option<Arc<str>>) -> Self {
        Self {
            version: self.version.saturating_add(1),
            phase,
            at,
            is_outbound: false,
            note,
            ..*self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::QueueSpec;

    #[test]
    fn a_huge_count_of_attempts_saturates() {
        let (now, spec) = (Millis(1), || QueueSpec::new("jobs"));
        let delivery = u64::from(u32::MAX);
        let worn = State { attempts: u32::MAX, delivery, ..State::new(None, None) };
        let leased = worn.leased(7, now, None);
        assert_eq!((leased.attempts, leased.delivery >> 32), (u32::MAX, 7));
        let phase = |spec| leased.failed(now, None, &Rules::new(spec, false)).phase;
        assert_eq!(phase(spec().max_attempts(u32::MAX)), Phase::Dead);
        assert_eq!(phase(spec().unlimited_attempts()), Phase::Ready);
    }
}
