//! Memory that takes too long to free for a caller to do it.

use parking_lot::Mutex;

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
