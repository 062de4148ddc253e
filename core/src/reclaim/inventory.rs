//! Which records are needed in each segment, and about how much they take (K1).

use std::collections::BTreeMap;

use super::keys::{Family, KeySet, Page};
use crate::log::is_cold;

/// One subject's live records of one family and size in one segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Share {
    pub(super) segment: u64,
    pub(super) family: Family,
    /// The sizes in a class are within a factor of four, so a count of keys says much about `bytes`.
    pub(super) size_class: u8,
    /// What their copies would take. It shrinks in proportion to `keys`.
    pub(super) bytes: u64,
    pub(super) keys: KeySet,
}

/// What orders a subject's shares: the segment, the family and the size class.
pub(super) type Heading = (u64, Family, u8);

impl Share {
    pub(super) fn heading(&self) -> Heading {
        (self.segment, self.family, self.size_class)
    }
}

#[derive(Default)]
pub(crate) struct Inventory {
    /// No share is empty.
    shares: BTreeMap<u32, Vec<Share>>,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    /// For each segment that has a share.
    live_bytes: BTreeMap<u64, u64>,
    /// The head that the keep list in force goes with.
    head: u64,
    /// Whether a share has changed that is on that list, or is cold.
    is_list_stale: bool,
}

impl Inventory {
    pub(super) fn live_bytes(&self, segment: u64) -> u64 {
        self.totals.live_bytes.get(&segment).map_or(0, |&bytes| bytes)
    }

    pub(super) fn total_live_bytes(&self) -> u64 {
        self.totals.live_bytes.values().sum()
    }

    /// The segments that a keep list for `head` names, in rising order.
    pub(super) fn kept(&self, head: u64) -> Vec<u64> {
        self.totals.live_bytes.keys().copied().filter(|&it| it < head || is_cold(it)).collect()
    }

    pub(super) fn is_list_stale(&self) -> bool {
        self.totals.is_list_stale
    }

    /// Notes that the keep list in force for `head` says what the inventory does.
    pub(super) fn mark_listed(&mut self, head: u64) {
        (self.totals.head, self.totals.is_list_stale) = (head, false);
    }

    /// In the order of the subjects.
    pub(super) fn shares(&self) -> impl Iterator<Item = (u32, &Share)> {
        self.shares.iter().flat_map(|(&subject, all)| all.iter().map(move |one| (subject, one)))
    }

    /// In the order of their headings.
    pub(super) fn shares_of(&self, subject: u32) -> &[Share] {
        self.shares.get(&subject).map_or(&[], Vec::as_slice)
    }

    pub(super) fn add(&mut self, subject: u32, new: Share) {
        self.totals.change(new.segment, 0, new.bytes);
        let shares = self.shares.entry(subject).or_default();
        match shares.binary_search_by_key(&new.heading(), Share::heading) {
            Ok(index) => {
                shares[index].bytes += new.bytes;
                shares[index].keys.add(&new.keys);
            }
            Err(index) => {
                // Most subjects have one share or two.
                shares.reserve_exact(usize::from(shares.len() < 4));
                shares.insert(index, new);
            }
        }
    }

    /// As [`add`](Self::add), for records that are newer than all before. Their states outdate the
    /// earlier ones of the same messages (L5).
    pub(super) fn add_newest(&mut self, subject: u32, new: Share) {
        if new.family == Family::State {
            let is_hit = |old: &Share| old.family == new.family && old.keys.may_overlap(&new.keys);
            let Ok(()) = self.retain::<std::convert::Infallible>(subject, is_hit, |_, _, pages| {
                pages.iter_mut().for_each(|page| page.bits &= !new.keys.bits(page.number));
                Ok(())
            });
        }
        self.add(subject, new);
    }

    /// Lets `clear` take keys from each of a subject's shares that `is_chosen`, given its segment and family.
    pub(super) fn retain<E>(
        &mut self,
        subject: u32,
        is_chosen: impl Fn(&Share) -> bool,
        mut clear: impl FnMut(u64, Family, &mut [Page]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(shares) = self.shares.get_mut(&subject) else { return Ok(()) };
        let outcome = shares.iter_mut().filter(|share| is_chosen(share)).try_for_each(|share| {
            let before = share.keys.len();
            let outcome = share.keys.change(|pages| clear(share.segment, share.family, pages));
            if let Some(after) = Some(share.keys.len()).filter(|&after| after != before) {
                let bytes = (u128::from(share.bytes) * u128::from(after)).div_ceil(before.into());
                self.totals.change(share.segment, share.bytes, bytes as u64);
                share.bytes = bytes as u64;
            }
            outcome
        });
        shares.retain(|share| !share.keys.is_empty());
        if shares.is_empty() {
            self.shares.remove(&subject);
        } else if shares.len() < shares.capacity() / 4 {
            shares.shrink_to_fit();
        }
        outcome
    }

    pub(super) fn remove_subject(&mut self, subject: u32) {
        for share in self.shares.remove(&subject).unwrap_or_default() {
            self.totals.change(share.segment, share.bytes, 0);
        }
    }

    /// `segments` are in rising order.
    pub(super) fn remove_segments(&mut self, segments: &[u64]) {
        self.shares.retain(|_, shares| {
            for share in shares.extract_if(.., |it| segments.binary_search(&it.segment).is_ok()) {
                self.totals.change(share.segment, share.bytes, 0);
            }
            !shares.is_empty()
        });
    }
}

impl Totals {
    fn change(&mut self, segment: u64, old_bytes: u64, new_bytes: u64) {
        self.is_list_stale |= segment < self.head || is_cold(segment);
        let bytes = self.live_bytes.entry(segment).or_default();
        *bytes = *bytes + new_bytes - old_bytes;
        if *bytes == 0 {
            self.live_bytes.remove(&segment);
        }
    }
}
