//! The queues that have dead letters to move, for upkeep to serve in turn.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::state::QueueState;
use crate::sync::notify::Notify;
use crate::sync::shim::Mutex;

pub(crate) struct Outbound {
    /// By number, with the number of the queue whose turn is next.
    queues: Mutex<(BTreeMap<u32, Weak<QueueState>>, u32)>,
    /// Notified when a queue has been added.
    pub(crate) changed: Arc<Notify>,
}

impl Outbound {
    pub(super) fn new() -> Self {
        Self { queues: Mutex::new(Default::default()), changed: Arc::new(Notify::new()) }
    }

    pub(super) fn add(&self, queue: &QueueState) {
        if self.queues.lock().0.insert(queue.number, queue.this.clone()).is_none() {
            self.changed.notify();
        }
    }

    /// Whoever leaves it with more to move announces it again.
    pub(crate) fn take(&self) -> Option<Arc<QueueState>> {
        loop {
            let (queues, turn) = &mut *self.queues.lock();
            let number = *queues.range(*turn..).chain(queues.range(..*turn)).next()?.0;
            *turn = number.wrapping_add(1);
            if let Some(queue) = queues.remove(&number)?.upgrade() {
                return Some(queue);
            }
        }
    }
}
