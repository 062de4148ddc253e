//! How the workers of an engine hear at once that a message has been cancelled.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use crate::api::MessageId;
use crate::sync::locks::Mutex;
use crate::sync::notify::Notify;

#[derive(Default)]
pub(crate) struct Cancellations {
    subscribers: Mutex<Vec<Weak<Cancelled>>>,
}

/// The ids that one subscriber has yet to take.
pub(crate) struct Cancelled {
    ids: Mutex<Vec<MessageId>>,
    /// It rises before each id is added.
    count: AtomicU64,
    wakeup: Arc<Notify>,
}

impl Cancellations {
    /// `wakeup` is notified after each cancellation, until the result is dropped.
    pub(crate) fn subscribe(&self, wakeup: &Arc<Notify>) -> Arc<Cancelled> {
        let cancelled =
            Arc::new(Cancelled { ids: Mutex::default(), count: 0.into(), wakeup: wakeup.clone() });
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|other| other.strong_count() > 0);
        subscribers.push(Arc::downgrade(&cancelled));
        cancelled
    }

    pub(crate) fn announce(&self, id: MessageId) {
        for cancelled in self.subscribers.lock().iter().filter_map(Weak::upgrade) {
            cancelled.count.fetch_add(1, SeqCst);
            cancelled.ids.lock().push(id);
            cancelled.wakeup.notify();
        }
    }
}

impl Cancelled {
    pub(crate) fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub(crate) fn take(&self) -> Vec<MessageId> {
        mem::take(&mut self.ids.lock())
    }
}
