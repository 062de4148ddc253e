//! Entries in pages of 64 numbers, and the pages in the order of their entries' times.

use std::collections::BTreeSet;
use std::collections::btree_map::{self, BTreeMap};

use super::entry::PackedEntry;
use crate::clock::Millis;
use crate::collections::Packed;
use crate::queue::rules::{Phase, Seq};

/// A time that an entry may have. None depends on the queue's settings.
#[derive(Clone, Copy)]
pub(super) enum Time {
    /// When its delay or lease ends, or it expires.
    Timer,
    /// When it became a dead letter.
    Death,
    /// When it became ready, if that was after its enqueue.
    Return,
}

const TIMES: [Time; 3] = [Time::Timer, Time::Death, Time::Return];

/// A tree with a node for each entry's time would take half as much memory again as the entries. So
/// only pages are kept in order, each by a bound. An entry that changes or goes leaves the bound alone, so
/// it may be too low until it is tightened.
#[derive(Default)]
pub(super) struct Pages {
    /// No page is empty.
    by_number: BTreeMap<u64, Page>,
    /// For each [`Time`], the bounds that are not `NEVER`, with their pages' numbers.
    by_bound: [BTreeSet<(Millis, u64)>; 3],
}

struct Page {
    entries: Packed<PackedEntry>,
    /// For each [`Time`], one that no entry's is before.
    bounds: [Millis; 3],
}

impl Time {
    /// `NEVER` if the entry has no such time.
    #[inline]
    fn of(self, entry: &PackedEntry) -> Millis {
        match (self, entry.phase()) {
            _ if entry.is_hidden() => Millis::NEVER,
            (Self::Timer, _) => entry.phase_ends_at(),
            (Self::Death, Phase::Dead) => entry.at(),
            (Self::Return, Phase::Ready) if entry.at() != Millis(0) => entry.at(),
            _ => Millis::NEVER,
        }
    }
}

impl Pages {
    #[inline]
    pub(super) fn get(&self, seq: Seq) -> Option<&PackedEntry> {
        let (number, index) = locate(seq);
        self.by_number.get(&number)?.entries.get(index)
    }

    /// A bit for each entry of a page.
    pub(super) fn present(&self, number: u64) -> u64 {
        self.by_number.get(&number).map_or(0, |page| page.entries.present())
    }

    #[cfg(test)]
    pub(super) fn from(&self, from: Seq) -> impl Iterator<Item = (Seq, &PackedEntry)> {
        let entries = self.by_number.range(locate(from).0..).flat_map(|(&number, page)| {
            page.entries.iter().map(move |(index, entry)| (Seq(number * 64).plus(index), entry))
        });
        entries.skip_while(move |&(seq, _)| seq < from)
    }

    /// There is no entry at `seq` yet.
    #[inline]
    pub(super) fn insert(&mut self, seq: Seq, entry: PackedEntry) {
        let (number, index) = locate(seq);
        let page = match self.by_number.last_entry().filter(|last| *last.key() == number) {
            Some(last) => last.into_mut(),
            None => self.by_number.entry(number).or_insert_with(Page::new),
        };
        debug_assert!(page.entries.get(index).is_none(), "a number has one entry");
        page.entries.get_or_insert_with(index, || entry);
        page.cover(number, &entry, &mut self.by_bound);
    }

    /// Runs `change` on the entry at `seq`, if there is one.
    #[inline]
    pub(super) fn update(&mut self, seq: Seq, change: impl FnOnce(&mut PackedEntry)) {
        let (number, index) = locate(seq);
        let Some(page) = self.by_number.get_mut(&number) else { return };
        let Some(entry) = page.entries.get_mut(index) else { return };
        change(entry);
        let entry = *entry;
        page.cover(number, &entry, &mut self.by_bound);
    }

    pub(super) fn remove(&mut self, seq: Seq) -> Option<PackedEntry> {
        let (number, index) = locate(seq);
        let btree_map::Entry::Occupied(mut page) = self.by_number.entry(number) else {
            return None;
        };
        let entry = page.get_mut().entries.remove(index);
        if page.get().entries.present() == 0 {
            let mut page = page.remove();
            for time in TIMES {
                page.set_bound(number, time, Millis::NEVER, &mut self.by_bound);
            }
        }
        entry
    }

    /// No entry has an earlier `time`.
    #[inline]
    pub(super) fn bound(&self, time: Time) -> Millis {
        self.by_bound[time as usize].first().map_or(Millis::NEVER, |first| first.0)
    }

    /// Tightens the bound of the page that is first by `time`. Returns that page's first number, and a bit
    /// for each of its entries whose `time` is at most `limit`.
    pub(super) fn scan_first(&mut self, time: Time, limit: Millis) -> (Seq, u64) {
        let first = self.by_bound[time as usize].first().map(|first| first.1);
        let page = first.and_then(|number| Some((number, self.by_number.get_mut(&number)?)));
        let Some((number, page)) = page else { return (Seq(0), 0) };
        let (mut earliest, mut reached) = (Millis::NEVER, 0);
        for (index, entry) in page.entries.iter() {
            let at = time.of(entry);
            earliest = earliest.min(at);
            reached |= u64::from(at <= limit) << index;
        }
        #[cfg(test)]
        super::touched::count(page.entries.present().count_ones() as usize);
        page.set_bound(number, time, earliest, &mut self.by_bound);
        (Seq(number * 64), reached)
    }
}

impl Page {
    fn new() -> Self {
        Self { entries: Packed::default(), bounds: [Millis::NEVER; 3] }
    }

    #[inline]
    fn cover(
        &mut self,
        number: u64,
        entry: &PackedEntry,
        by_bound: &mut [BTreeSet<(Millis, u64)>],
    ) {
        for time in TIMES {
            self.set_bound(number, time, time.of(entry).min(self.bounds[time as usize]), by_bound);
        }
    }

    #[inline]
    fn set_bound(
        &mut self,
        number: u64,
        time: Time,
        new: Millis,
        by_bound: &mut [BTreeSet<(Millis, u64)>],
    ) {
        let old = std::mem::replace(&mut self.bounds[time as usize], new);
        if old != new && old != Millis::NEVER {
            by_bound[time as usize].remove(&(old, number));
        }
        if old != new && new != Millis::NEVER {
            by_bound[time as usize].insert((new, number));
        }
    }
}

/// The number of an entry's page, and its index there.
#[inline]
fn locate(seq: Seq) -> (u64, usize) {
    #[cfg(test)]
    super::touched::count(1);
    (seq.0 / 64, (seq.0 % 64) as usize)
}
