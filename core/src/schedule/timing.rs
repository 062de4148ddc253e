//! When a schedule ticks, and which ticks give a message. All times here are wall times.

use super::spec::{Missed, ScheduleParts, When};
use crate::clock::Millis;
use crate::error::{Error, Result};
use crate::limits;

/// How late a tick of an open engine may be before it counts as missed.
const MISSED_AFTER_MS: u64 = 60_000;
/// How soon a tick that was refused is tried again.
pub(crate) const RETRY_MS: u64 = 1000;

#[derive(Clone)]
pub(crate) enum Timing {
    #[cfg(feature = "cron")]
    Cron(Box<super::cron::LocalCron>),
    Every {
        period_ms: u64,
    },
}

/// What to store for a tick that is due.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Advance {
    pub(crate) gives_message: bool,
    pub(crate) next_at: Millis,
}

impl Timing {
    pub(crate) fn of(parts: &ScheduleParts) -> Result<Self> {
        match (&parts.when, parts.zone.as_deref()) {
            #[cfg(feature = "cron")]
            (When::Cron(text), zone) => {
                super::cron::LocalCron::parse(text, zone).map(|it| Self::Cron(it.into()))
            }
            #[cfg(not(feature = "cron"))]
            (When::Cron(_), _) => Err(Error::new(
                crate::ErrorKind::Unsupported,
                "a cron text needs leaseq's feature \"cron\"; turn it on",
            )),
            (When::Every(period), None) => limits::positive_span("a period", *period)
                .map(|period_ms| Self::Every { period_ms }),
            (When::Every(_), Some(_)) => {
                Err(Error::invalid("it has a zone, but no cron text; leave the zone out"))
            }
        }
    }

    /// The first tick after `time`, or `NEVER`. An interval counts from `origin`, which is no later.
    pub(crate) fn after(&self, time: Millis, origin: Millis) -> Millis {
        match self {
            #[cfg(feature = "cron")]
            Self::Cron(cron) => cron.after(time).unwrap_or(Millis::NEVER),
            Self::Every { period_ms } => time.plus(period_ms - (time.0 - origin.0) % period_ms),
        }
    }

    /// For a `tick` that is no later than `now`.
    pub(crate) fn advance(
        &self,
        tick: Millis,
        missed: Missed,
        was_refused: bool,
        opened_at: Millis,
        now: Millis,
    ) -> Advance {
        // The wall clock may have stepped back since the open.
        let missed_before = Millis(now.0.saturating_sub(MISSED_AFTER_MS)).max(opened_at.min(now));
        let (gives_message, after) = match missed {
            Missed::Skip if tick < missed_before => (false, Millis(missed_before.0 - 1)),
            Missed::Skip | Missed::One if tick < missed_before || was_refused => (true, now),
            Missed::Skip | Missed::One | Missed::All => (true, tick),
        };
        Advance { gives_message, next_at: self.after(after, tick) }
    }
}
