//! The dedupe keys of a stream's latest events.
//!
//! A key has no record of its own: it is in its event, and an open reads the events that lie within the window.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::{EventId, StoredEvent};
use super::{Contents, StreamState};
use crate::call::{Stall, Step};
use crate::clock::{Millis, span_ms};
use crate::log::Log;
use crate::sync::locks::MutexGuard;
use crate::sync::shim::pin;

/// How many keys upkeep forgets under one hold of the lock.
const SWEEP_KEYS: usize = 512;

#[derive(Default)]
pub(super) struct Keys {
    holders: BTreeMap<Arc<str>, (EventId, Millis)>,
    /// The same keys by sequence, which is the order of their times too.
    by_seq: BTreeMap<u64, (Arc<str>, Millis)>,
}

impl Keys {
    pub(super) fn len(&self) -> usize {
        self.holders.len()
    }

    /// The event that has `key`, if its window is open at `now`.
    pub(super) fn holder(&self, key: &str, window_ms: u64, now: Millis) -> Option<EventId> {
        self.holders.get(key).filter(|(_, time)| now < time.plus(window_ms)).map(|held| held.0)
    }

    /// Takes in the key of the newest event. It forgets two for each, so that appends keep ahead without upkeep.
    pub(super) fn add(&mut self, event: &StoredEvent<'_>, window_ms: u64) {
        let Some(key) = event.dedupe_key().map(Arc::<str>::from) else { return };
        self.sweep(2, window_ms, event.time);
        if let Some((earlier, _)) = self.holders.insert(key.clone(), (event.id, event.time)) {
            self.by_seq.remove(&earlier.seq);
        }
        self.by_seq.insert(event.id.seq, (key, event.time));
    }

    /// When the first window ends.
    pub(super) fn next_end(&self, window_ms: u64) -> Option<Millis> {
        self.by_seq.first_key_value().map(|(_, (_, time))| time.plus(window_ms))
    }

    /// Forgets up to `most` keys whose windows have ended. False if more may be left.
    fn sweep(&mut self, most: usize, window_ms: u64, now: Millis) -> bool {
        for _ in 0..most {
            let oldest = self.by_seq.first_entry();
            let Some(ended) = oldest.filter(|it| it.get().1.plus(window_ms) <= now) else {
                return true;
            };
            self.holders.remove(&ended.remove().0);
        }
        false
    }
}

impl StreamState {
    pub(super) fn sweep_keys(&self) -> Step<()> {
        let mut contents = self.lock()?;
        let (window_ms, now) = (contents.window_ms(), self.log.time.now().millis());
        if contents.keys.sweep(SWEEP_KEYS, window_ms, now) {
            return Ok(());
        }
        MutexGuard::unlock_fair(contents);
        Err(Stall::Yield)
    }
}

impl Contents {
    pub(super) fn window_ms(&self) -> u64 {
        span_ms(self.spec.settings().dedupe_window)
    }

    /// For an open: reads the keys whose windows have not ended. No event after `keyed_time` has one.
    pub(super) fn recall_keys(&mut self, keyed_time: Millis, log: &Log) {
        let (window_ms, now, guard) = (self.window_ms(), log.time.now().millis(), pin());
        let has_ended = |time: Millis| time.plus(window_ms) <= now;
        if has_ended(keyed_time) {
            return;
        }
        let index = &self.history.index;
        let passed = index.last_passed(|end| has_ended(end.time)).map_or(0, |end| end.seq);
        for mut walk in index.after(passed) {
            let Some(place) = log.locate(walk.position, &guard) else { continue };
            while let Some(found) = walk.peek(place) {
                if !has_ended(found.event.time) && found.record.is_intact() {
                    self.keys.add(&found.event, window_ms);
                }
                walk.pass(&found.entry);
            }
        }
    }
}
