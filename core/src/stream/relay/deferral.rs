//! Keeping callers' destructors out of the relay's locks.
//!
//! A payload from `Bytes::from_owner` runs its owner's destructor wherever its last clone goes, and that
//! may call the relay. Clones go deep inside the followers' queues, so the payload itself must know to wait.

use std::cell::RefCell;
use std::mem;

use bytes::Bytes;

thread_local! {
    /// What has been let go during this thread's [`Deferral`], if it has one.
    static DEFERRED: RefCell<Option<Vec<Bytes>>> = const { RefCell::new(None) };
}

/// The same bytes, uncopied, in a form that is not released during a [`Deferral`].
pub(super) fn deferrable(bytes: Bytes) -> Bytes {
    // What has an owner never counts as unique.
    if bytes.is_unique() { bytes } else { Bytes::from_owner(Deferrable(bytes)) }
}

struct Deferrable(Bytes);

impl AsRef<[u8]> for Deferrable {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Deferrable {
    fn drop(&mut self) {
        let _thread_is_ending = DEFERRED.try_with(|deferred| {
            if let Some(deferred) = &mut *deferred.borrow_mut() {
                deferred.push(mem::take(&mut self.0));
            }
        });
    }
}

/// Begun before a lock is taken, and so dropped after it. It then releases what was let go meanwhile.
pub(super) struct Deferral {
    outer: Option<Vec<Bytes>>,
}

impl Deferral {
    pub(super) fn begin() -> Self {
        Self { outer: exchange(Some(Vec::new())) }
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        drop(exchange(self.outer.take()));
    }
}

fn exchange(list: Option<Vec<Bytes>>) -> Option<Vec<Bytes>> {
    DEFERRED.try_with(|deferred| deferred.replace(list)).ok()?
}
