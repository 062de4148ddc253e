//! What the senders and the receiver share: the current ring, and the consumer's wake-up.
//!
//! Repair, clear and close replace the whole ring with one CAS, so each takes effect at one instant.
//! A call that is still at work on the old ring counts as having come just before (D9).

use std::sync::Arc;

use super::ring::Ring;
use super::{Receiver, Sender};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{self, ArcSwapOption, AtomicBool, AtomicUsize};
use crate::sync::signal::{Signal, Sleeper};

const MAX_CAPACITY: usize = 1 << 22;

/// Makes a delivery queue with room for `capacity` records, at about 80 bytes each.
///
/// # Errors
/// [`ErrorKind::Invalid`] for a capacity of 0, and [`ErrorKind::TooLarge`] for one above 4,194,304.
pub fn bounded(capacity: usize) -> Result<(Sender, Receiver)> {
    check_capacity(capacity)?;
    let ring = Arc::new(Ring::new(capacity));
    let channel = Arc::new(Channel {
        ring: ArcSwapOption::new(Some(ring.clone())),
        capacity,
        senders: AtomicUsize::new(1),
        wake_wanted: AtomicBool::new(false),
        arrival: Signal::new(),
    });
    Ok((Sender::new(channel.clone()), Receiver::new(channel, ring)))
}

/// The rule for a queue's capacity, and for that of a stream's follower.
pub(crate) fn check_capacity(capacity: usize) -> Result<()> {
    if (1..=MAX_CAPACITY).contains(&capacity) {
        return Ok(());
    }
    let kind = if capacity == 0 { ErrorKind::Invalid } else { ErrorKind::TooLarge };
    let text = format!(
        "a delivery queue cannot have a capacity of {capacity}; choose 1 to {MAX_CAPACITY}"
    );
    Err(Error::new(kind, text))
}

pub(super) struct Channel {
    /// `None` once closed. An old ring is freed by its last user, so no garbage is deferred.
    pub(super) ring: ArcSwapOption<Ring>,
    pub(super) capacity: usize,
    pub(super) senders: AtomicUsize,
    /// Set by a consumer that is about to sleep (D10). Only the producer that clears it notifies, so
    /// the others do not queue for the lock inside `arrival`.
    wake_wanted: AtomicBool,
    arrival: Signal,
}

impl Channel {
    pub(super) fn len(&self) -> usize {
        self.ring.load().as_ref().map_or(0, |ring| ring.len())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.ring.load().is_none()
    }

    /// Puts `next` in place of the ring, and counts the records discarded. `None` if closed.
    pub(super) fn replace(&self, next: Option<Arc<Ring>>) -> Option<usize> {
        loop {
            let current = self.ring.load_full();
            let ring = current.as_ref()?;
            ring.begin_retirement();
            let previous = self.ring.compare_and_swap(&current, next.clone());
            if previous.as_ref().is_some_and(|previous| Arc::ptr_eq(previous, ring)) {
                shim::write_then_read();
                self.wake();
                return Some(ring.retire());
            }
        }
    }

    /// Wakes the consumer if it sleeps. What it should wake for was written before (D10).
    #[inline]
    pub(super) fn wake(&self) {
        if self.wake_wanted.load(SeqCst) && self.wake_wanted.swap(false, SeqCst) {
            self.arrival.notify(1);
        }
    }

    /// The consumer calls this, looks at the queue once more, and only then sleeps (D10).
    pub(super) fn listen(&self) -> Sleeper<'_> {
        let sleeper = self.arrival.listen();
        self.wake_wanted.swap(true, SeqCst);
        shim::write_then_read();
        sleeper
    }
}
