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

/// Writes one more row, and says whether others remain.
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
        let mut next = move |out: &mut Encoder| {
            items.next().inspect(|item| row(out, item));
            items.len() > 0
        };
        while next(&mut self.out) {
            if self.end() >= pause_at {
                self.listing = Some(Box::new(next));
                return;
            }
        }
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
        if !listing(&mut self.out) {
            self.listing = None;
            let end = self.end();
            if let Some(handout) = self.handouts.back_mut() {
                handout.end = handout.end.min(end);
            }
        }
        true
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

#[cfg(test)]
mod tests {
    use leaseq::{Durability, Engine, QueueSpec, Receive};

    use super::super::rows;
    use super::*;

    fn queue(dir: &tempfile::TempDir) -> Queue {
        let engine = Engine::options().durability(Durability::Process).open(dir.path()).unwrap();
        engine.declare(QueueSpec::new("jobs")).unwrap()
    }

    fn leases(queue: &Queue, count: usize, bytes: usize) -> Vec<Lease> {
        queue.enqueue_batch(vec![vec![0; bytes]; count]).unwrap();
        queue.receive_batch(Receive::up_to(count)).unwrap()
    }

    #[test]
    fn a_failed_sync_turns_each_held_reply_into_an_error() {
        let (dir, mut replies) = (tempfile::tempdir().unwrap(), Replies::default());
        let queue = queue(&dir);
        replies.out.status("EARLIER");
        replies.mark_sent(3);
        replies.hold(replies.end());
        replies.out.status("OK");
        replies.hold(replies.end());
        replies.hand_out(queue.clone(), leases(&queue, 3, LISTING_BYTES), rows::lease);

        assert_eq!(replies.revoke(&Refusal::new("IOERR", "no")), 2);
        assert!(!replies.continue_listing());
        assert_eq!(replies.unsent(), b"RLIER\r\n-IOERR no\r\n-IOERR no\r\n");
        assert_eq!(replies.take_unsent_leases().count(), 0);
    }

    #[test]
    fn a_lease_is_unsent_until_the_last_byte_of_its_reply_has_gone() {
        let dir = tempfile::tempdir().unwrap();
        let queue = queue(&dir);
        let pool: Vec<_> =
            [(1, 0), (3, 9), (4, 30_000)].map(|it| leases(&queue, it.0, it.1)).into();
        for seed in 0..200 {
            let (mut rng, mut replies) = (fastrand::Rng::with_seed(seed), Replies::default());
            let (mut whole, mut ends, mut sent) = (Encoder::new(), Vec::new(), 0);
            for _ in 0..rng.usize(..30) {
                if rng.bool() {
                    let unsent = replies.unsent();
                    assert!(whole.as_bytes()[sent..].starts_with(unsent), "seed {seed}");
                    let count =
                        unsent.len().saturating_sub(rng.choice([0, 1, 50, 40_000]).unwrap());
                    replies.mark_sent(count);
                    replies.shrink();
                    sent += count;
                } else if !replies.continue_listing() {
                    let leases = rng.choice(&pool).unwrap();
                    whole.array(leases.len());
                    leases.iter().for_each(|lease| rows::lease(&mut whole, lease));
                    ends.extend(
                        leases.iter().map(|lease| (whole.as_bytes().len(), lease.receipt())),
                    );
                    replies.hand_out(queue.clone(), leases.clone(), rows::lease);
                }
            }
            let expected = ends.iter().filter(|end| end.0 > sent).map(|end| end.1);
            assert!(replies.take_unsent_leases().map(|it| it.1).eq(expected), "seed {seed}");
        }
    }
}
