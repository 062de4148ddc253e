//! Gathering the keys of one segment's records into shares.

use foldhash::HashMap;

use super::inventory::Share;
use super::keys::{Family, KeySet, Keys, Page};

#[derive(Default)]
pub(super) struct Sheet {
    rows: Vec<Row>,
    index: HashMap<Heading, usize>,
    /// For each family the row last added to, which its next record most likely belongs to as well.
    recent: [usize; Family::ALL.len()],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Heading {
    subject: u32,
    family: Family,
    size_class: u8,
}

struct Row {
    heading: Heading,
    /// This and the next count a key each time that it is added.
    keys: u64,
    bytes: u64,
    /// In any order.
    pages: Vec<Page>,
}

impl Sheet {
    #[inline(always)]
    pub(super) fn add(&mut self, subject: u32, Keys { family, first, count, bytes }: Keys) {
        let heading = Heading { subject, family, size_class: (bytes | 1).ilog2() as u8 / 2 };
        let recent = self.recent[family as usize];
        let is_recent = self.rows.get(recent).is_some_and(|row| row.heading == heading);
        let index = if is_recent { recent } else { self.turn_to(heading) };
        let row = &mut self.rows[index];
        row.keys += u64::from(count);
        row.bytes += u64::from(count) * u64::from(bytes);
        for page in (first..first + u64::from(count)).map(Page::of) {
            match row.pages.last_mut() {
                Some(last) if last.number == page.number => last.bits |= page.bits,
                _ => row.pages.push(page),
            }
        }
    }

    /// Each with its subject.
    pub(super) fn into_shares(self, segment: u64) -> impl Iterator<Item = (u32, Share)> {
        self.rows.into_iter().map(move |row| {
            let (Heading { subject, family, size_class }, keys) =
                (row.heading, KeySet::of(row.pages));
            // Of the states that share a key, only the newest is copied.
            let bytes = match family {
                Family::State => (row.bytes * keys.len()).div_ceil(row.keys),
                _ => row.bytes,
            };
            (subject, Share { segment, family, size_class, bytes, keys })
        })
    }

    #[inline(never)]
    fn turn_to(&mut self, heading: Heading) -> usize {
        let index = *self.index.entry(heading).or_insert(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(Row { heading, keys: 0, bytes: 0, pages: Vec::new() });
        }
        self.recent[heading.family as usize] = index;
        index
    }
}
