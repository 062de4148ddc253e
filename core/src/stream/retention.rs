//! Letting go of old events.
//!
//! That happens in memory, and costs an append no record: replay applies the same limits. The floor
//! is written down only before the limits change, and before the events below it leave the disk.
//!
//! However many events go, the new floor is found by a search, and upkeep frees their entries.

use parking_lot::MutexGuard;

use super::history::Edge;
use super::record::{self, StreamRecord};
use super::{Contents, StreamState};
use crate::call::Step;
use crate::clock::{Millis, span_ms};
use crate::error::Result;
use crate::log::SpaceClass;
use crate::sync::shim::pin;

impl StreamState {
    /// Applies retention, and writes the floor down if it has moved.
    pub(super) fn log_floor(&self) -> Step<()> {
        let mut contents = self.lock_now()?;
        if contents.history.floor.seq > contents.logged_floor.0 {
            self.write_floor(&mut contents)?;
        }
        Ok(())
    }

    /// No [`log_floor`](Self::log_floor) before this time frees anything, unless the stream changes first. It may
    /// be early, as after an open, and that call then makes it exact.
    pub(crate) fn next_tidy(&self) -> Option<Millis> {
        let contents = self.lock().ok()?;
        let Contents { history, logged_floor, .. } = &*contents;
        if history.floor.seq > logged_floor.0 {
            return Some(Millis(0));
        }
        let age_ms = contents.max_age_ms().filter(|_| history.floor.seq < history.written.seq)?;
        Some(history.oldest_time.plus(age_ms))
    }

    pub(super) fn write_floor(&self, contents: &mut Contents) -> Step<()> {
        let floor = contents.history.id_of(contents.history.floor.seq);
        contents.logged_floor =
            (floor.seq, self.write(SpaceClass::Free, StreamRecord::Trimmed(floor))?);
        Ok(())
    }

    /// Removes the events that do not fit.
    #[inline]
    pub(super) fn trim_to_size(&self, contents: &mut Contents) {
        if let Some(floor) = contents.floor_by_size() {
            self.raise_floor(contents, floor);
        }
    }

    /// Locks the stream, and lets go of what has grown too old.
    pub(super) fn lock_now(&self) -> Result<MutexGuard<'_, Contents>> {
        let mut contents = self.lock()?;
        while let Some(age_ms) = contents.max_age_ms()
            && let Some(cutoff) = self.log.time.now().millis().0.checked_sub(age_ms).map(Millis)
            && cutoff >= contents.history.oldest_time
        {
            let expired = self.last_until(&mut contents, cutoff)?;
            let oldest_time = self.time_after(&mut contents, expired)?;
            // Both calls unlock, and a declaration may have loosened the limit meanwhile.
            if contents.max_age_ms() == Some(age_ms) {
                let history = &mut contents.history;
                history.oldest_time = history.oldest_time.max(oldest_time.unwrap_or_default());
                let floor = history.edge(expired.max(history.floor.seq));
                self.raise_floor(&mut contents, floor);
                break;
            }
        }
        Ok(contents)
    }

    #[inline]
    fn raise_floor(&self, contents: &mut Contents, floor: Edge) {
        if let Some(entries) = contents.history.raise_floor(floor) {
            self.log.trash.put(entries);
        }
        if let Some(recent) = self.recent.get() {
            recent.set_floor(floor.seq);
        }
    }

    /// The last visible event whose time is `cutoff` or earlier, or else the floor. It gallops from the
    /// floor, so that the cost follows the logarithm of how many have expired.
    fn last_until(&self, contents: &mut MutexGuard<'_, Contents>, cutoff: Millis) -> Result<u64> {
        let (mut expired, mut at_most, mut stride) = (0, contents.history.visible.seq, 1_u64);
        loop {
            // Another call may have raised the floor while this one read a record.
            expired = expired.max(contents.history.floor.seq);
            if expired >= at_most {
                return Ok(expired);
            }
            let probe = expired + stride.min((at_most - expired).div_ceil(2));
            match self.time_after(contents, probe - 1)? {
                Some(time) if time <= cutoff => {
                    (expired, stride) = (probe, stride.saturating_mul(2));
                }
                _ => at_most = probe - 1,
            }
        }
    }

    /// The time of the event after `seq`. That is in its record alone, which may have to come from the
    /// disk, so the stream is unlocked while it is read.
    fn time_after(
        &self,
        contents: &mut MutexGuard<'_, Contents>,
        seq: u64,
    ) -> Result<Option<Millis>> {
        let (guard, next) = (pin(), contents.history.index.after(seq).next());
        let Some(place) = next.and_then(|(_, entry)| self.log.locate(entry.position, &guard))
        else {
            return Ok(None);
        };
        let time = MutexGuard::unlocked(contents, || {
            match record::decode(&place.read_unverified().filter(|record| record.is_intact())?)? {
                StreamRecord::Event { time, .. } => Some(time),
                _ => None,
            }
        });
        self.enter(contents).map(|()| time)
    }
}

impl Contents {
    #[inline]
    pub(super) fn max_age_ms(&self) -> Option<u64> {
        self.spec.settings().max_age.map(span_ms)
    }

    /// The floor that `max_bytes` asks for, if it is higher.
    #[inline]
    pub(super) fn floor_by_size(&self) -> Option<Edge> {
        self.history.floor_within(self.spec.settings().max_bytes?)
    }
}
