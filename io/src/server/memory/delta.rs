//! An emitted payload, which counts against the budget until its last follower is done with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;

use super::account::{Account, Shortage};

/// What the allocations around a payload take, and its entry in one follower's queue.
const OWN_BYTES: usize = 256;
const ENTRY_BYTES: usize = 128;

#[derive(Clone)]
pub(crate) struct Delta(Arc<Counted>);

struct Counted {
    payload: Box<[u8]>,
    bytes: AtomicUsize,
    in_deltas: Arc<AtomicUsize>,
}

impl Delta {
    /// Copies `payload`, if the emitter's account has room for it.
    pub(crate) fn new(emitter: &Account, payload: &[u8]) -> Result<Self, Shortage> {
        let (budget, bytes) = (emitter.budget(), payload.len() + OWN_BYTES);
        emitter.check(bytes)?;
        let (payload, in_deltas) = (payload.into(), budget.in_deltas.clone());
        let delta = Self(Arc::new(Counted { payload, bytes: AtomicUsize::new(0), in_deltas }));
        delta.count(bytes);
        Ok(delta)
    }

    pub(crate) fn share(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }

    /// Takes note that this many followers have queued it.
    pub(crate) fn queued_by(self, followers: usize, emitter: &Account) {
        self.count(followers * ENTRY_BYTES);
        let budget = emitter.budget();
        budget.note_peak();
        if budget.has_too_many_deltas() {
            budget.wake_laggards();
        }
    }

    fn count(&self, bytes: usize) {
        self.0.bytes.fetch_add(bytes, SeqCst);
        self.0.in_deltas.fetch_add(bytes, SeqCst);
    }
}

impl AsRef<[u8]> for Delta {
    fn as_ref(&self) -> &[u8] {
        &self.0.payload
    }
}

/// This may run under the engine's locks, so it wakes nobody. The connection that has sent or given up
/// the delta does.
impl Drop for Counted {
    fn drop(&mut self) {
        self.in_deltas.fetch_sub(*self.bytes.get_mut(), SeqCst);
    }
}
