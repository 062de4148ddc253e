//! Items with a text that are known by a small number, which stays theirs until they are removed.

use std::num::NonZeroU32;

use super::row::Row;

/// An item's number. After the item's removal another may get it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(NonZeroU32);

impl Id {
    /// One that no slab gives out.
    pub(crate) const RESERVED: Self = Self(NonZeroU32::MAX);

    #[inline]
    fn new(shelf: usize, row: usize, place: usize) -> Self {
        let number =
            u32::try_from((shelf << 12 | row << 6 | place) + 1).ok().filter(|&it| it < u32::MAX);
        Self(number.and_then(NonZeroU32::new).expect("a slab holds fewer than 2^32 - 1 items"))
    }

    pub(crate) fn number(self) -> u32 {
        self.0.get()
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
    /// The last is not empty, unless it is the slab's first, which is kept for an item that comes and goes
    /// alone.
    rows: Vec<Row<T>>,
    /// A bit for each row that is full.
    full: u64,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { shelves: Vec::new(), first_open: 0 }
    }
}

impl<T> Slab<T> {
    #[inline(always)]
    pub(super) fn get(&self, id: Id) -> Option<(&str, &T)> {
        let (shelf, row, place) = id.parts();
        self.shelves.get(shelf)?.rows.get(row)?.get(place)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, id: Id) -> Option<(&str, &mut T)> {
        let (shelf, row, place) = id.parts();
        self.shelves.get_mut(shelf)?.rows.get_mut(row)?.get_mut(place)
    }

    /// The lowest number in use above `last`, or of all.
    pub(super) fn next(&self, last: Option<Id>) -> Option<Id> {
        let from = last.map_or(0, |id| id.0.get() as usize);
        for (index, shelf) in self.shelves.iter().enumerate().skip(from >> 12) {
            let skipped = from.saturating_sub(index << 12);
            for (row, items) in shelf.rows.iter().enumerate().skip(skipped >> 6) {
                let rest = items.present() & u64::MAX << skipped.saturating_sub(row << 6);
                if rest != 0 {
                    return Some(Id::new(index, row, rest.trailing_zeros() as usize));
                }
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, text: &str, item: T) -> (Id, &mut T) {
        while self.shelves.get(self.first_open).is_some_and(|shelf| shelf.full == u64::MAX) {
            self.first_open += 1;
        }
        let open = self.shelves.get(self.first_open);
        if open.is_none_or(|shelf| shelf.full.trailing_ones() as usize == shelf.rows.len()) {
            self.add_row();
        }
        let shelf = &mut self.shelves[self.first_open];
        let row = shelf.full.trailing_ones() as usize;
        let items = &mut shelf.rows[row];
        let place = items.present().trailing_ones() as usize;
        shelf.full |= u64::from(items.present() | 1 << place == u64::MAX) << row;
        (Id::new(self.first_open, row, place), items.insert(place, text, item))
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, id: Id) -> Option<T> {
        let (index, row, place) = id.parts();
        let shelf = self.shelves.get_mut(index)?;
        let items = shelf.rows.get_mut(row)?;
        let item = items.remove(place)?;
        shelf.full &= !(1 << row);
        self.first_open = self.first_open.min(index);
        if items.present() == 0 && (index, row) != (0, 0) {
            self.free_row(index, row);
        }
        Some(item)
    }

    /// Adds a row to the shelf at `first_open`, which is made if need be.
    #[cold]
    fn add_row(&mut self) {
        if self.first_open == self.shelves.len() {
            self.shelves.push(Shelf { rows: Vec::new(), full: 0 });
        }
        // A row that follows a full one is likely to fill too.
        let before = self.shelves[..=self.first_open].iter().rev().find_map(|it| it.rows.last());
        let row = before.map_or_else(Row::default, Row::another);
        self.shelves[self.first_open].rows.push(row);
    }

    #[cold]
    fn free_row(&mut self, shelf: usize, row: usize) {
        let rows = &mut self.shelves[shelf].rows;
        rows[row] = Row::default();
        pop_while(rows, |last| last.present() == 0);
        pop_while(&mut self.shelves, |last| last.rows.is_empty());
    }
}

/// Gives back the memory too, once most of it is unused.
fn pop_while<T>(items: &mut Vec<T>, is_empty: impl Fn(&T) -> bool) {
    while items.pop_if(|last| is_empty(last)).is_some() {}
    if items.len() < items.capacity().div_ceil(4) {
        items.shrink_to(items.len() * 2);
    }
}
