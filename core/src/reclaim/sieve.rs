//! Telling the live records of some segments from the rest.

use foldhash::HashMap;

use super::inventory::Inventory;
use super::keys::{Family, KeySet, Keys, Page};
use crate::log::Record;

/// A segment, a subject and a family.
type Heading = (u64, u32, Family);

pub(crate) struct Sieve {
    sets: HashMap<Heading, KeySet>,
    /// For each family the page last looked at, which its next record most likely belongs to as well.
    recent: [Option<(Heading, Page)>; Family::ALL.len()],
}

impl Sieve {
    pub(crate) fn new(inventory: &Inventory, has_segment: impl Fn(u64) -> bool) -> Self {
        let mut sets = HashMap::<Heading, KeySet>::default();
        for (subject, share) in inventory.shares().filter(|it| has_segment(it.1.segment)) {
            sets.entry((share.segment, subject, share.family)).or_default().add(&share.keys);
        }
        Self { sets, recent: Default::default() }
    }

    /// Those of a record's `keys` that are alive.
    #[inline]
    pub(crate) fn live(&mut self, record: &Record<'_>, keys: Keys) -> impl Iterator<Item = u64> {
        let heading = (record.position().segment(), record.subject(), keys.family);
        (keys.first..keys.first + u64::from(keys.count)).filter(move |&key| {
            let Page { number, bits } = Page::of(key);
            match &mut self.recent[heading.2 as usize] {
                Some((known, page)) if *known == heading && page.number == number => {
                    page.bits & bits != 0
                }
                recent => {
                    let live = self.sets.get(&heading).map_or(0, |set| set.bits(number));
                    *recent = Some((heading, Page { number, bits: live }));
                    live & bits != 0
                }
            }
        })
    }

    pub(super) fn sets(&self) -> impl Iterator<Item = (Heading, &KeySet)> {
        self.sets.iter().map(|(&heading, set)| (heading, set))
    }
}
