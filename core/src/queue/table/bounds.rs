//! Pages in the order of a time.

use std::collections::BTreeSet;

use crate::clock::Millis;

const NONE: (Millis, u64) = (Millis::NEVER, 0);

/// Times that are not `NEVER`, each with the number of its page. The first is kept out of the tree, since
/// every unlock reads it, and in a queue that keeps up it is the only one.
pub(super) struct Bounds {
    first: (Millis, u64),
    rest: BTreeSet<(Millis, u64)>,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { first: NONE, rest: BTreeSet::new() }
    }
}

impl Bounds {
    /// The time is `NEVER` if there is none.
    #[inline]
    pub(super) fn first(&self) -> (Millis, u64) {
        self.first
    }

    /// Changes the `bound` of the page with this `number`.
    #[inline(always)]
    pub(super) fn set(&mut self, number: u64, bound: &mut Millis, new: Millis) {
        let old = std::mem::replace(bound, new);
        if old == new {
            return;
        }
        if self.rest.is_empty() && self.first.0 == old {
            self.first = (new, number);
        } else {
            self.reorder(number, old, new);
        }
    }

    fn reorder(&mut self, number: u64, old: Millis, new: Millis) {
        if self.first == (old, number) && old != Millis::NEVER {
            self.first = self.rest.pop_first().unwrap_or(NONE);
        } else if old != Millis::NEVER {
            self.rest.remove(&(old, number));
        }
        if new != Millis::NEVER {
            let later = self.first.max((new, number));
            self.first = self.first.min((new, number));
            self.rest.extend((later.0 != Millis::NEVER).then_some(later));
        }
    }
}
