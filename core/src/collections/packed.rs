//! An array of 64 places, of which the empty ones take no memory.

use std::collections::VecDeque;

/// The capacities that `Packed::items` goes through. A vector that doubles would leave up to half unused.
const CAPACITIES: [usize; 9] = [1, 4, 8, 12, 16, 24, 32, 48, 64];

/// Every `index` is below 64.
pub(crate) struct Packed<T> {
    /// A bit for each place that has an item.
    present: u64,
    /// In the order of their places. Items mostly come at the back and go at the front.
    items: VecDeque<T>,
}

impl<T> Default for Packed<T> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<T> Packed<T> {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { present: 0, items: VecDeque::with_capacity(capacity) }
    }

    /// An empty one. If the one `before` it is full, it is likely to fill too, and gets all its room at once.
    pub(crate) fn after(before: Option<&Self>) -> Self {
        Self::with_capacity(if before.is_some_and(|it| it.present == u64::MAX) { 64 } else { 0 })
    }

    /// Bit `i` is set if place `i` has an item.
    #[inline]
    pub(crate) fn present(&self) -> u64 {
        self.present
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        self.items.get(self.find(index)?)
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        self.items.get_mut(self.find(index)?)
    }

    /// Fills the empty place at `index`.
    #[inline(always)]
    pub(crate) fn insert(&mut self, index: usize, item: T) -> &mut T {
        debug_assert!(self.find(index).is_none(), "a place has one item");
        if self.items.len() == self.items.capacity() {
            self.resize();
        }
        let is_last = self.present >> index == 0;
        let offset = if is_last { self.items.len() } else { self.offset(index) };
        if is_last {
            self.items.push_back(item)
        } else {
            self.items.insert(offset, item)
        }
        self.present |= 1 << index;
        &mut self.items[offset]
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, index: usize) -> Option<T> {
        let item = match self.find(index)? {
            0 => self.items.pop_front(),
            offset => self.items.remove(offset),
        };
        self.present &= !(1 << index);
        // Whoever owns an empty one drops it, or fills it again.
        if self.present != 0 && self.items.capacity() > 4.max(2 * self.items.len()) {
            self.resize();
        }
        item
    }

    /// Leaves room for one more item, and for few others.
    #[cold]
    fn resize(&mut self) {
        let capacity = capacity_for(self.items.len() + 1);
        self.items.reserve_exact(capacity - self.items.len());
        self.items.shrink_to(capacity);
    }

    pub(crate) fn items_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.items.iter_mut()
    }

    /// The items with their places, in order.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        let mut rest = self.present;
        self.items.iter().map(move |item| {
            let index = rest.trailing_zeros() as usize;
            rest &= rest - 1;
            (index, item)
        })
    }

    /// The offset in `items` of the item at `index`.
    #[inline(always)]
    fn find(&self, index: usize) -> Option<usize> {
        (self.present >> index & 1 == 1).then(|| self.offset(index))
    }

    /// How many items come before `index`.
    #[inline(always)]
    fn offset(&self, index: usize) -> usize {
        // Mostly the first item is wanted, or one with no empty place before it.
        let all = (1 << index) - 1;
        match self.present & all {
            0 => 0,
            before if before == all => index,
            before => count(before),
        }
    }
}

/// It takes a dozen instructions on baseline x86-64. If inlined, they run even when a shortcut applies.
#[inline(never)]
fn count(bits: u64) -> usize {
    bits.count_ones() as usize
}

fn capacity_for(len: usize) -> usize {
    CAPACITIES.into_iter().find(|&capacity| capacity >= len).unwrap_or(len)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn behaves_as_a_plain_map_and_stays_half_full() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut packed, mut plain) = (Packed::default(), BTreeMap::new());
            for step in 0..600 {
                let index = random.usize(..64);
                if (random.u8(..10) == 0) == (step >= 300) {
                    let item =
                        packed.get(index).copied().unwrap_or_else(|| *packed.insert(index, step));
                    assert_eq!(item, *plain.entry(index).or_insert(step), "seed {seed}");
                } else {
                    assert_eq!(packed.remove(index), plain.remove(&index), "seed {seed}");
                }
                assert!(packed.iter().eq(plain.iter().map(|(&at, item)| (at, item))));
                assert_eq!(packed.get(63 - index), plain.get(&(63 - index)), "seed {seed}");
                assert!(packed.items.capacity() <= 4.max(2 * plain.len()), "seed {seed}");
            }
        }
    }
}
