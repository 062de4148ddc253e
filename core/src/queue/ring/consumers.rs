//! Consumers' names, for which a slot's word has only 8 bits.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::sync::once_box::OnceBox;

/// How many places are tried for a name. One that finds none only has its lease made in the table, so the
/// hash needs no secret.
const PROBES: usize = 16;

/// The names of those who have leased some neighbouring slots, in a hash table that is allocated for the
/// first. A name's number is its place, counted from 1, and zero stands for no name.
///
/// Each slot is leased once, so a few slots have few names however many consumers come and go. The names
/// go with the slots' block, unless they are few.
pub(super) struct Consumers {
    places: OnceBox<Box<[OnceBox<Arc<str>>]>>,
}

impl Consumers {
    pub(super) fn new() -> Self {
        Self { places: OnceBox::new() }
    }

    /// For slots that are used again. A few names stay, since their consumers will likely be back.
    pub(super) fn renew(&mut self) {
        let names = self.places.get().into_iter().flatten().filter_map(OnceBox::get);
        if names.count() >= PROBES {
            *self = Self::new();
        }
    }

    /// Adds the name if it is new. `None` if it finds no place. The block has `slots` in all.
    pub(super) fn number(&self, name: &str, slots: usize) -> Option<u8> {
        let empty = || (0..slots.min(u8::MAX.into())).map(|_| OnceBox::new()).collect();
        let places = self.places.get_or_init(empty);
        let hash = u64::from(FixedState::default().hash_one(name) as u32);
        let first = ((hash * places.len() as u64) >> 32) as usize;
        let mut probes = (first..places.len()).chain(0..first).take(PROBES);
        let index = probes.find(|&index| **places[index].get_or_init(|| name.into()) == *name)?;
        Some(index as u8 + 1)
    }

    pub(super) fn name(&self, number: u8) -> Option<Arc<str>> {
        let index = usize::from(number).checked_sub(1)?;
        self.places.get()?.get(index)?.get().cloned()
    }
}
