//! The instants at which a cron text matches a zone's local time.

use croner::Cron;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::clock::Millis;
use crate::error::{Error, Result};
use crate::limits::{self, LABEL_BYTES, cut};

#[derive(Clone)]
pub(crate) struct LocalCron {
    cron: Cron,
    zone: TimeZone,
}

impl LocalCron {
    pub(super) fn parse(text: &str, zone: Option<&str>) -> Result<Self> {
        limits::at_most("a cron text", text.len(), LABEL_BYTES, "bytes")?;
        let cron = text.parse().map_err(|error: croner::CronError| {
            let cause = error.to_string();
            Error::invalid(format!(
                "the cron text {text:?} cannot be read ({}); its fields are minute 0-59, hour 0-23, day 1-31, month and weekday, as in \"30 3 * * MON-FRI\"",
                cause.trim_end_matches('.').escape_debug()
            ))
        })?;
        let zone = zone.map_or(Ok(TimeZone::UTC), |name| {
            let known = (name.len() <= LABEL_BYTES).then(|| TimeZone::get(name).ok()).flatten();
            known.filter(|zone| !zone.is_unknown()).ok_or_else(|| {
                let name = cut(name, LABEL_BYTES);
                Error::invalid(format!(
                    "the time zone {name:?} is unknown; use a name such as \"Europe/Berlin\""
                ))
            })
        })?;
        let this = Self { cron, zone };
        let never = || Error::invalid(format!("the cron text {text:?} matches no date"));
        this.after(Millis(0)).map(|_| this).ok_or_else(never)
    }

    pub(super) fn after(&self, time: Millis) -> Option<Millis> {
        let time = Timestamp::from_second((time.0 / 1000) as i64).ok()?;
        let mut local = self.zone.to_datetime(time);
        loop {
            local = self.cron.find_next_occurrence(&local, false).ok()?;
            // In the second pass of a repeated hour, the next matches had their instants in the first.
            if let Some(instant) = Some(self.first_instant_of(local)?).filter(|&it| it > time) {
                return Some(Millis(instant.as_millisecond() as u64))
                    .filter(|&it| it < Millis::NEVER);
            }
        }
    }

    /// For a time that is skipped, the end of the gap.
    fn first_instant_of(&self, local: DateTime) -> Option<Timestamp> {
        match self.zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => offset.to_timestamp(local).ok(),
            AmbiguousOffset::Gap { after, .. } => {
                Some(self.zone.following(after.to_timestamp(local).ok()?).next()?.timestamp())
            }
        }
    }
}
