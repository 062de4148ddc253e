//! What a get takes its messages from: one queue, or a set of them.

use std::collections::HashMap;

use leaseq::{Lease, QueueSet, Receive, Result};

use crate::served::{Served, ServedQueue, StoreQueue};

/// What a member of a set takes in memory.
const MEMBER_BYTES: usize = 192;
/// The most members of all the sets that are kept.
const KEPT_MEMBERS: usize = 20_000;

pub(crate) enum Source {
    Queue(ServedQueue),
    Set(Served, QueueSet),
}

/// One slice of a get's leases.
#[derive(Default)]
pub(super) struct Leased {
    pub(super) leases: Vec<Lease>,
    /// From a set, the queue of each.
    queues: Vec<ServedQueue>,
}

/// The sets that clients have asked for. A set remembers whose turn it is and which queues are empty, so all who name
/// the same queues and weights share one.
#[derive(Default)]
pub(super) struct Sets {
    by_text: HashMap<Vec<u8>, QueueSet>,
    members: usize,
}

impl Source {
    /// Refills `leased`, and returns how many leases it then has.
    #[inline]
    pub(super) async fn receive(&self, request: Receive, leased: &mut Leased) -> Result<usize> {
        leased.leases.clear();
        match self {
            Self::Queue(ServedQueue::Engine(queue)) => {
                queue.receive_into_async(&request, &mut leased.leases).await
            }
            // Every connection holds this future, so the other calls are boxed.
            Self::Queue(ServedQueue::Store(queue)) => {
                Box::pin(leased.refill_from_store(queue, request)).await
            }
            Self::Set(served, set) => Box::pin(leased.refill(served, set, request)).await,
        }
    }

    #[inline]
    pub(super) fn is_of_a_store(&self) -> bool {
        match self {
            Self::Queue(queue) => matches!(queue, ServedQueue::Store(_)),
            Self::Set(served, _) => served.engine().is_none(),
        }
    }

    /// What it keeps in memory while a get waits.
    pub(super) fn bytes(&self) -> usize {
        if let Self::Set(_, set) = self { set.queues().len() * MEMBER_BYTES } else { 0 }
    }

    /// The queue of the lease at `index`.
    #[inline]
    pub(super) fn queue_of<'a>(&'a self, leased: &'a Leased, index: usize) -> &'a ServedQueue {
        if let Self::Queue(queue) = self { queue } else { &leased.queues[index] }
    }
}

impl Leased {
    async fn refill_from_store(&mut self, queue: &StoreQueue, request: Receive) -> Result<usize> {
        self.leases = queue.store().receive(queue.name(), request).await?;
        queue.count(|totals| totals.delivered += self.leases.len() as u64);
        Ok(self.leases.len())
    }

    async fn refill(&mut self, served: &Served, set: &QueueSet, request: Receive) -> Result<usize> {
        self.queues.clear();
        for (name, lease) in served.store().receive_any(set, request).await? {
            // A queue that has just been dropped has taken its leases with it.
            if let Ok(queue) = served.queue(name) {
                if let ServedQueue::Store(queue) = &queue {
                    queue.count(|totals| totals.delivered += 1);
                }
                self.queues.push(queue);
                self.leases.push(lease);
            }
        }
        Ok(self.leases.len())
    }
}

impl Sets {
    pub(super) fn get(&mut self, queues: &[(&str, u32)]) -> Result<QueueSet> {
        let mut text = Vec::new();
        for (name, weight) in queues {
            text.extend(
                (name.len() as u32)
                    .to_le_bytes()
                    .iter()
                    .chain(&weight.to_le_bytes())
                    .chain(name.as_bytes()),
            );
        }
        if let Some(set) = self.by_text.get(&text) {
            return Ok(set.clone());
        }
        let set = QueueSet::weighted(queues.iter().copied())?;
        self.members += queues.len();
        while self.members > KEPT_MEMBERS
            && let Some((_, old)) = self.by_text.extract_if(|_, _| true).next()
        {
            self.members -= old.queues().len();
        }
        self.by_text.insert(text, set.clone());
        Ok(set)
    }
}
