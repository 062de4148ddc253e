//! The table's entries by what calls look for.

use super::entry::PackedEntry;
use super::groups::Group;
use super::seq_set::SeqSet;
use super::tenants::Tenants;
use crate::clock::Millis;
use crate::collections::Id;
use crate::limits::HIGHEST_PRIORITY;
use crate::queue::rules::{Amount, Phase, Rank, Seq};

/// It follows the entries that are not hidden through `link` and `unlink`.
#[derive(Default)]
pub(super) struct Index {
    /// The ranks of those that are ready, have no tenant, and are not waiting for a group.
    pub(super) deliverable: SeqSet,
    pub(super) tenants: Tenants,
    /// The ready ones that have a group or a tenant, whether deliverable or not.
    ready_with_label: SeqSet,
    /// Those that have been ready since their enqueue.
    pub(super) fresh: SeqSet,
    pub(super) delayed: SeqSet,
    pub(super) leased: SeqSet,
    pub(super) dead: SeqSet,
    /// The dead ones that have yet to move to another queue.
    pub(super) outbound: SeqSet,
    /// Those whose state the clock has changed since its last record.
    pub(super) unlogged: SeqSet,
    /// What the ready and the delayed take.
    pub(super) waiting: Amount,
    /// How many messages have become deliverable since receivers were last woken.
    pub(super) offers: usize,
    /// How many leases have ended since then.
    pub(super) ended_leases: usize,
    /// Whether a message has become ready or delayed since producers were last woken.
    pub(super) has_new_waiter: bool,
    /// Whether one has become outbound since upkeep was last told.
    pub(super) has_new_outbound: bool,
}

impl Index {
    /// The first ready message from `from` on, in enqueue order.
    pub(super) fn oldest_ready(&self, from: Seq) -> Option<Seq> {
        let firsts = (0..=HIGHEST_PRIORITY).filter_map(|priority| {
            let first = Rank(self.deliverable.from(Seq(Rank::new(priority, from).0)).next()?.0);
            (first == Rank::new(priority, first.seq())).then(|| first.seq())
        });
        firsts.chain(self.ready_with_label.from(from).next()).min()
    }

    /// `group` is the entry's, here and in `unlink`.
    #[inline(always)]
    pub(super) fn link(&mut self, seq: Seq, entry: &PackedEntry, group: Option<&mut Group>) {
        if entry.is_hidden() {
            return;
        }
        let (phase, rank) = (entry.phase(), Rank::new(entry.priority, seq));
        self.set_membership::<true>(seq, entry);
        if matches!(phase, Phase::Ready | Phase::Delayed) {
            self.waiting += entry.size();
            self.has_new_waiter = true;
        }
        match group {
            Some(group) => {
                group.link(rank, entry);
                self.offer_from(group, entry.tenant);
            }
            None if phase == Phase::Ready => self.offer(rank, entry.tenant),
            None => {}
        }
    }

    /// Leaves the group's offer as it is, for `link` or `offer_from` to settle.
    #[inline(always)]
    pub(super) fn unlink(&mut self, seq: Seq, entry: &PackedEntry, group: Option<&mut Group>) {
        if entry.is_hidden() {
            return;
        }
        let (phase, rank) = (entry.phase(), Rank::new(entry.priority, seq));
        self.set_membership::<false>(seq, entry);
        if matches!(phase, Phase::Ready | Phase::Delayed) {
            self.waiting -= entry.size();
        }
        match group {
            Some(group) => group.unlink(rank, entry),
            None if phase == Phase::Ready => self.withdraw(rank, entry.tenant),
            None => {}
        }
    }

    /// Puts `seq` into the sets of numbers that `entry` belongs in, or takes it out of them.
    #[inline(always)]
    fn set_membership<const IS_MEMBER: bool>(&mut self, seq: Seq, entry: &PackedEntry) {
        match entry.phase() {
            Phase::Ready => {
                if entry.group.is_some() || entry.tenant.is_some() {
                    self.ready_with_label.set(seq, IS_MEMBER);
                }
                if entry.at() == Millis(0) {
                    self.fresh.set(seq, IS_MEMBER);
                }
            }
            Phase::Delayed => self.delayed.set(seq, IS_MEMBER),
            Phase::Leased => self.leased.set(seq, IS_MEMBER),
            Phase::Dead => {
                self.dead.set(seq, IS_MEMBER);
                if entry.is_outbound() {
                    self.outbound.set(seq, IS_MEMBER);
                    self.has_new_outbound |= IS_MEMBER;
                }
            }
        }
        if let Some(id) = entry.tenant {
            self.tenants.count_phase(id, entry.phase(), IS_MEMBER);
        }
        if !entry.is_logged() {
            self.unlogged.set(seq, IS_MEMBER);
        }
    }

    #[inline(always)]
    pub(super) fn end_lease(&mut self, tenant: Option<Id>) {
        self.ended_leases += 1;
        if let Some(id) = tenant {
            self.tenants.end_lease(id);
        }
    }

    /// The new offer comes first, so that the group's `tenant` keeps its place in the line.
    #[inline(always)]
    pub(super) fn offer_from(&mut self, group: &mut Group, tenant: Option<Id>) {
        let [old, new] = group.reconsider();
        if old != new && new != Rank::NONE {
            self.offer(new, tenant);
        }
        if old != new && old != Rank::NONE {
            self.withdraw(old, tenant);
        }
    }

    #[inline(always)]
    fn offer(&mut self, rank: Rank, tenant: Option<Id>) {
        match tenant {
            Some(id) => self.offers += usize::from(self.tenants.offer(id, rank)),
            None => {
                self.deliverable.insert(Seq(rank.0));
                self.offers += 1;
            }
        }
    }

    #[inline(always)]
    fn withdraw(&mut self, rank: Rank, tenant: Option<Id>) {
        match tenant {
            Some(id) => self.tenants.withdraw(id, rank),
            None => self.deliverable.remove(Seq(rank.0)),
        }
    }
}
