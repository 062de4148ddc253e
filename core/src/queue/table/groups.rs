//! Groups: which one member of each may go out next.

use std::fmt::Write;

use super::entry::PackedEntry;
use super::few::Few;
use crate::collections::{Hashed, Id, StringMap};
use crate::queue::rules::{Phase, Rank};

/// Groups that have a member, by an id that their members hold.
#[derive(Default)]
pub(super) struct Groups {
    /// Those with no tenant.
    unnamed: GroupMap,
    /// Here a group's name follows the number of its tenant.
    of_tenants: GroupMap,
    /// Where such a name is put together.
    name: String,
}

#[derive(Default)]
struct GroupMap {
    /// A group that came when there was no other, with `Id::RESERVED`. In a queue that keeps up, each
    /// message makes a group and ends it, and here that needs neither a hash nor a place in `others`.
    lone: Option<Group>,
    lone_name: String,
    others: StringMap<Group>,
}

#[derive(Clone, Copy)]
pub(crate) enum GroupName<'a> {
    Text(&'a str),
    /// By another thread, at a reopen.
    Hashed(Hashed<'a>),
}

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

impl<'a> GroupName<'a> {
    #[inline(always)]
    fn text(self) -> &'a str {
        match self {
            Self::Text(text) => text,
            Self::Hashed(hashed) => hashed.text(),
        }
    }
}

impl Groups {
    #[inline(always)]
    pub(super) fn join(&mut self, name: GroupName<'_>, tenant: Option<Id>) -> (Id, &mut Group) {
        match tenant {
            Some(tenant) => self.join_under(tenant, name.text()),
            None => self.unnamed.join(name),
        }
    }

    #[inline(never)]
    fn join_under(&mut self, tenant: Id, name: &str) -> (Id, &mut Group) {
        self.name.clear();
        let _never_fails = write!(self.name, "{}:{name}", tenant.number());
        self.of_tenants.join(GroupName::Text(&self.name))
    }

    #[inline]
    pub(super) fn prefetch(&self, name: Hashed<'_>) {
        std::hint::black_box(self.unnamed.others.find(name));
    }

    #[inline(always)]
    pub(super) fn of(&mut self, entry: &PackedEntry) -> Option<&mut Group> {
        entry.group.map(|id| self.map_for(entry).get(id))
    }

    /// Forgets the group whose last member `entry` was.
    #[inline]
    pub(super) fn remove(&mut self, entry: &PackedEntry) {
        let map = self.map_for(entry);
        match entry.group {
            Some(Id::RESERVED) => map.lone = None,
            Some(id) => _ = map.others.remove(id),
            None => {}
        }
    }

    #[inline(always)]
    fn map_for(&mut self, entry: &PackedEntry) -> &mut GroupMap {
        if entry.tenant.is_some() { &mut self.of_tenants } else { &mut self.unnamed }
    }
}

impl GroupMap {
    #[inline(always)]
    fn join(&mut self, name: GroupName<'_>) -> (Id, &mut Group) {
        let text = name.text();
        let is_first = self.lone.is_none() && self.others.is_empty();
        if is_first {
            text.clone_into(&mut self.lone_name);
        }
        let (id, group) = if is_first || self.lone.is_some() && self.lone_name == text {
            (Id::RESERVED, self.lone.get_or_insert_with(Group::new))
        } else {
            let hashed = match name {
                GroupName::Text(text) => Hashed::new(text),
                GroupName::Hashed(hashed) => hashed,
            };
            self.others.find_or_insert_with(hashed, Group::new)
        };
        group.members += 1;
        (id, group)
    }

    #[inline(always)]
    fn get(&mut self, id: Id) -> &mut Group {
        let group = match id {
            Id::RESERVED => self.lone.as_mut(),
            _ => self.others.get_mut(id).map(|(_, group)| group),
        };
        group.expect("a group stays until its last member has left")
    }
}

impl Group {
    #[inline]
    fn new() -> Self {
        Self { members: 0, holders: Few::None, leased: 0, waiting: Few::None, offered: Rank::NONE }
    }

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
