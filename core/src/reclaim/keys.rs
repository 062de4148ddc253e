//! The numbers by which a subject says which of its records it still needs.

use std::ops::Range;

use crate::log::{Position, Record, framed};

/// What a key stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Family {
    /// The number of a message or an event.
    Numbered,
    /// The number of a message, for a record of its state. Only the newest such record is needed.
    State,
    /// A time, which many records may share.
    Timed,
    /// The record's offset in its segment. The subject is shown the record itself.
    Placed,
}

impl Family {
    pub(super) const ALL: [Self; 4] = [Self::Numbered, Self::State, Self::Timed, Self::Placed];
}

/// Consecutive keys. Their record is needed while any of them is alive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keys {
    pub(crate) family: Family,
    pub(crate) first: u64,
    pub(crate) count: u32,
    /// The size of the copy that is made for each.
    pub(crate) bytes: u32,
}

/// When a record is needed, once the log's head has passed it.
pub(crate) enum Need {
    Never,
    While(Keys),
    /// The record has been damaged since it was written.
    Unknown,
}

impl Need {
    /// For a record that is copied as it is.
    #[inline]
    pub(crate) fn keyed(family: Family, key: u64, record: &Record<'_>) -> Self {
        Self::While(Keys {
            family,
            first: key,
            count: 1,
            bytes: framed(record.body().len()) as u32,
        })
    }

    pub(crate) fn placed(record: &Record<'_>) -> Self {
        Self::keyed(Family::Placed, place_key(record.position()), record)
    }
}

pub(super) fn place_key(position: Position) -> u64 {
    position.0 - Position::new(position.segment(), 0).0
}

pub(super) fn place(segment: u64, key: u64) -> Position {
    Position(Position::new(segment, 0).0 + key)
}

/// A bit for each of the 64 keys from 64 times `number` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Page {
    pub(crate) number: u64,
    pub(crate) bits: u64,
}

impl Page {
    #[inline]
    pub(crate) fn of(key: u64) -> Self {
        Self { number: key / 64, bits: 1 << (key % 64) }
    }

    /// Those of `keys` that page `number` has.
    pub(super) fn within(number: u64, keys: &Range<u64>) -> Self {
        let (mut from_start, mut from_end) =
            (Self { number, bits: u64::MAX }, Self { number, bits: u64::MAX });
        from_start.remove_below(keys.start);
        from_end.remove_below(keys.end);
        Self { number, bits: from_start.bits & !from_end.bits }
    }

    #[inline]
    pub(crate) fn first_key(self) -> u64 {
        self.number * 64
    }

    #[inline]
    pub(crate) fn remove_below(&mut self, key: u64) {
        let count = key.saturating_sub(self.first_key()).min(64);
        self.bits &= u64::MAX.checked_shl(count as u32).unwrap_or(0);
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = u64> {
        (0..64).filter(move |bit| self.bits >> bit & 1 != 0).map(move |bit| self.first_key() + bit)
    }
}

/// Pages in rising order, none of them empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct KeySet(Vec<Page>);

impl KeySet {
    /// Takes pages in any order.
    pub(super) fn of(mut pages: Vec<Page>) -> Self {
        // The stable sort merges runs that are in order already.
        pages.sort_by_key(|page| page.number);
        pages.dedup_by(|next, page| {
            let is_same = next.number == page.number;
            page.bits |= if is_same { next.bits } else { 0 };
            is_same
        });
        pages.retain(|page| page.bits != 0);
        pages.shrink_to_fit();
        Self(pages)
    }

    pub(super) fn pages(&self) -> &[Page] {
        &self.0
    }

    pub(super) fn len(&self) -> u64 {
        self.0.iter().map(|page| u64::from(page.bits.count_ones())).sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn bits(&self, number: u64) -> u64 {
        self.find(number).map_or(0, |index| self.0[index].bits)
    }

    pub(crate) fn contains(&self, key: u64) -> bool {
        self.bits(key / 64) & Page::of(key).bits != 0
    }

    pub(crate) fn insert(&mut self, key: u64) {
        let page = Page::of(key);
        match self.find(page.number) {
            Ok(index) => self.0[index].bits |= page.bits,
            Err(index) => self.0.insert(index, page),
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        *self = Self::of([&self.0[..], &other.0].concat());
    }

    /// Lets `clear` take bits away.
    pub(super) fn change<T>(&mut self, clear: impl FnOnce(&mut [Page]) -> T) -> T {
        let outcome = clear(&mut self.0);
        self.0.retain(|page| page.bits != 0);
        if self.0.len() < self.0.capacity() / 2 {
            self.0.shrink_to_fit();
        }
        outcome
    }

    /// Whether the two have pages in the same range.
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        let ends = |set: &Self| Some((set.0.first()?.number, set.0.last()?.number));
        ends(self).zip(ends(other)).is_some_and(|(a, b)| a.0 <= b.1 && b.0 <= a.1)
    }

    fn find(&self, number: u64) -> Result<usize, usize> {
        self.0.binary_search_by_key(&number, |page| page.number)
    }
}
