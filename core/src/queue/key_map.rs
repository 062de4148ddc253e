//! A map from dedupe keys, built to hold millions.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use hashbrown::HashTable;

/// The hash table holds only 8 bytes for each key, so that it stays in the cache for longer, and grows
/// without reading a key. The entries lie in the order of their arrival.
pub(super) struct KeyMap<V> {
    table: HashTable<Place>,
    entries: Vec<Option<(Arc<str>, V)>>,
    vacant: Vec<u32>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Place {
    hash: u32,
    index: u32,
}

/// The table takes its bucket from the low bits and its tag from the high.
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        let (entries, vacant) = (Vec::new(), Vec::new());
        Self { table: HashTable::new(), entries, vacant, hasher: RandomState::new() }
    }
}

impl<V> KeyMap<V> {
    pub(super) fn get(&self, key: &str) -> Option<&V> {
        let place = self.find(self.hash(key), key)?;
        self.entries[place.index as usize].as_ref().map(|entry| &entry.1)
    }

    /// Adds an entry. If there is one, `merge` gets its value and the new one instead.
    pub(super) fn insert(&mut self, key: Arc<str>, value: V, merge: impl FnOnce(&mut V, V)) {
        let hash = self.hash(&key);
        let known = self.find(hash, &key).map(|place| place.index as usize);
        if let Some((_, old)) = known.and_then(|index| self.entries[index].as_mut()) {
            return merge(old, value);
        }
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(None);
            (self.entries.len() - 1) as u32
        });
        self.entries[index as usize] = Some((key, value));
        self.table.insert_unique(widen(hash), Place { hash, index }, |place| widen(place.hash));
    }

    pub(super) fn remove_if(&mut self, key: &str, is_it: impl FnOnce(&V) -> bool) {
        let Some(Place { hash, index }) = self.find(self.hash(key), key) else { return };
        if self.entries[index as usize].take_if(|entry| is_it(&entry.1)).is_some()
            && let Ok(place) = self.table.find_entry(widen(hash), |place| place.index == index)
        {
            place.remove();
            self.vacant.push(index);
        }
    }

    /// Gives memory back after a burst.
    pub(super) fn shrink(&mut self) {
        if self.table.len() < self.entries.len() / 8 {
            for (key, value) in std::mem::take(self).entries.into_iter().flatten() {
                self.insert(key, value, |_, _| {});
            }
        }
    }

    fn hash(&self, key: &str) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    fn find(&self, hash: u32, key: &str) -> Option<Place> {
        let has_key =
            |index: u32| self.entries[index as usize].as_ref().is_some_and(|e| *e.0 == *key);
        self.table.find(widen(hash), |place| place.hash == hash && has_key(place.index)).copied()
    }
}
