//! The followers of a session that are live, and sending to them.

use crate::delivery::{Record, Refused, Sender};

/// A follower that overflows is reset and taken off the list, so it costs nothing until it is back.
#[derive(Default)]
pub(super) struct Audience {
    live: Vec<Sender>,
}

impl Audience {
    pub(super) fn admit(&mut self, follower: Sender) {
        // Followers that come and go on a quiet session would otherwise pile up.
        if self.live.len() == self.live.capacity() {
            self.live.retain(|follower| !follower.is_closed());
            self.live.reserve(self.live.len());
        }
        self.live.push(follower);
    }

    pub(super) fn send(&mut self, record: &Record, tip: u64) {
        self.live.retain(|follower| match follower.enqueue(record.clone()) {
            Ok(()) | Err(Refused::Dropped(_)) => true,
            Err(Refused::Overflow(_)) => {
                reset(follower, tip);
                false
            }
            Err(Refused::Closed(_)) => false,
        });
    }

    /// Sends everyone back to the journal.
    pub(super) fn reset_all(&mut self, tip: u64) {
        self.live.drain(..).for_each(|follower| reset(&follower, tip));
    }

    /// Closes every follower's queue.
    pub(super) fn dismiss(&mut self) {
        self.live.drain(..).for_each(|follower| follower.close());
    }
}

fn reset(follower: &Sender, tip: u64) {
    let _has_gone = follower.repair(Record::reset(tip));
}
