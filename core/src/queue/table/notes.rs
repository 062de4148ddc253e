//! Consumers' names and dead letters' reasons, each kept once however many entries have it.

use std::sync::Arc;

use crate::collections::{Hashed, Id, StringMap};

#[derive(Default)]
pub(super) struct Notes {
    /// How many entries have each.
    users: StringMap<u64, Arc<str>>,
    /// The note last taken. The next is mostly the same, and then needs no hash.
    last: Option<Id>,
    stored_bytes: u64,
}

impl Notes {
    #[inline]
    pub(super) fn text(&self, id: Option<Id>) -> Option<Arc<str>> {
        Some(self.users.get(id?)?.0.clone())
    }

    /// Counts one more entry that has `text`.
    pub(super) fn take(&mut self, text: &str) -> Id {
        self.stored_bytes += stored_bytes(text);
        if let Some(id) = self.last
            && let Some((_, users)) = self.users.get_mut(id).filter(|last| **last.0 == *text)
        {
            *users += 1;
            return id;
        }
        let (id, users) = self.users.find_or_insert_with(Hashed::new(text), || 0);
        *users += 1;
        *self.last.insert(id)
    }

    /// Counts one fewer.
    pub(super) fn release(&mut self, id: Id) {
        let Some((text, users)) = self.users.get_mut(id) else { return };
        self.stored_bytes -= stored_bytes(text);
        *users -= 1;
        if *users == 0 {
            self.users.remove(id);
        }
    }

    /// The space that the notes take in their entries' state records.
    pub(super) fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }
}

fn stored_bytes(text: &str) -> u64 {
    text.len().next_multiple_of(16) as u64
}
