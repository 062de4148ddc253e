//! Up to 64 items that each have a text. The texts share one allocation.

use super::packed::Packed;

/// A buffer of at most this size is not worth shrinking.
const SMALL_BYTES: usize = 128;

pub(super) struct Row<T> {
    items: Packed<Item<T>>,
    /// It also has the texts of items that have been removed since the last `repack`.
    texts: String,
    /// How much of `texts` belongs to `items`.
    live_bytes: usize,
}

struct Item<T> {
    start: u32,
    end: u32,
    value: T,
}

impl<T> Item<T> {
    #[inline(always)]
    fn text<'a>(&self, texts: &'a str) -> &'a str {
        // It cannot fail. Without a panic, the compiler drops it for callers that want only the value.
        texts.get(self.start as usize..self.end as usize).unwrap_or_default()
    }
}

impl<T> Default for Row<T> {
    fn default() -> Self {
        Self { items: Packed::default(), texts: String::new(), live_bytes: 0 }
    }
}

impl<T> Row<T> {
    /// An empty row with room for as much as this one holds when it is full.
    pub(super) fn another(&self) -> Self {
        let texts = String::with_capacity(self.live_bytes);
        Self { items: Packed::with_capacity(64), texts, live_bytes: 0 }
    }

    /// A bit for each place that has an item.
    #[inline]
    pub(super) fn present(&self) -> u64 {
        self.items.present()
    }

    #[inline(always)]
    pub(super) fn get(&self, place: usize) -> Option<(&str, &T)> {
        self.items.get(place).map(|item| (item.text(&self.texts), &item.value))
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, place: usize) -> Option<(&str, &mut T)> {
        self.items.get_mut(place).map(|item| (item.text(&self.texts), &mut item.value))
    }

    /// Fills an empty place.
    #[inline(always)]
    pub(super) fn insert(&mut self, place: usize, text: &str, value: T) -> &mut T {
        if self.texts.capacity() - self.texts.len() < text.len() {
            self.repack(text.len());
        }
        let start = self.texts.len() as u32;
        self.texts.push_str(text);
        self.live_bytes += text.len();
        let end = u32::try_from(self.texts.len()).expect("64 texts take less than 4 GiB");
        &mut self.items.insert(place, Item { start, end, value }).value
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, place: usize) -> Option<T> {
        let Item { start, end, value } = self.items.remove(place)?;
        self.live_bytes -= (end - start) as usize;
        if self.present() == 0 {
            self.texts.clear();
        }
        if self.texts.capacity() > SMALL_BYTES.max(2 * self.live_bytes) {
            self.repack(0);
        }
        Some(value)
    }

    /// Drops the texts of removed items, and makes room for `more_bytes`. A quarter is left spare, so that
    /// a row whose items come and go copies a few texts for each.
    #[cold]
    fn repack(&mut self, more_bytes: usize) {
        let capacity = (self.live_bytes + more_bytes) * 5 / 4;
        if self.live_bytes == self.texts.len() {
            self.texts.reserve_exact(capacity - self.live_bytes);
            return self.texts.shrink_to(capacity);
        }
        let old = std::mem::replace(&mut self.texts, String::with_capacity(capacity));
        for item in self.items.items_mut() {
            let start = self.texts.len() as u32;
            self.texts.push_str(item.text(&old));
            (item.start, item.end) = (start, self.texts.len() as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn behaves_as_a_plain_map_and_stays_half_full() {
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut row, mut plain) = (Row::default(), BTreeMap::<_, (String, _)>::new());
            for step in 0..900 {
                let place = random.usize(..64);
                if random.u8(..10) >= [9, 5, 0][step / 300] {
                    assert_eq!(row.remove(place), plain.remove(&place).map(|it| it.1));
                } else if row.get(place).is_none() {
                    let text: String = (0..random.u8(..20)).map(|_| random.char(..)).collect();
                    row.insert(place, &text, step);
                    plain.insert(place, (text, step));
                }
                let items = (0..64).filter_map(|place| row.get(place));
                assert!(items.eq(plain.values().map(|it| (&*it.0, &it.1))), "seed {seed}");
                let bytes: usize = plain.values().map(|it| it.0.len()).sum();
                assert!(row.texts.capacity() <= SMALL_BYTES.max(2 * bytes), "seed {seed}");
            }
        }
    }
}
