//! A live follower's place in its stream's audience.
//!
//! It stands for a queue of `capacity` updates: the events after `taken` up to the tip, and the deltas.
//! An append never visits it. Whoever next looks at the seat works out what the events since the last
//! look have done: they have evicted deltas, or have overflowed it. Nothing else changes between two
//! looks, so that comes to the same as if each event had been queued.

use bytes::Bytes;

use super::deltas::Deltas;
use super::tip::Tip;
use crate::delivery::Record;
use crate::sync::shim::{AtomicU64, Mutex, Ordering::SeqCst};

pub(crate) struct Seat(Mutex<State>);

struct State {
    capacity: u64,
    /// The last event that the follower has been let through to.
    taken: u64,
    deltas: Deltas,
    /// False for good once it has overflowed, or its follower has left.
    is_live: bool,
}

/// What the seats of one stream have lost since the engine was opened.
pub(crate) struct Losses {
    pub(crate) resets: AtomicU64,
    pub(crate) evictions: AtomicU64,
}

/// What comes next for a live follower.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// The event after the last.
    Event,
    Delta(Bytes),
    /// The event `tip` found no room, and the seat is of no more use.
    Reset {
        tip: u64,
    },
    /// A slice of evictions has been done. Ask again.
    Again,
    Nothing,
}

impl Seat {
    /// For a follower that reads the events up to `tip` as history.
    pub(super) fn new(capacity: usize, tip: u64) -> Self {
        let (capacity, deltas) = (capacity as u64, Deltas::default());
        Self(Mutex::new(State { capacity, taken: tip, deltas, is_live: true }))
    }

    #[inline]
    pub(crate) fn take(&self, tip: &Tip, losses: &Losses) -> Turn {
        let mut state = self.0.lock();
        // Read under the lock. An earlier reading could lie before the event that a delta follows, and
        // the answer would be `Nothing` though both are waiting.
        let tip = tip.get();
        state.look(tip, losses);
        if state.deltas.has_doomed() {
            return Turn::Again;
        }
        if !state.is_live {
            return Turn::Reset { tip: state.taken + state.capacity + 1 };
        }
        let taken = state.taken;
        match state.deltas.pop(taken) {
            Some(payload) => Turn::Delta(payload),
            None if taken < tip => {
                state.taken += 1;
                Turn::Event
            }
            None => Turn::Nothing,
        }
    }

    /// Whether [`take`](Self::take) has anything to give.
    pub(crate) fn has_news(&self, tip: &Tip) -> bool {
        let state = self.0.lock();
        state.taken < tip.get() || state.deltas.len() > 0
    }

    /// Queues a delta that comes after the event `tip`. `None` if the seat is no longer live, and false
    /// if it has no room.
    pub(super) fn offer(&self, record: &Record, tip: u64, losses: &Losses) -> Option<bool> {
        let mut state = self.0.lock();
        let room = state.look(tip, losses)?;
        let is_taken = state.deltas.push(tip, record.clone(), room);
        state.count_evictions(losses);
        Some(is_taken)
    }

    pub(super) fn is_live(&self, tip: u64, losses: &Losses) -> bool {
        self.0.lock().look(tip, losses).is_some()
    }

    /// Ends the seat, and hands over its deltas to be freed outside its lock.
    pub(super) fn leave(&self, tip: &Tip, losses: &Losses) -> Deltas {
        let mut state = self.0.lock();
        state.look(tip.get(), losses);
        state.is_live = false;
        std::mem::take(&mut state.deltas)
    }
}

impl State {
    /// Applies the events up to `tip`, and returns the room that they leave for deltas, if it is live.
    #[inline]
    fn look(&mut self, tip: u64, losses: &Losses) -> Option<u64> {
        // The follower may have gone past a tip that was read before this lock was taken.
        let room = self.capacity.checked_sub(tip.saturating_sub(self.taken));
        if self.is_live && room.is_none() {
            self.is_live = false;
            losses.resets.fetch_add(1, SeqCst);
        }
        let room = room.filter(|_| self.is_live);
        self.deltas.limit(room.unwrap_or(0));
        self.count_evictions(losses);
        room
    }

    #[inline]
    fn count_evictions(&mut self, losses: &Losses) {
        if let count @ 1.. = self.deltas.take_evictions() {
            losses.evictions.fetch_add(count, SeqCst);
        }
    }
}
