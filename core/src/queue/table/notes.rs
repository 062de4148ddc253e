//! Consumers' names and dead letters' reasons, each kept once however many entries have it.

use crate::collections::{Hashed, Id, StringMap};

#[derive(Default)]
pub(super) struct Notes {
    /// How many entries have each.
    users: StringMap<u64>,
    /// The note last taken. The next is mostly the same, and then needs no hash. It stays without users
    /// until another is taken, since a consumer that has acknowledged all it had soon leases more.
    last: Option<Id>,
}

impl Notes {
    #[inline]
    pub(super) fn text(&self, id: Id) -> Option<&str> {
        Some(self.users.get(id)?.0)
    }

    /// Counts one more entry that has `text`.
    pub(super) fn take(&mut self, text: &str) -> Id {
        if let Some(id) = self.last
            && let Some((last, users)) = self.users.get_mut(id)
        {
            if last == text {
                *users += 1;
                return id;
            }
            if *users == 0 {
                self.users.remove(id);
            }
        }
        let (id, users) = self.users.find_or_insert_with(Hashed::new(text), || 0);
        *users += 1;
        *self.last.insert(id)
    }

    /// Counts one fewer.
    pub(super) fn release(&mut self, id: Id) {
        let Some((_, users)) = self.users.get_mut(id) else { return };
        *users -= 1;
        if *users == 0 && self.last != Some(id) {
            self.users.remove(id);
        }
    }
}
