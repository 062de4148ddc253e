//! The table's entries by what calls look for.

use super::entry::PackedEntry;
use super::groups::Groups;
use super::seq_set::SeqSet;
use crate::clock::Millis;
use crate::collections::Id;
use crate::limits::HIGHEST_PRIORITY;
use crate::queue::rules::{Amount, Phase, Rank, Seq};

/// It follows the entries that are not hidden through `link` and `unlink`.
#[derive(Default)]
pub(super) struct Index {
    /// The ranks of those that are ready, and not waiting for a group.
    pub(super) deliverable: SeqSet,
    /// The ready members of groups, whether deliverable or not.
    ready_in_groups: SeqSet,
    /// Those that have been ready since their enqueue.
    pub(super) fresh: SeqSet,
    pub(super) delayed: SeqSet,
    pub(super) leased: SeqSet,
    pub(super) dead: SeqSet,
    /// Those whose state the clock has changed since its last record.
    pub(super) unlogged: SeqSet,
    pub(super) groups: Groups,
    /// What the ready and the delayed take.
    pub(super) waiting: Amount,
    /// How many messages have become deliverable since receivers were last woken.
    pub(super) offers: usize,
    /// Whether a message has become ready or delayed since producers were last woken.
    pub(super) has_new_waiter: bool,
}

impl Index {
    /// The first ready message from `from` on, in enqueue order.
    pub(super) fn oldest_ready(&self, from: Seq) -> Option<Seq> {
        let firsts = (0..=HIGHEST_PRIORITY).filter_map(|priority| {
            let first = Rank(self.deliverable.from(Seq(Rank::new(priority, from).0)).next()?.0);
            (first == Rank::new(priority, first.seq())).then(|| first.seq())
        });
        firsts.chain(self.ready_in_groups.from(from).next()).min()
    }

    pub(super) fn link(&mut self, seq: Seq, entry: &PackedEntry) {
        if entry.is_hidden() {
            return;
        }
        let (phase, rank) = (entry.phase(), Rank::new(entry.priority, seq));
        self.for_each_set(entry, |set| set.insert(seq));
        if matches!(phase, Phase::Ready | Phase::Delayed) {
            self.waiting += entry.size();
            self.has_new_waiter = true;
        }
        match entry.group {
            Some(group) => {
                self.groups.link(group, rank, entry);
                self.offer_from(group);
            }
            None if phase == Phase::Ready => self.offer(rank),
            None => {}
        }
    }

    /// Leaves the group's offer as it is, for `link` or `offer_from` to settle.
    pub(super) fn unlink(&mut self, seq: Seq, entry: &PackedEntry) {
        if entry.is_hidden() {
            return;
        }
        let (phase, rank) = (entry.phase(), Rank::new(entry.priority, seq));
        self.for_each_set(entry, |set| set.remove(seq));
        if matches!(phase, Phase::Ready | Phase::Delayed) {
            self.waiting -= entry.size();
        }
        match entry.group {
            Some(group) => self.groups.unlink(group, rank, entry),
            None if phase == Phase::Ready => self.deliverable.remove(Seq(rank.0)),
            None => {}
        }
    }

    /// Visits the sets of numbers that `entry` belongs in.
    #[inline]
    fn for_each_set(&mut self, entry: &PackedEntry, visit: impl Fn(&mut SeqSet)) {
        match entry.phase() {
            Phase::Ready if entry.group.is_some() => visit(&mut self.ready_in_groups),
            Phase::Ready => {}
            Phase::Delayed => visit(&mut self.delayed),
            Phase::Leased => visit(&mut self.leased),
            Phase::Dead => visit(&mut self.dead),
        }
        if entry.phase() == Phase::Ready && entry.at() == Millis(0) {
            visit(&mut self.fresh);
        }
        if !entry.is_logged() {
            visit(&mut self.unlogged);
        }
    }

    pub(super) fn offer_from(&mut self, group: Id) {
        let Some([old, new]) = self.groups.reconsider(group) else { return };
        if let Some(old) = old {
            self.deliverable.remove(Seq(old.0));
        }
        if let Some(new) = new {
            self.offer(new);
        }
    }

    fn offer(&mut self, rank: Rank) {
        self.deliverable.insert(Seq(rank.0));
        self.offers += 1;
    }
}
