//! Which connections take messages from which queues, for the dashboard.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use leaseq::QueueSet;
use slab::Slab;

use super::call::Get;
use super::source::Source;

/// A connection, as of its latest get.
#[derive(Clone, Default)]
pub(crate) struct Consumer {
    pub(crate) peer: Option<SocketAddr>,
    pub(crate) user: String,
    /// From `CONSUMER`, or empty.
    pub(crate) name: String,
    pub(crate) gets: u64,
    queue: String,
    set: Option<QueueSet>,
}

#[derive(Clone, Default)]
pub(crate) struct Consumers(Rc<RefCell<Slab<Consumer>>>);

/// One connection's place among them, from its first get until it is dropped.
pub(super) struct Presence {
    all: Consumers,
    peer: Option<SocketAddr>,
    key: Option<usize>,
}

impl Consumers {
    /// Up to `most` of those whose latest get was from `queue`.
    pub(crate) fn of(&self, queue: &str, most: usize) -> Vec<Consumer> {
        let takes = |it: &&Consumer| {
            it.set.as_ref().map_or(it.queue == queue, |set| set.member(queue).is_some())
        };
        self.0.borrow().iter().map(|(_, it)| it).filter(takes).take(most).cloned().collect()
    }
}

impl Presence {
    pub(super) fn new(all: &Consumers, peer: Option<SocketAddr>) -> Self {
        Self { all: all.clone(), peer, key: None }
    }

    /// The texts keep their buffers, so this allocates nothing after the first get.
    pub(super) fn note(&mut self, user: &str, source: &Source, get: &Get<'_>) {
        let (mut all, peer) = (self.all.0.borrow_mut(), self.peer);
        let key =
            *self.key.get_or_insert_with(|| all.insert(Consumer { peer, ..Consumer::default() }));
        let consumer = &mut all[key];
        consumer.gets += 1;
        user.clone_into(&mut consumer.user);
        // The engine refuses a longer name, and it must not stay here outside the memory budget.
        get.consumer
            .as_deref()
            .filter(|it| it.len() <= 256)
            .unwrap_or_default()
            .clone_into(&mut consumer.name);
        consumer.set = match source {
            Source::Queue(queue) => {
                queue.name().clone_into(&mut consumer.queue);
                None
            }
            Source::Set(_, set) => Some(set.clone()),
        };
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.key.map(|key| self.all.0.borrow_mut().remove(key));
    }
}
