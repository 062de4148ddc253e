//! Memory that takes too long to free for a caller to do it.

use crate::sync::locks::Mutex;
use crate::sync::shim::collect;

/// Upkeep empties it about once a second.
#[derive(Default)]
pub(crate) struct Trash(Mutex<Vec<Box<dyn Send>>>);

impl Trash {
    pub(crate) fn put(&self, value: impl Send + 'static) {
        let value = Box::new(value);
        self.0.lock().push(value);
    }

    pub(crate) fn empty(&self) {
        let values = std::mem::take(&mut *self.0.lock());
        drop(values);
    }
}

/// The engine is going, and with it may go the process's last upkeep.
impl Drop for Trash {
    fn drop(&mut self) {
        self.empty();
        collect(usize::MAX);
    }
}
