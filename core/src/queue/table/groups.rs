//! Groups: which one member of each may go out next.

use super::entry::PackedEntry;
use super::few::Few;
use crate::collections::{Hashed, Id, StringMap};
use crate::queue::rules::{Phase, Rank};

/// Groups that have a member, by an id that their members hold.
#[derive(Default)]
pub(super) struct Groups(StringMap<Group>);

struct Group {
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
    pub(super) fn join(&mut self, name: &str) -> Id {
        let (holders, waiting) = (Few::None, Few::None);
        let empty = || Group { members: 0, holders, leased: 0, waiting, offered: Rank::NONE };
        let (id, group) = self.0.find_or_insert_with(Hashed::new(name), empty);
        group.members += 1;
        id
    }

    pub(super) fn prefetch<'a>(&self, names: impl Iterator<Item = &'a str>) {
        // All hashes first, or their instructions would fill the processor's window between two misses.
        let names: Vec<_> = names.map(Hashed::new).collect();
        names.into_iter().for_each(|name| _ = std::hint::black_box(self.0.find(name)));
    }

    pub(super) fn leave(&mut self, id: Id) {
        let group = self.group(id);
        group.members -= 1;
        if group.members == 0 {
            self.0.remove(id);
        }
    }

    pub(super) fn link(&mut self, id: Id, rank: Rank, entry: &PackedEntry) {
        let (group, is_ready) = (self.group(id), entry.phase() == Phase::Ready);
        if entry.holds_group() {
            group.holders.insert((rank, is_ready));
            group.leased += u32::from(entry.phase() == Phase::Leased);
        } else if is_ready {
            group.waiting.insert(rank);
        }
    }

    pub(super) fn unlink(&mut self, id: Id, rank: Rank, entry: &PackedEntry) {
        let (group, is_ready) = (self.group(id), entry.phase() == Phase::Ready);
        if entry.holds_group() {
            group.holders.remove((rank, is_ready));
            group.leased -= u32::from(entry.phase() == Phase::Leased);
        } else if is_ready {
            group.waiting.remove(rank);
        }
    }

    /// Chooses the member to offer. If that changed, returns the old choice and the new.
    pub(super) fn reconsider(&mut self, id: Id) -> Option<[Option<Rank>; 2]> {
        let group = self.group(id);
        let new = match group.holders.first() {
            None => group.waiting.first(),
            Some((rank, is_ready)) => (is_ready && group.leased == 0).then_some(rank),
        };
        let old = std::mem::replace(&mut group.offered, new.unwrap_or(Rank::NONE));
        let old = (old != Rank::NONE).then_some(old);
        (old != new).then_some([old, new])
    }

    fn group(&mut self, id: Id) -> &mut Group {
        self.0.get_mut(id).expect("a group stays until its last member has left").1
    }
}
