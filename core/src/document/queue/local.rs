//! What a handle remembers of a queue. It only saves calls on the store, and no result depends on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::layout::Id;
use super::message::MessageDocument;
use crate::store::Waits;
use crate::sync::locks::Mutex;
use crate::sync::signal::Signal;

/// Leases that are settled elsewhere, or never, are forgotten once there are this many in all.
const GRANTED: usize = 4096;
const GRANTED_ATTRIBUTE_BYTES: usize = 1024;
/// After this long a call passes a turnstile anyway, since the one ahead may hang on the store.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Local {
    pub(super) waits: Arc<Waits>,
    /// The last receive found tenants in the line, or a message behind a limit.
    pub(super) takes_turns: AtomicBool,
    /// The document `Prefix::HAS_TENANTS` is known to exist.
    pub(super) has_tenants: AtomicBool,
    /// For receives that take turns, and for enqueues under a cap.
    pub(super) receives: Turnstile,
    pub(super) enqueues: Turnstile,
    granted: Mutex<HashMap<Id, MessageDocument>>,
}

/// Lets calls through one at a time, where all but one would only lose their race.
pub(super) struct Turnstile {
    is_taken: AtomicBool,
    freed: Signal,
}

pub(super) struct Passage<'a>(&'a Turnstile);

impl Local {
    pub(super) fn new() -> Self {
        let turnstile = || Turnstile { is_taken: false.into(), freed: Signal::new() };
        Self {
            waits: Arc::default(),
            takes_turns: false.into(),
            has_tenants: false.into(),
            receives: turnstile(),
            enqueues: turnstile(),
            granted: Mutex::default(),
        }
    }

    /// Keeps a message as it has just been leased, so that settling it needs no read.
    pub(super) fn remember(&self, leased: MessageDocument) {
        let mut granted = self.granted.lock();
        if granted.len() >= GRANTED {
            granted.clear();
        }
        if leased.head.attributes.len() <= GRANTED_ATTRIBUTE_BYTES {
            granted.insert(leased.id, leased);
        }
    }

    /// Takes out those that it has. They may have changed since, which a write then finds.
    pub(super) fn recall(&self, ids: impl Iterator<Item = Id>) -> Vec<MessageDocument> {
        let mut granted = self.granted.lock();
        ids.filter_map(|id| granted.remove(&id)).collect()
    }
}

impl Turnstile {
    pub(super) fn pass(&self) -> Option<Passage<'_>> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let sleeper = self.freed.listen();
            if !self.is_taken.swap(true, SeqCst) {
                return Some(Passage(self));
            }
            sleeper.wait(Some(deadline));
        }
        None
    }
}

impl Drop for Passage<'_> {
    fn drop(&mut self) {
        self.0.is_taken.store(false, SeqCst);
        self.0.freed.notify(1);
    }
}
