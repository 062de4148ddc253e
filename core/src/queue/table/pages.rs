//! Entries in pages of 64 numbers, and the pages in the order of their entries' times.

use super::bounds::Bounds;
use super::directory::Directory;
use super::entry::PackedEntry;
use crate::clock::Millis;
use crate::collections::Packed;
use crate::queue::rules::{Phase, Seq};

/// A time that an entry may have. None depends on the queue's settings.
#[derive(Clone, Copy)]
pub(super) enum Time {
    /// When its delay or lease ends, or it expires.
    Timer,
    /// When it became a dead letter, unless it is outbound: its age must not discard that.
    Death,
    /// When it became ready, if that was after its enqueue.
    Return,
}

/// A tree with a node for each entry's time would take half as much memory again as the entries. So
/// only pages are kept in order, each by a bound. An entry that changes or goes leaves the bound alone, so
/// it may be too low until it is tightened.
#[derive(Default)]
pub(super) struct Pages {
    /// No page is empty but `idle`.
    by_number: Directory<Page>,
    /// For each [`Time`].
    by_bound: [Bounds; 3],
    /// The page that became empty last. It stays, since in a queue that keeps up it has the next entry too.
    idle: u64,
}

struct Page {
    entries: Packed<PackedEntry>,
    /// For each [`Time`], one that no entry's is before.
    bounds: [Millis; 3],
}

impl Time {
    /// `NEVER` if the entry has no such time.
    #[inline(always)]
    fn of(self, entry: &PackedEntry) -> Millis {
        match (self, entry.phase()) {
            _ if entry.is_hidden() => Millis::NEVER,
            (Self::Timer, _) => entry.phase_ends_at(),
            (Self::Death, Phase::Dead) if !entry.is_outbound() => entry.at(),
            (Self::Return, Phase::Ready) if entry.at() != Millis(0) => entry.at(),
            _ => Millis::NEVER,
        }
    }
}

impl Pages {
    #[inline(always)]
    pub(super) fn get(&self, seq: Seq) -> Option<&PackedEntry> {
        let (number, index) = locate(seq);
        self.by_number.get(number)?.entries.get(index)
    }

    /// A bit for each entry of a page.
    pub(super) fn present(&self, number: u64) -> u64 {
        self.by_number.get(number).map_or(0, |page| page.entries.present())
    }

    #[cfg(test)]
    pub(super) fn from(&self, from: Seq) -> impl Iterator<Item = (Seq, &PackedEntry)> {
        let pages: std::collections::BTreeMap<_, _> = self.by_number.iter().collect();
        let entries = pages.into_iter().flat_map(|(number, page)| {
            page.entries.iter().map(move |(index, entry)| (Seq(number * 64).plus(index), entry))
        });
        entries.skip_while(move |&(seq, _)| seq < from)
    }

    /// There is no entry at `seq` yet.
    #[inline(always)]
    pub(super) fn insert(&mut self, seq: Seq, entry: PackedEntry) {
        let (number, index) = locate(seq);
        let Page { entries, bounds } = match self.by_number.get_mut(number) {
            Some(page) => page,
            None => Page::add(&mut self.by_number, number),
        };
        cover(number, bounds, &entry, &mut self.by_bound);
        entries.insert(index, entry);
    }

    /// Runs `change` on the entry at `seq`, if there is one.
    #[inline(always)]
    pub(super) fn update(&mut self, seq: Seq, change: impl FnOnce(&mut PackedEntry)) {
        let (number, index) = locate(seq);
        let Some(Page { entries, bounds }) = self.by_number.get_mut(number) else { return };
        let Some(entry) = entries.get_mut(index) else { return };
        change(entry);
        cover(number, bounds, entry, &mut self.by_bound);
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, seq: Seq) -> Option<PackedEntry> {
        let (number, index) = locate(seq);
        let page = self.by_number.get_mut(number)?;
        let entry = page.entries.remove(index)?;
        if page.entries.present() == 0 {
            for (bounds, bound) in self.by_bound.iter_mut().zip(&mut page.bounds) {
                bounds.set(number, bound, Millis::NEVER);
            }
            if self.idle != number {
                self.set_idle(number);
            }
        }
        Some(entry)
    }

    #[cold]
    fn set_idle(&mut self, number: u64) {
        let old = std::mem::replace(&mut self.idle, number);
        if self.present(old) == 0 {
            self.by_number.remove(old);
        }
    }

    /// No entry has an earlier `time`.
    #[inline]
    pub(super) fn bound(&self, time: Time) -> Millis {
        self.by_bound[time as usize].first().0
    }

    /// Reads the page that is first by `time`. Returns its first number, and a bit for each of its entries
    /// whose `time` is at most `limit`. The page's bound rises to the earliest of the others, so each of
    /// these must be updated or removed, or else the page given to [`cover_all`](Self::cover_all).
    #[inline(always)]
    pub(super) fn scan_first(&mut self, time: Time, limit: Millis) -> (Seq, u64) {
        let (_, number) = self.by_bound[time as usize].first();
        let Some(page) = self.by_number.get_mut(number) else { return (Seq(0), 0) };
        let (mut earliest, mut reached) = (Millis::NEVER, 0);
        for (index, entry) in page.entries.iter() {
            let at = time.of(entry);
            earliest = earliest.min(if at <= limit { Millis::NEVER } else { at });
            reached |= u64::from(at <= limit) << index;
        }
        #[cfg(test)]
        super::touched::count(page.entries.present().count_ones() as usize);
        self.by_bound[time as usize].set(number, &mut page.bounds[time as usize], earliest);
        (Seq(number * 64), reached)
    }

    /// Lowers the bounds of the page that starts at `first` to cover all its entries.
    pub(super) fn cover_all(&mut self, first: Seq) {
        let number = first.0 / 64;
        let Some(Page { entries, bounds }) = self.by_number.get_mut(number) else { return };
        entries.iter().for_each(|(_, entry)| cover(number, bounds, entry, &mut self.by_bound));
    }
}

impl Page {
    #[cold]
    fn add(pages: &mut Directory<Self>, number: u64) -> &mut Self {
        let entries = Packed::after(pages.get(number.wrapping_sub(1)).map(|page| &page.entries));
        pages.insert(number, Box::new(Self { entries, bounds: [Millis::NEVER; 3] }))
    }
}

/// Lowers the `bounds` of a page to cover one of its entries.
#[inline(always)]
fn cover(number: u64, bounds: &mut [Millis; 3], entry: &PackedEntry, by_bound: &mut [Bounds; 3]) {
    for time in [Time::Timer, Time::Death, Time::Return] {
        let at = time.of(entry);
        if at != Millis::NEVER && at < bounds[time as usize] {
            by_bound[time as usize].set(number, &mut bounds[time as usize], at);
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
