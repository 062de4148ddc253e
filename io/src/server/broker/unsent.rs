//! The leases that a client cannot know of yet, because their replies have not been sent in full.

use std::collections::VecDeque;

use crate::served::ServedQueue;
use leaseq::{Lease, Receipt};

/// What an idle client may keep of these lists.
const IDLE_LEASES: usize = 8;
/// The `end` of a reply that is still being encoded.
const UNFINISHED: u64 = u64::MAX;

/// Offsets are the outbox's. A reply that is written in slices has an entry for each.
#[derive(Default)]
pub(super) struct UnsentLeases {
    replies: VecDeque<LeaseReply>,
    /// Those of all `replies`, in order. One list for all saves an allocation for each reply.
    receipts: VecDeque<Receipt>,
}

struct LeaseReply {
    queue: ServedQueue,
    leases: usize,
    /// The offset after its last byte.
    end: u64,
}

impl UnsentLeases {
    /// Notes the leases of a reply that is about to be encoded.
    pub(super) fn add(&mut self, queue: &ServedQueue, leases: &[Lease]) {
        if !leases.is_empty() {
            self.receipts.extend(leases.iter().map(Lease::receipt));
            let (queue, leases) = (queue.clone(), leases.len());
            self.replies.push_back(LeaseReply { queue, leases, end: UNFINISHED });
        }
    }

    /// Notes that the newest reply, with leases or without, ends at `end`.
    pub(super) fn finish(&mut self, end: u64) {
        let slices = self.replies.iter_mut().rev().take_while(|reply| reply.end == UNFINISHED);
        slices.for_each(|reply| reply.end = end);
    }

    /// Forgets the replies that end at or before `sent`.
    pub(super) fn forget_until(&mut self, sent: u64) {
        while let Some(reply) = self.replies.front().filter(|reply| reply.end <= sent) {
            self.receipts.drain(..reply.leases);
            self.replies.pop_front();
        }
    }

    /// Forgets the replies that end after `start`.
    pub(super) fn forget_after(&mut self, start: u64) {
        while let Some(reply) = self.replies.back().filter(|reply| reply.end > start) {
            self.receipts.truncate(self.receipts.len() - reply.leases);
            self.replies.pop_back();
        }
    }

    #[inline]
    pub(super) fn allocated_bytes(&self) -> usize {
        self.replies.capacity() * size_of::<LeaseReply>()
            + self.receipts.capacity() * size_of::<Receipt>()
    }

    pub(super) fn shrink(&mut self) {
        if self.replies.is_empty() {
            self.replies.shrink_to(IDLE_LEASES);
            self.receipts.shrink_to(IDLE_LEASES);
        }
    }

    pub(super) fn into_leases(self) -> impl Iterator<Item = (ServedQueue, Receipt)> {
        let queues = |reply: LeaseReply| std::iter::repeat_n(reply.queue, reply.leases);
        self.replies.into_iter().flat_map(queues).zip(self.receipts)
    }
}
