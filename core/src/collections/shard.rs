//! One shard of a map's index: ids by the hash of their key.
//!
//! A new key of a large map is in no cache. Here looking for it and adding it touch one cache line, where a table
//! that keeps its tags apart from its buckets misses twice. It probes linearly, and is at most three quarters full.

use super::slab::Id;

#[derive(Default)]
pub(super) struct Shard {
    /// None, or a power of two.
    places: Box<[Option<Bucket>]>,
    len: usize,
}

/// It has the hash, so that a shard grows and splits without reading a key.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    pub(super) hash: u32,
    pub(super) id: Id,
}

#[cfg(test)]
thread_local! {
    /// How many buckets have been given a place.
    pub(super) static PLACED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Shard {
    pub(super) fn with_capacity(buckets: usize) -> Self {
        let places = if buckets == 0 { 0 } else { (buckets * 4).div_ceil(3).next_power_of_two() };
        Self { places: vec![None; places].into(), len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn capacity(&self) -> usize {
        self.places.len() * 3 / 4
    }

    pub(super) fn into_buckets(self) -> impl Iterator<Item = Bucket> {
        self.places.into_iter().flatten()
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u32, is_wanted: impl Fn(Id) -> bool) -> Option<Id> {
        Some(self.places[self.place_of(hash, is_wanted)?]?.id)
    }

    #[inline(always)]
    pub(super) fn add(&mut self, bucket: Bucket) {
        if self.len == self.capacity() {
            self.resize(self.len + 1);
        }
        #[cfg(test)]
        PLACED.set(PLACED.get() + 1);
        let mut place = self.home(bucket.hash);
        while self.places[place].is_some() {
            place = self.after(place);
        }
        self.places[place] = Some(bucket);
        self.len += 1;
    }

    #[inline]
    pub(super) fn remove(&mut self, Bucket { hash, id }: Bucket) {
        let Some(mut gap) = self.place_of(hash, |other| other == id) else { return };
        // A search ends at an empty place, so each bucket that was pushed past the gap moves back into it.
        let (mut place, mask) = (self.after(gap), self.places.len() - 1);
        while let Some(bucket) = self.places[place] {
            if place.wrapping_sub(self.home(bucket.hash)) & mask >= place.wrapping_sub(gap) & mask {
                (self.places[gap], gap) = (Some(bucket), place);
            }
            place = self.after(place);
        }
        self.places[gap] = None;
        self.len -= 1;
        if self.len < self.capacity() / 8 {
            self.resize(self.len * 2);
        }
    }

    #[inline(always)]
    fn place_of(&self, hash: u32, is_wanted: impl Fn(Id) -> bool) -> Option<usize> {
        let mut place = self.home(hash);
        loop {
            let bucket = (*self.places.get(place)?)?;
            if bucket.hash == hash && is_wanted(bucket.id) {
                return Some(place);
            }
            place = self.after(place);
        }
    }

    /// A shard's keys agree in the low bits of their hash, so this goes by the high ones.
    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.places.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn after(&self, place: usize) -> usize {
        (place + 1) & (self.places.len() - 1)
    }

    #[cold]
    fn resize(&mut self, capacity: usize) {
        let old = std::mem::replace(self, Self::with_capacity(capacity));
        old.into_buckets().for_each(|bucket| self.add(bucket));
    }
}
