//! Items that are known by a small number, which stays theirs until they are removed.

use std::num::NonZeroU32;

use super::packed::Packed;

/// An item's number. After the item's removal another may get it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(NonZeroU32);

impl Id {
    fn new(shelf: usize, row: usize, place: usize) -> Self {
        let number = u32::try_from((shelf << 12 | row << 6 | place) + 1).ok();
        Self(number.and_then(NonZeroU32::new).expect("a slab holds fewer than 2^32 items"))
    }

    /// The shelf, the row on it, and the place in that.
    #[inline]
    fn parts(self) -> (usize, usize, usize) {
        let index = self.0.get() as usize - 1;
        (index >> 12, index >> 6 & 63, index & 63)
    }
}

/// A new item gets the lowest free number, so the shelves at the end empty first.
pub(super) struct Slab<T> {
    /// The last is not empty, unless it is the first.
    shelves: Vec<Shelf<T>>,
    /// Every shelf before this one is full.
    first_open: usize,
}

/// Up to 64 rows of up to 64 items.
struct Shelf<T> {
    /// No row is empty but the slab's first, which is kept for an item that comes and goes alone.
    rows: Packed<Packed<T>>,
    /// A bit for each row that is full.
    full: u64,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { shelves: Vec::new(), first_open: 0 }
    }
}

impl<T> Slab<T> {
    #[inline]
    pub(super) fn get(&self, id: Id) -> Option<&T> {
        let (shelf, row, place) = id.parts();
        self.shelves.get(shelf)?.rows.get(row)?.get(place)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        let (shelf, row, place) = id.parts();
        self.shelves.get_mut(shelf)?.rows.get_mut(row)?.get_mut(place)
    }

    pub(super) fn insert(&mut self, item: T) -> (Id, &mut T) {
        while self.shelves.get(self.first_open).is_some_and(|shelf| shelf.full == u64::MAX) {
            self.first_open += 1;
        }
        if self.first_open == self.shelves.len() {
            self.shelves.push(Shelf { rows: Packed::default(), full: 0 });
        }
        let shelf = &mut self.shelves[self.first_open];
        let row = shelf.full.trailing_ones() as usize;
        // A row that follows a full one is likely to fill too.
        let capacity = if row == 0 { 0 } else { 64 };
        let items = shelf.rows.get_or_insert_with(row, || Packed::with_capacity(capacity));
        let place = items.present().trailing_ones() as usize;
        shelf.full |= u64::from(items.present().count_zeros() == 1) << row;
        (Id::new(self.first_open, row, place), items.get_or_insert_with(place, || item))
    }

    pub(super) fn remove(&mut self, id: Id) -> Option<T> {
        let (index, row, place) = id.parts();
        let shelf = self.shelves.get_mut(index)?;
        let items = shelf.rows.get_mut(row)?;
        let item = items.remove(place)?;
        shelf.full &= !(1 << row);
        self.first_open = self.first_open.min(index);
        if items.present() == 0 && (index, row) != (0, 0) {
            shelf.rows.remove(row);
            while self.shelves.pop_if(|last| last.rows.present() == 0).is_some() {}
            if self.shelves.len() < self.shelves.capacity() / 4 {
                self.shelves.shrink_to(self.shelves.len() * 2);
            }
        }
        Some(item)
    }
}
