//! Letting go of old events.
//!
//! An append does none of it. Whoever reads, counts or tidies the stream first raises the floor to where the limits
//! put it. That happens in memory, and costs no record: replay applies the same limits. The floor is written down
//! only before the limits change, and before the events below it leave the disk.
//!
//! However many events go, a search finds the run in which the floor lies, and upkeep frees the runs before it.

use super::history::Edge;
use super::index::{Point, Walk};
use super::record::StreamRecord;
use super::{Contents, StreamState};
use crate::call::Step;
use crate::clock::{Millis, span_ms};
use crate::error::Result;
use crate::log::SpaceClass;
use crate::sync::locks::MutexGuard;
use crate::sync::shim::pin;

/// Which events the limits remove, as of one moment.
#[derive(Clone, Copy)]
struct Outdated {
    /// An open may leave a run that begins before the floor which the log has.
    logged_floor: u64,
    tip: Edge,
    /// This and the next are the stream's limits.
    max_bytes: Option<u64>,
    max_age_ms: Option<u64>,
    now: Millis,
}

impl Outdated {
    fn has(self, Point { seq, bytes, time, .. }: Point) -> bool {
        let is_too_much = |max| seq < self.tip.seq && self.tip.bytes.saturating_sub(bytes) > max;
        let is_too_old = |age_ms| seq <= self.tip.seq && time.plus(age_ms) <= self.now;
        seq <= self.logged_floor
            || self.max_bytes.is_some_and(is_too_much)
            || self.max_age_ms.is_some_and(is_too_old)
    }
}

impl StreamState {
    /// Applies retention, and writes the floor down if it has moved.
    pub(super) fn log_floor(&self) -> Step<()> {
        let mut contents = self.lock_now()?;
        if contents.history.floor.seq > contents.logged_floor.0 {
            let at = self.write(SpaceClass::Free, contents.floor_record())?;
            contents.logged_floor = (contents.history.floor.seq, at);
        }
        Ok(())
    }

    /// No [`log_floor`](Self::log_floor) before this time frees anything, unless the stream changes first. It may
    /// be early, as after an open, and that call then makes it exact.
    pub(crate) fn next_tidy(&self) -> Option<Millis> {
        let contents = self.lock().ok()?;
        let Contents { history, logged_floor, .. } = &*contents;
        if history.floor.seq > logged_floor.0 || contents.outdated(|| Millis(0)).is_some() {
            return Some(Millis(0));
        }
        let age_ms = contents.max_age_ms().filter(|_| history.floor.seq < history.written.seq);
        let aged = age_ms.map(|age_ms| history.oldest_time.plus(age_ms));
        aged.into_iter().chain(contents.keys.next_end(contents.window_ms())).min()
    }

    /// Locks the stream, and lets go of what its limits remove.
    pub(super) fn lock_now(&self) -> Result<MutexGuard<'_, Contents>> {
        Ok(self.lock_at(|| self.log.time.now().millis())?.0)
    }

    /// As `lock_now`, with the ages at `now`. It unlocks while it reads records, so it returns the tip up to which the
    /// events fit: more may have come since.
    pub(super) fn lock_at(
        &self,
        now: impl Fn() -> Millis,
    ) -> Result<(MutexGuard<'_, Contents>, Edge)> {
        let mut contents = self.lock()?;
        loop {
            let tip = contents.history.visible;
            let Some(outdated) = contents.outdated(&now) else { return Ok((contents, tip)) };
            if self.trim(&mut contents, outdated)? {
                return Ok((contents, tip));
            }
        }
    }

    /// False if a declaration has changed the limits meanwhile.
    fn trim(&self, contents: &mut MutexGuard<'_, Contents>, outdated: Outdated) -> Result<bool> {
        loop {
            if let Some(end) = contents.history.index.last_passed(|end| outdated.has(end)) {
                self.raise_floor(contents, Edge { seq: end.seq, bytes: end.bytes });
            }
            let Some(mut walk) = contents.history.index.after(0).next() else { return Ok(true) };
            let first = walk.seq;
            let oldest = self.pass_unlocked(contents, &mut walk, |point| outdated.has(point))?;
            if (contents.max_bytes(), contents.max_age_ms())
                != (outdated.max_bytes, outdated.max_age_ms)
            {
                return Ok(false);
            }
            if !contents.history.index.cut(&walk) {
                continue;
            }
            if walk.seq > first {
                self.raise_floor(contents, Edge { seq: walk.seq - 1, bytes: walk.bytes });
            }
            let history = &mut contents.history;
            // The record's checksum was not checked, and a damaged time far ahead would end all ageing.
            let time = oldest.map_or(Millis(0), |it| it.time.min(history.newest_time));
            history.oldest_time = history.oldest_time.max(time);
            // A damaged header holds the floor back until all of its run is outdated.
            if !walk.is_over() {
                return Ok(true);
            }
        }
    }

    /// As [`Walk::pass_while`]. The records may have to come from the disk, so the stream is unlocked meanwhile.
    pub(super) fn pass_unlocked(
        &self,
        contents: &mut MutexGuard<'_, Contents>,
        walk: &mut Walk,
        is_passed: impl Fn(Point) -> bool,
    ) -> Result<Option<Point>> {
        let guard = pin();
        let place = self.log.locate(walk.position, &guard);
        let stop = MutexGuard::unlocked(contents, || walk.pass_while(place?, is_passed));
        self.enter(contents).map(|()| stop.map(|found| found.entry.point))
    }

    fn raise_floor(&self, contents: &mut Contents, floor: Edge) {
        if let Some(runs) = contents.history.raise_floor(floor) {
            self.log.trash.put(runs);
        }
        self.publish_floor(contents);
    }

    /// Tells the followers which events the limit on size may have removed. Follows each change to that.
    #[inline]
    pub(super) fn publish_floor(&self, contents: &Contents) {
        if let Some(recent) = self.recent.get() {
            recent.set_floor(contents.floor_bound());
        }
    }
}

impl Contents {
    #[inline]
    pub(super) fn max_age_ms(&self) -> Option<u64> {
        self.spec.settings().max_age.map(span_ms)
    }

    #[inline]
    fn max_bytes(&self) -> Option<u64> {
        self.spec.settings().max_bytes
    }

    /// An event that lies past this in both fields is held, whatever `max_bytes` has yet to remove.
    #[inline]
    pub(super) fn floor_bound(&self) -> Edge {
        let (floor, tip) = (self.history.floor, self.history.visible);
        let bytes = self.max_bytes().map_or(0, |max| tip.bytes.saturating_sub(max));
        Edge { seq: floor.seq, bytes }
    }

    pub(super) fn floor_record(&self) -> StreamRecord<'static> {
        let (id, wall_time) =
            (self.history.id_of(self.history.floor.seq), self.history.newest_wall_time);
        StreamRecord::Trimmed { id, wall_time }
    }

    /// `None` if no event is.
    #[inline]
    fn outdated(&self, now: impl FnOnce() -> Millis) -> Option<Outdated> {
        let (history, max_age_ms) = (&self.history, self.max_age_ms());
        let outdated = Outdated {
            logged_floor: self.logged_floor.0,
            tip: history.visible,
            max_bytes: self.max_bytes(),
            max_age_ms,
            now: max_age_ms.map_or(Millis(0), |_| now()),
        };
        let (seq, bytes, time) = (history.floor.seq + 1, history.floor.bytes, history.oldest_time);
        outdated.has(Point { seq, bytes, time, wall_time: time }).then_some(outdated)
    }
}
