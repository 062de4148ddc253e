//! The order in which tenants take turns.

use std::collections::BTreeMap;

use super::few::Few;
use crate::collections::Id;
use crate::queue::rules::{PRIORITIES, Rank, Seq};

/// A tenant has a place for each priority at which it has a deliverable message. A place is a [`Rank`] whose
/// number says when it was taken, so the first place is the longest wait at the highest priority.
#[derive(Default)]
pub(super) struct TenantLine {
    named: BTreeMap<Rank, Id>,
    /// The places of the tenant with no name, and whether it is known to stand at each. Its messages reach the
    /// ring without the lock, so it joins only when a receive finds one.
    unnamed: [(Seq, bool); PRIORITIES],
    last_taken: Seq,
}

/// Those of one named tenant.
#[derive(Default)]
pub(super) struct Places(Few<Rank>);

impl TenantLine {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.named.is_empty()
    }

    /// The first named tenant, with its place.
    #[inline]
    pub(super) fn first(&self) -> Option<(Rank, Id)> {
        self.named.first_key_value().map(|(&place, &id)| (place, id))
    }

    /// Puts a tenant at the back, unless it has a place at this priority.
    #[inline]
    pub(super) fn join(&mut self, id: Id, places: &mut Places, priority: u8) {
        if first_at(&places.0, priority).is_none() {
            let place = Rank::new(priority, self.take_number());
            places.0.insert(place);
            self.named.insert(place, id);
        }
    }

    /// Says whether it had a place at this priority.
    #[inline]
    pub(super) fn leave(&mut self, places: &mut Places, priority: u8) -> bool {
        let Some(place) = first_at(&places.0, priority) else { return false };
        places.0.remove(place);
        self.named.remove(&place).is_some()
    }

    /// Whether `unnamed`, the best message with no tenant, goes before the first named tenant, who stands at
    /// `place` with the message `named`.
    pub(super) fn is_unnamed_first(&mut self, unnamed: Rank, place: Rank, named: Rank) -> bool {
        let index = usize::from(place.priority());
        if unnamed == Rank::NONE || unnamed.priority() < place.priority() {
            self.unnamed[index].1 = false;
            return false;
        }
        let (number, is_standing) = self.unnamed[index];
        // On joining it keeps its old place only with the older message, which was likely there first.
        if unnamed.priority() == place.priority() {
            let keeps_place = is_standing || unnamed < named;
            self.unnamed[index] = (if keeps_place { number } else { self.take_number() }, true);
        }
        Rank::new(unnamed.priority(), self.unnamed[index].0) < place
    }

    pub(super) fn send_unnamed_back(&mut self, priority: u8) {
        self.unnamed[usize::from(priority)] = (self.take_number(), true);
    }

    #[inline]
    fn take_number(&mut self) -> Seq {
        self.last_taken = self.last_taken.plus(1);
        self.last_taken
    }
}

#[inline(always)]
pub(super) fn first_at(ranks: &Few<Rank>, priority: u8) -> Option<Rank> {
    ranks.first_from(Rank::new(priority, Seq(0))).filter(|rank| rank.priority() == priority)
}
