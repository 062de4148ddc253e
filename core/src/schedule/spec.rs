//! A schedule, as users give it and get it back.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use super::record;
use super::timing::Timing;
use crate::api::Message;
use crate::clock::Millis;
use crate::error::{Error, Result, within};
use crate::limits;

/// A message to enqueue at each tick of a cron text or an interval. [`Engine::schedule`](crate::Engine::schedule)
/// has an example.
#[derive(Clone, Debug)]
#[must_use]
pub struct Schedule(pub(super) ScheduleParts);

/// What a [`Schedule`] holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScheduleParts {
    /// Its name, which has the form of a queue's.
    pub name: String,
    /// Where its messages go.
    pub queue: String,
    /// What each tick enqueues.
    pub message: Message<'static>,
    /// When it ticks.
    pub when: When,
    /// The time zone of a cron text, if not UTC.
    pub zone: Option<String>,
    /// What becomes of missed ticks.
    pub missed: Missed,
}

/// When a [`Schedule`] ticks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum When {
    /// At the local times that a cron text matches: minute, hour, day of the month, month and day of the week, with
    /// seconds before them if there are six. `@daily` and its like work too.
    ///
    /// A time that a change of the zone's offset skips ticks right after the gap. One that repeats ticks once.
    Cron(String),
    /// After each such period, counted from when the schedule was first set.
    Every(Duration),
}

/// What becomes of the ticks that pass while the engine is closed, or while their queue refuses them. A tick is also
/// missed once an open engine is a minute late for it, as after a suspend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missed {
    /// They give no message, unless the first is stored within its minute after all.
    Skip,
    /// Together they give one.
    #[default]
    One,
    /// Each gives one.
    All,
}

/// A schedule that has been set, and where it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scheduled {
    /// What was set.
    pub schedule: Schedule,
    /// Its next tick, which lies in the past while it is owed. `None` if its cron text has no more.
    pub next_at: Option<SystemTime>,
    /// Why it cannot tick, as when its queue is full or gone. It is tried again each second.
    pub error: Option<String>,
}

impl Schedule {
    /// The header in which each message names its schedule.
    pub const NAME_HEADER: &str = "leaseq-schedule";
    /// The header with the time at which its tick was due, in decimal milliseconds since 1970.
    pub const TICK_HEADER: &str = "leaseq-tick";

    /// A schedule that enqueues `message` on `queue`. A borrowed payload is copied.
    pub fn new<'a>(
        name: impl Into<String>,
        when: When,
        queue: impl Into<String>,
        message: impl Into<Message<'a>>,
    ) -> Self {
        let (name, queue, message) = (name.into(), queue.into(), message.into().into_owned());
        Self(ScheduleParts { name, queue, message, when, zone: None, missed: Missed::One })
    }

    /// Reads the cron text in this zone, such as `Europe/Berlin`, and not in UTC.
    pub fn zone(self, zone: impl Into<String>) -> Self {
        Self(ScheduleParts { zone: Some(zone.into()), ..self.0 })
    }

    /// Says what becomes of missed ticks.
    pub fn missed(self, missed: Missed) -> Self {
        Self(ScheduleParts { missed, ..self.0 })
    }

    /// The schedule's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// All that it holds.
    pub fn parts(&self) -> &ScheduleParts {
        &self.0
    }

    /// Checks the names, the timing and the message against the limits that every store shares.
    pub fn check(&self) -> Result<()> {
        self.checked(limits::BATCH_BYTES).map(drop)
    }

    pub(crate) fn checked(&self, max_payload_bytes: usize) -> Result<Timing> {
        limits::name("schedule", self.name())?;
        let check = || {
            limits::name("queue", &self.0.queue)?;
            if self.0.message.parts().deliver_at.is_some() {
                return Err(Error::invalid(
                    "its message has a time of delivery; give it a delay, or neither",
                ));
            }
            Message::check_batch(&[self.message_for(Millis::NEVER)], max_payload_bytes)?;
            Timing::of(&self.0)
        };
        check().map_err(|error| self.named(error))
    }

    pub(crate) fn named(&self, error: Error) -> Error {
        within(format_args!("schedule {:?}", self.name()), error)
    }

    /// Its next tick when it is set at `now`. It keeps that of an `old` one of its name which has the same timing.
    pub(crate) fn next_when_set(
        &self,
        timing: &Timing,
        old: Option<(&Self, Millis)>,
        now: Millis,
    ) -> Result<Millis> {
        let first_at = timing.after(now, now);
        if first_at == Millis::NEVER {
            return Err(self.named(Error::invalid("its cron text matches no time to come")));
        }
        let alike =
            old.filter(|(old, _)| (&old.0.when, &old.0.zone) == (&self.0.when, &self.0.zone));
        Ok(alike.map_or(first_at, |(_, next_at)| next_at))
    }

    pub(crate) fn message_for(&self, tick: Millis) -> Message<'static> {
        let message = self.0.message.clone().header(Self::NAME_HEADER, self.name());
        message.header(Self::TICK_HEADER, tick.0.to_string())
    }
}

impl When {
    /// A [`When::Cron`].
    pub fn cron(text: impl Into<String>) -> Self {
        Self::Cron(text.into())
    }

    /// Its cron text, or else its period.
    pub fn parts(&self) -> (Option<&str>, Option<Duration>) {
        match self {
            Self::Cron(text) => (Some(text), None),
            Self::Every(period) => (None, Some(*period)),
        }
    }
}

impl Missed {
    /// In the order of their numbers in the log.
    pub(super) const EACH: [Self; 3] = [Self::Skip, Self::One, Self::All];

    /// `skip`, `one` or `all`, which `parse` reads.
    pub fn name(self) -> &'static str {
        ["skip", "one", "all"][self as usize]
    }
}

impl FromStr for Missed {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || {
            Error::invalid(format!(
                "{:?} is no rule for missed ticks; use skip, one or all",
                limits::cut(text, 80)
            ))
        };
        Self::EACH.into_iter().find(|missed| missed.name() == text).ok_or_else(unknown)
    }
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
            && record::encode(self, Millis(0)) == record::encode(other, Millis(0))
    }
}

impl Eq for Schedule {}
