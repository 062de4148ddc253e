//! Groups: which one member of each may go out next.

use super::entry::PackedEntry;
use super::few::Few;
use crate::collections::{Hashed, Id, StringMap};
use crate::queue::rules::{Phase, Rank};

/// Groups that have a member, by an id that their members hold.
#[derive(Default)]
pub(super) struct Groups(StringMap<Group>);

pub(super) struct Group {
    members: u64,
    /// Members that have been delivered, and whether each is ready. Only lost records can leave more than
    /// one.
    holders: Few<(Rank, bool)>,
    /// How many of those are leased.
    leased: u32,
    /// Ready members that hold nothing.
    waiting: Few<Rank>,
    /// The member that is among the table's deliverable messages, or `Rank::NONE`.
    offered: Rank,
}

impl Groups {
    #[inline(always)]
    pub(super) fn join(&mut self, name: Hashed<'_>) -> (Id, &mut Group) {
        let (id, group) = self.0.find_or_insert_with(name, || {
            let (holders, waiting) = (Few::None, Few::None);
            Group { members: 0, holders, leased: 0, waiting, offered: Rank::NONE }
        });
        group.members += 1;
        (id, group)
    }

    #[inline]
    pub(super) fn prefetch(&self, name: Hashed<'_>) {
        std::hint::black_box(self.0.find(name));
    }

    #[inline(always)]
    pub(super) fn get(&mut self, id: Id) -> &mut Group {
        self.0.get_mut(id).expect("a group stays until its last member has left").1
    }

    /// Forgets a group whose last member has left.
    pub(super) fn remove(&mut self, id: Id) {
        self.0.remove(id);
    }
}

impl Group {
    /// True if that was the last member.
    #[inline]
    pub(super) fn leave(&mut self) -> bool {
        self.members -= 1;
        self.members == 0
    }

    #[inline(always)]
    pub(super) fn link(&mut self, rank: Rank, entry: &PackedEntry) {
        let is_ready = entry.phase() == Phase::Ready;
        if entry.holds_group() {
            self.holders.insert((rank, is_ready));
            self.leased += u32::from(entry.phase() == Phase::Leased);
        } else if is_ready {
            self.waiting.insert(rank);
        }
    }

    #[inline(always)]
    pub(super) fn unlink(&mut self, rank: Rank, entry: &PackedEntry) {
        let is_ready = entry.phase() == Phase::Ready;
        if entry.holds_group() {
            self.holders.remove((rank, is_ready));
            self.leased -= u32::from(entry.phase() == Phase::Leased);
        } else if is_ready {
            self.waiting.remove(rank);
        }
    }

    /// Chooses the member to offer. Returns the old choice and the new, either of which may be `Rank::NONE`.
    #[inline(always)]
    pub(super) fn reconsider(&mut self) -> [Rank; 2] {
        let new = match self.holders.first() {
            None => self.waiting.first(),
            Some((rank, is_ready)) => (is_ready && self.leased == 0).then_some(rank),
        };
        let new = new.unwrap_or(Rank::NONE);
        [std::mem::replace(&mut self.offered, new), new]
    }
}
