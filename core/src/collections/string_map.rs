//! A map from strings that grows and shrinks a shard at a time.

use std::hash::{BuildHasher, Hasher, RandomState};

use super::shard::{Bucket, Shard};
use super::slab::{Id, Slab};
use crate::storage::Lazy;

/// The mean length of a shard above which one more is made. None gets much longer than twice this.
/// Twice this still fits in 1,024 places.
const SPLIT_ABOVE: usize = 352;
/// The mean length below which the last shard is given up.
const MERGE_BELOW: usize = SPLIT_ABOVE / 4;

/// Callers choose the keys, so the hash has a secret.
static HASHER: Lazy<RandomState> = Lazy::new(RandomState::new);

/// A key with its hash, which is good for every map in the process.
#[derive(Clone, Copy)]
pub(crate) struct Hashed<'a> {
    text: &'a str,
    hash: u32,
}

impl<'a> Hashed<'a> {
    #[inline]
    pub(crate) fn new(text: &'a str) -> Self {
        let mut hasher = HASHER.build_hasher();
        hasher.write(text.as_bytes());
        Self { text, hash: hasher.finish() as u32 }
    }

    #[inline]
    pub(crate) fn text(self) -> &'a str {
        self.text
    }
}

/// Each entry has an [`Id`] of 4 bytes, by which other structures refer to it without a copy of its key.
///
/// The index uses linear hashing. With `n` shards, a key's shard is given by as many low bits of its hash
/// as `n - 1` has, or by one bit fewer if that shard does not exist yet. So a new shard takes keys from
/// only one other.
pub(crate) struct StringMap<V> {
    shards: Vec<Shard>,
    /// As many low bits as the number of the last shard has.
    mask: usize,
    entries: Slab<Entry<V>>,
    len: usize,
}

struct Entry<V> {
    hash: u32,
    value: V,
}

/// The entries that [`StringMap::load`] has added.
#[derive(Default)]
pub(crate) struct Unindexed(Vec<Bucket>);

impl<V> Default for StringMap<V> {
    fn default() -> Self {
        Self { shards: Vec::new(), mask: 0, entries: Slab::default(), len: 0 }
    }
}

impl<V> StringMap<V> {
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The entry after `last`, or the first. A walk meets each entry that stays meanwhile once.
    pub(crate) fn next(&self, last: Option<Id>) -> Option<Id> {
        self.entries.next(last)
    }

    #[inline(always)]
    pub(crate) fn find(&self, Hashed { text, hash }: Hashed<'_>) -> Option<Id> {
        let has_key = |id| self.entries.get(id).is_some_and(|(key, _)| key == text);
        self.shards.get(self.shard_of(hash))?.find(hash, has_key)
    }

    #[inline(always)]
    pub(crate) fn get(&self, id: Id) -> Option<(&str, &V)> {
        self.entries.get(id).map(|(key, entry)| (key, &entry.value))
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, id: Id) -> Option<(&str, &mut V)> {
        self.entries.get_mut(id).map(|(key, entry)| (key, &mut entry.value))
    }

    /// The entry of `key`, whose value `make` supplies if there is none.
    #[inline]
    pub(crate) fn find_or_insert_with(
        &mut self,
        key: Hashed<'_>,
        make: impl FnOnce() -> V,
    ) -> (Id, &mut V) {
        if let Some(id) = self.find(key) {
            return (id, self.get_mut(id).expect("`find` has just read this entry").1);
        }
        if self.len >= self.shards.len() * SPLIT_ABOVE {
            self.split();
        }
        let (hash, shard) = (key.hash, self.shard_of(key.hash));
        let (id, entry) = self.entries.insert(key.text, Entry { hash, value: make() });
        self.shards[shard].add(Bucket { hash, id });
        self.len += 1;
        (id, &mut entry.value)
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: Id) -> Option<V> {
        let Entry { hash, value } = self.entries.remove(id)?;
        let shard = self.shard_of(hash);
        self.shards[shard].remove(Bucket { hash, id });
        self.len -= 1;
        if self.shards.len() > 1 && self.len < self.shards.len() * MERGE_BELOW {
            self.merge();
        }
        Some(value)
    }

    /// Adds an entry to a new map, which has only `get` and `get_mut` until [`index`](Self::index).
    ///
    /// A key's place in a large index is in no cache. So a map is filled much sooner if its index is built
    /// afterwards, shard by shard.
    pub(crate) fn load(
        &mut self,
        Hashed { text, hash }: Hashed<'_>,
        value: V,
        unindexed: &mut Unindexed,
    ) -> Id {
        let (id, _) = self.entries.insert(text, Entry { hash, value });
        unindexed.0.push(Bucket { hash, id });
        id
    }

    /// Ends the loading, in time that grows with the map. Of two entries with one key the later stays if it
    /// `replaces` the earlier. The other is removed.
    pub(crate) fn index(
        &mut self,
        Unindexed(buckets): Unindexed,
        replaces: impl Fn(&V, &V) -> bool,
    ) {
        debug_assert!(self.shards.is_empty(), "only a new map is loaded");
        self.resize(buckets.len().div_ceil(SPLIT_ABOVE));
        let room = |shard: usize| {
            // A shard that has not been split yet has twice the keys. A sixth more covers chance.
            let all = self.mask + 1;
            let shares = if (shard | (all / 2)) < self.shards.len() { 1 } else { 2 };
            Vec::with_capacity(buckets.len() / all * shares * 7 / 6)
        };
        let mut by_shard: Vec<_> = (0..self.shards.len()).map(room).collect();
        buckets.into_iter().for_each(|bucket| by_shard[self.shard_of(bucket.hash)].push(bucket));
        for (shard, buckets) in self.shards.iter_mut().zip(by_shard) {
            *shard = Shard::with_capacity(buckets.len());
            for new in buckets {
                let pair = |old| self.entries.get(new.id).zip(self.entries.get(old));
                let is_same = |old| pair(old).is_some_and(|(new, old)| new.0 == old.0);
                let Some(old) = shard.find(new.hash, is_same) else {
                    shard.add(new);
                    self.len += 1;
                    continue;
                };
                if pair(old).is_some_and(|(new, old)| replaces(&new.1.value, &old.1.value)) {
                    shard.add(new);
                    shard.remove(Bucket { id: old, ..new });
                    self.entries.remove(old);
                } else {
                    self.entries.remove(new.id);
                }
            }
        }
    }

    /// Zero if there is no shard.
    #[inline]
    fn shard_of(&self, hash: u32) -> usize {
        let index = hash as usize & self.mask;
        if index < self.shards.len() { index } else { index & self.mask >> 1 }
    }

    /// Adds a shard, and gives it its keys.
    #[cold]
    fn split(&mut self) {
        let new = self.shards.len();
        self.resize(new + 1);
        let Some(top_bit) = new.checked_ilog2() else { return };
        let old = new ^ 1 << top_bit;
        let buckets = std::mem::take(&mut self.shards[old]);
        for index in [old, new] {
            self.shards[index] = Shard::with_capacity(buckets.len() * 2 / 3);
        }
        self.spread(buckets);
    }

    /// Undoes the last split.
    #[cold]
    fn merge(&mut self) {
        let buckets = self.shards.pop().unwrap_or_default();
        self.resize(self.shards.len());
        self.spread(buckets);
        if self.shards.len() < self.shards.capacity() / 4 {
            self.shards.shrink_to(self.shards.len() * 2);
        }
    }

    fn resize(&mut self, shards: usize) {
        self.shards.resize_with(shards, Shard::default);
        self.mask = shards.next_power_of_two() - 1;
    }

    fn spread(&mut self, buckets: Shard) {
        for bucket in buckets.into_buckets() {
            let shard = self.shard_of(bucket.hash);
            self.shards[shard].add(bucket);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashMap};

    use super::*;
    use crate::collections::shard::PLACED;

    #[test]
    fn behaves_as_a_plain_map_while_it_grows_and_shrinks() {
        for seed in 0..6 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut map, mut plain) = (StringMap::<usize>::default(), HashMap::new());
            let keys = [3, 200, 6000][seed as usize % 3];
            for step in 0..12 * keys {
                let text = random.usize(..keys).to_string();
                let (key, is_growing) = (Hashed::new(&text), step / (3 * keys) % 2 == 0);
                assert_eq!(map.find(key), plain.get(&text).map(|&(id, _)| id), "seed {seed}");
                if (random.u8(..20) > 0) == is_growing {
                    let (id, &mut value) = map.find_or_insert_with(key, || step);
                    assert_eq!((id, value), *plain.entry(text).or_insert((id, step)));
                } else if let Some((id, value)) = plain.remove(&text) {
                    assert_eq!(map.remove(id), Some(value), "seed {seed}");
                    assert!(map.get(id).is_none() && map.remove(id).is_none(), "seed {seed}");
                }
                assert_eq!((map.len, map.is_empty()), (plain.len(), plain.is_empty()));
            }
            let walked = std::iter::successors(map.next(None), |&id| map.next(Some(id)));
            assert!(
                walked.eq(plain.values().map(|it| it.0).collect::<BTreeSet<_>>()),
                "seed {seed}"
            );
            for (text, (id, value)) in &mut plain {
                assert_eq!(map.get_mut(*id), Some((text.as_str(), value)), "seed {seed}");
            }
        }
    }

    #[test]
    fn loaded_map_keeps_the_preferred_of_each_key() {
        let (mut map, mut unindexed) = (StringMap::<u32>::default(), Unindexed::default());
        let (mut random, mut plain) = (fastrand::Rng::with_seed(1), HashMap::new());
        for _ in 0..5000 {
            let (text, value) = (random.u32(..3000).to_string(), random.u32(..4));
            let id = map.load(Hashed::new(&text), value, &mut unindexed);
            let kept = plain.entry(text).or_insert((value, id));
            *kept = (value, id).max(*kept);
        }
        map.index(unindexed, |new, old| new >= old);
        assert_eq!(map.len, plain.len());
        for (text, (value, id)) in plain {
            assert_eq!(map.find(Hashed::new(&text)), Some(id));
            assert_eq!(map.remove(id), Some(value));
        }
        assert!(map.is_empty());
    }

    #[test]
    fn no_operation_rehashes_more_than_a_few_shards_and_memory_comes_back() {
        let (mut map, mut most) = (StringMap::<()>::default(), 0);
        let insert = |number: u32| {
            let (id, ()) = map.find_or_insert_with(Hashed::new(&number.to_string()), || ());
            most = most.max(PLACED.take());
            id
        };
        let mut ids: Vec<Id> = (0..50_000).map(insert).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut ids);
        for &id in &ids[10..] {
            assert!(map.remove(id).is_some());
            most = most.max(PLACED.take());
        }
        assert!((SPLIT_ABOVE..6 * SPLIT_ABOVE).contains(&most), "{most} at once");
        assert!(map.shards.len() == 1 && map.shards[0].capacity() <= 8 * 11);
    }
}
