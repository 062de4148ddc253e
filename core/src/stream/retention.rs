//! Letting go of old events.
//!
//! That happens in memory, and costs an append no record: replay applies the same limits. The floor
//! is written down only before the limits change, and before the events below it leave the disk.

use super::record::{self, Fact};
use super::{Contents, StreamState};
use crate::clock::{Millis, span_ms};
use crate::log::{Log, Need};
use crate::queue::Step;
use crate::sync::shim::pin;

impl StreamState {
    /// Applies retention, and writes the floor down if it has moved.
    pub(crate) fn tidy(&self) -> Step<()> {
        let mut contents = self.lock_now()?;
        if contents.history.floor.seq > contents.logged_floor.0 {
            self.write_floor(&mut contents)?;
        }
        Ok(())
    }

    /// The log needs no event up to this one.
    pub(crate) fn logged_floor(&self) -> u64 {
        self.contents.lock().logged_floor.0
    }

    pub(super) fn write_floor(&self, contents: &mut Contents) -> Step<()> {
        let floor = contents.history.mark(contents.history.floor.seq);
        contents.logged_floor = (floor.seq, self.write(Need::Free, Fact::Trimmed(floor))?);
        Ok(())
    }
}

impl Contents {
    #[inline]
    pub(super) fn trim_to_size(&mut self) {
        if let Some(max_bytes) = self.spec.settings().max_bytes {
            self.history.trim_to_bytes(max_bytes);
        }
    }

    /// Removes the events that have reached their age. Their times are in their records alone.
    pub(super) fn expire(&mut self, log: &Log) {
        let Some(age) = self.spec.settings().max_age else { return };
        let history = &mut self.history;
        let cutoff = log.time.now().millis().0.checked_sub(span_ms(age)).map(Millis);
        let Some(cutoff) = cutoff.filter(|&cutoff| cutoff >= history.oldest_time) else { return };
        let guard = pin();
        let time_after = |seq: u64| {
            let (_, entry) = history.index.after(seq).next()?;
            let record = log.glance(entry.position, &guard).filter(|record| record.is_intact())?;
            let Fact::Event { time, .. } = record::decode(&record)? else { return None };
            Some(time)
        };
        // Gallops from the floor, so that the cost follows how much has expired.
        let (mut expired, mut at_most, mut stride) = (history.floor.seq, history.shown.seq, 1_u64);
        while expired < at_most {
            let probe = expired + stride.min((at_most - expired).div_ceil(2));
            match time_after(probe - 1) {
                Some(time) if time <= cutoff => {
                    (expired, stride) = (probe, stride.saturating_mul(2))
                }
                _ => at_most = probe - 1,
            }
        }
        history.oldest_time = time_after(expired).unwrap_or(history.oldest_time);
        history.trim_through(expired);
    }
}
