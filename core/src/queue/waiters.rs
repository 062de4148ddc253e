//! Those who sleep on a queue, and the alarms that wake them for what time brings.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::outbound::Outbound;
use super::state::QueueState;
use super::watchers::Watchers;
use crate::call::driver::Waitable;
use crate::clock::Millis;
use crate::sync::line::Line;
use crate::sync::notify::Notify;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicBool, AtomicU64, Mutex, write_then_read};
use crate::sync::signal::Signal;

pub(super) struct Waiters {
    /// Where receivers wait.
    pub(super) deliverable: Signal,
    /// The sets that have found this queue empty.
    pub(super) watchers: Watchers,
    /// Where producers wait at a cap.
    pub(super) room: Line,
    /// Whether the queue routes its dead letters. Then somebody in another queue may be waiting for any of its timers.
    pub(super) routes: AtomicBool,
    pub(super) alarms: Arc<Alarms>,
    /// When this queue's alarm is set for. It falls only under the lock of `Alarms::set`. It is zero
    /// while the alarm thread serves the queue, so that nobody sets the alarm meanwhile.
    alarm_at: AtomicU64,
}

/// The alarms of all of an engine's queues, which one thread serves. Only a queue that has sleepers, or routes, has one.
pub(crate) struct Alarms {
    set: Mutex<BTreeMap<(Millis, u32), Weak<QueueState>>>,
    /// Notified when the first alarm has become earlier.
    pub(crate) changed: Arc<Notify>,
    pub(crate) outbound: Outbound,
}

impl Waiters {
    pub(super) fn new(alarms: Arc<Alarms>, routes: bool) -> Self {
        let alarm_at = AtomicU64::new(Millis::NEVER.0);
        Self {
            deliverable: Signal::new(),
            watchers: Watchers::new(),
            room: Line::new(),
            routes: AtomicBool::new(routes),
            alarms,
            alarm_at,
        }
    }

    /// Says that up to `count` more messages can be delivered.
    #[inline]
    pub(super) fn offer(&self, count: usize) {
        self.deliverable.notify(count);
        self.watchers.tell_all();
    }

    /// Sets the alarm of `queue`, whose waiters these are, unless it is early enough.
    #[cold]
    pub(super) fn set_alarm(&self, queue: &QueueState) {
        write_then_read();
        let due = queue.due();
        self.watchers.tell_of_timer(due);
        if due.0 >= self.alarm_at.load(SeqCst) {
            return;
        }
        let mut set = self.alarms.set.lock();
        let old = Millis(self.alarm_at.fetch_min(due.0, SeqCst));
        if due < old {
            set.remove(&(old, queue.number));
            set.insert((due, queue.number), queue.this.clone());
            if set.first_key_value().is_some_and(|first| first.0.0 == due) {
                self.alarms.changed.notify();
            }
        }
    }

    /// Lets an alarm that the alarm thread has taken be set again.
    pub(super) fn clear_alarm(&self) {
        self.alarm_at.store(Millis::NEVER.0, SeqCst);
    }

    /// As `clear_alarm`, and sets it if `queue`, whose waiters these are, needs one.
    pub(super) fn renew_alarm(&self, queue: &QueueState) {
        self.clear_alarm();
        queue.set_alarm();
    }
}

impl Alarms {
    pub(crate) fn new() -> Self {
        Self {
            set: Mutex::new(BTreeMap::new()),
            changed: Arc::new(Notify::new()),
            outbound: Outbound::new(),
        }
    }

    /// Takes an alarm that is due, and returns its queue. Fails with the time of the next, if any.
    pub(super) fn take_due(&self, now: Millis) -> Result<Arc<QueueState>, Option<Millis>> {
        loop {
            let mut set = self.set.lock();
            let first = set.first_entry().ok_or(None)?;
            if first.key().0 > now {
                return Err(Some(first.key().0));
            }
            if let Some(queue) = first.remove().upgrade() {
                queue.waiters.alarm_at.store(0, SeqCst);
                return Ok(queue);
            }
        }
    }
}
