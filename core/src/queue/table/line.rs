//! The order in which tenants take turns.

use smallvec::SmallVec;

use super::few::Few;
use crate::collections::Id;
use crate::queue::rules::{PRIORITIES, Rank, Seq};

/// A tenant has a place for each priority at which it has a deliverable message. The places of one priority form a
/// list, whose links the tenants hold.
#[derive(Default)]
pub(super) struct TenantLine {
    /// The first and the last of each priority.
    ends: [Links; PRIORITIES],
    /// A bit for each priority at which a named tenant stands.
    priorities: u16,
    /// The places of the tenant with no name, and whether it is known to stand at each. Its messages reach the
    /// ring without the lock, so it joins only when a receive finds one.
    unnamed: [(Seq, bool); PRIORITIES],
    last_taken: Seq,
}

/// Those of one named tenant. Each rank's number says when the place was taken.
#[derive(Default)]
pub(super) struct Places(SmallVec<[(Rank, Links); 1]>);

/// `None` stands for the list's `ends`.
#[derive(Clone, Copy, Default)]
struct Links {
    next: Option<Id>,
    previous: Option<Id>,
}

/// Where the named tenants are kept.
pub(super) trait Roster {
    fn places(&mut self, id: Id) -> &mut Places;
}

impl Places {
    #[inline(always)]
    pub(super) fn at(&self, priority: u8) -> Option<Rank> {
        self.0.iter().map(|place| place.0).find(|rank| rank.priority() == priority)
    }
}

impl TenantLine {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.priorities == 0
    }

    /// The first named tenant, and the priority at which it stands.
    #[inline]
    pub(super) fn first(&self) -> Option<(Id, u8)> {
        let priority = self.priorities.checked_ilog2()?;
        Some((self.ends[priority as usize].next?, priority as u8))
    }

    /// Puts a tenant at the back, unless it has a place at this priority.
    #[inline]
    pub(super) fn join(&mut self, all: &mut impl Roster, id: Id, priority: u8) {
        let (places, previous) = (all.places(id), self.ends[usize::from(priority)].previous);
        if places.at(priority).is_none() {
            places
                .0
                .push((Rank::new(priority, self.take_number()), Links { next: None, previous }));
            self.links(all, previous, priority).next = Some(id);
            self.ends[usize::from(priority)].previous = Some(id);
            self.priorities |= 1 << priority;
        }
    }

    #[inline]
    pub(super) fn leave(&mut self, all: &mut impl Roster, id: Id, priority: u8) {
        let Places(places) = all.places(id);
        let Some(index) = places.iter().position(|place| place.0.priority() == priority) else {
            return;
        };
        let Links { next, previous } = places.swap_remove(index).1;
        self.links(all, previous, priority).next = next;
        self.links(all, next, priority).previous = previous;
        self.priorities &= !(u16::from(next.or(previous).is_none()) << priority);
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

    #[inline(always)]
    fn links<'a>(
        &'a mut self,
        all: &'a mut impl Roster,
        of: Option<Id>,
        priority: u8,
    ) -> &'a mut Links {
        let Some(id) = of else { return &mut self.ends[usize::from(priority)] };
        let place = all.places(id).0.iter_mut().find(|place| place.0.priority() == priority);
        &mut place.expect("a link names a tenant with a place at its priority").1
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
