//! The followers of a stream that are live, and sending them deltas.

use std::sync::Arc;

use super::seat::{Losses, Seat};
use super::tip::Tip;
use crate::delivery::Record;
use crate::sync::shim::{AtomicU64, Mutex};

/// Its lock is apart from the stream's, so that no append waits for a walk over the followers.
pub(crate) struct Audience {
    /// Those that are no longer live stay until the next walk.
    seats: Mutex<Vec<Arc<Seat>>>,
    pub(crate) losses: Losses,
}

impl Audience {
    pub(crate) fn new() -> Self {
        let losses = Losses { resets: AtomicU64::new(0), evictions: AtomicU64::new(0) };
        Self { seats: Mutex::new(Vec::new()), losses }
    }

    /// Seats a follower. It is live after the event that this returns.
    pub(crate) fn admit(&self, capacity: usize, tip: &Tip) -> (Arc<Seat>, u64) {
        let mut seats = self.seats.lock();
        let tip = tip.get();
        // Followers that come and go on a quiet stream would otherwise pile up.
        if seats.len() == seats.capacity() {
            seats.retain(|seat| seat.is_live(tip, &self.losses));
            let count = seats.len();
            seats.reserve(count);
        }
        let seat = Arc::new(Seat::new(capacity, tip));
        seats.push(seat.clone());
        (seat, tip)
    }

    /// Gives a delta to each live follower, and says how many took it.
    pub(crate) fn send(&self, record: &Record, tip: &Tip) -> usize {
        let (mut seats, mut takers) = (self.seats.lock(), 0);
        // Read under the lock, so that no delta has an earlier tip than the one before it.
        let after = tip.get();
        seats.retain(|seat| {
            let is_taken = seat.offer(record, after, &self.losses);
            takers += usize::from(is_taken == Some(true));
            is_taken.is_some()
        });
        drop(seats);
        tip.news.notify_all();
        takers
    }

    /// How many followers are live. It brings `losses` up to date.
    pub(crate) fn count(&self, tip: &Tip) -> usize {
        let (mut seats, tip) = (self.seats.lock(), tip.get());
        seats.retain(|seat| seat.is_live(tip, &self.losses));
        seats.len()
    }
}
