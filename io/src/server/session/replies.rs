//! Replies on their way to the socket, and the leases that they carry.

use std::collections::VecDeque;

use leaseq::{Lease, Queue, Receipt};

use super::refusal::Refusal;
use crate::resp::Encoder;

/// What an idle connection may keep of its buffers.
const IDLE_BYTES: usize = 2 << 10;
const IDLE_LEASES: usize = 8;
/// How much of a listing is written at once. The rest follows as the client reads.
const LISTING_BYTES: usize = 64 << 10;

/// Writes one more row, or says that there is none.
type Listing = Box<dyn FnMut(&mut Encoder) -> bool>;

#[derive(Default)]
pub(super) struct Replies {
    pub(super) out: Encoder,
    /// How much of `out` the socket has taken.
    sent: usize,
    /// The replies that wait for a sync: where they start in `out`, and how many they are.
    held: Option<(usize, u64)>,
    listing: Option<Listing>,
    handouts: VecDeque<Handout>,
    /// Those of all the handouts, in order.
    receipts: VecDeque<Receipt>,
}

/// A reply with leases, of which the socket has not taken the last byte.
struct Handout {
    queue: Queue,
    leases: usize,
    /// Where the reply ends in `out`; `usize::MAX` while it is an unfinished listing.
    end: usize,
}

impl Replies {
    /// Where the next reply starts.
    pub(super) fn end(&self) -> usize {
        self.out.as_bytes().len()
    }

    pub(super) fn unsent(&self) -> &[u8] {
        &self.out.as_bytes()[self.sent..]
    }

    /// Writes an array with a row for each item.
    pub(super) fn list<T: 'static>(
        &mut self,
        items: Vec<T>,
        row: impl Fn(&mut Encoder, &T) + 'static,
    ) {
        let pause_at = self.out.array(items.len()).as_bytes().len() + LISTING_BYTES;
        let mut items = items.into_iter();
        while self.end() < pause_at {
            let Some(item) = items.next() else { return };
            row(&mut self.out, &item);
        }
        self.listing =
            Some(Box::new(move |out| items.next().map(|item| row(out, &item)).is_some()));
    }

    /// As [`list`](Self::list), and remembers the leases until the whole reply is sent.
    pub(super) fn hand_out(
        &mut self,
        queue: Queue,
        leases: Vec<Lease>,
        row: fn(&mut Encoder, &Lease),
    ) {
        let count = leases.len();
        self.receipts.extend(leases.iter().map(Lease::receipt));
        self.list(leases, row);
        let end = if self.listing.is_some() { usize::MAX } else { self.end() };
        self.handouts.push_back(Handout { queue, leases: count, end });
    }

    /// Writes another row of an unfinished listing. False if there is none.
    pub(super) fn continue_listing(&mut self) -> bool {
        let Some(listing) = &mut self.listing else { return false };
        if listing(&mut self.out) {
            return true;
        }
        self.listing = None;
        let end = self.end();
        if let Some(handout) = self.handouts.back_mut() {
            handout.end = handout.end.min(end);
        }
        false
    }

    /// Counts the reply that began at `start` among those that wait for a sync.
    pub(super) fn hold(&mut self, start: usize) {
        self.held.get_or_insert((start, 0)).1 += 1;
    }

    pub(super) fn confirm(&mut self) {
        self.held = None;
    }

    /// Replaces each held reply with an error, and returns how many there were.
    pub(super) fn revoke(&mut self, refusal: &Refusal) -> u64 {
        let Some((start, count)) = self.held.take() else { return 0 };
        self.out.buffer().truncate(start);
        self.listing = None;
        // The engine has stopped, so these leases cannot be released.
        while let Some(handout) = self.handouts.back().filter(|handout| handout.end > start) {
            self.receipts.truncate(self.receipts.len() - handout.leases);
            self.handouts.pop_back();
        }
        (0..count).for_each(|_| refusal.write(&mut self.out));
        count
    }

    pub(super) fn mark_sent(&mut self, count: usize) {
        assert!(self.held.is_none(), "no reply is sent before its sync");
        self.sent += count;
        while let Some(handout) = self.handouts.front().filter(|handout| handout.end <= self.sent) {
            self.receipts.drain(..handout.leases);
            self.handouts.pop_front();
        }
        // Moving the rest costs no more than sending the front did.
        if count > 0 && self.sent >= self.unsent().len() {
            let sent = std::mem::take(&mut self.sent);
            self.out.buffer().drain(..sent);
            let finished = self.handouts.iter_mut().filter(|handout| handout.end != usize::MAX);
            finished.for_each(|handout| handout.end -= sent);
        }
    }

    /// Gives back the memory of large replies that have been sent.
    pub(super) fn shrink(&mut self) {
        if self.end() == 0 && self.out.buffer().capacity() > IDLE_BYTES {
            *self.out.buffer() = Vec::new();
        }
        if self.handouts.is_empty() {
            self.handouts.shrink_to(IDLE_LEASES);
            self.receipts.shrink_to(IDLE_LEASES);
        }
    }

    pub(super) fn take_unsent_leases(&mut self) -> impl Iterator<Item = (Queue, Receipt)> + use<> {
        let handouts = std::mem::take(&mut self.handouts).into_iter();
        let queues =
            handouts.flat_map(|handout| std::iter::repeat_n(handout.queue, handout.leases));
        queues.zip(std::mem::take(&mut self.receipts))
    }
}
