//! The table's entries by what calls look for.

use super::entry::PackedEntry;
use super::groups::Group;
use super::seq_set::SeqSet;
use crate::clock::Millis;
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
                self.offer_from(group);
            }
            None if phase == Phase::Ready => self.offer(rank),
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
            None if phase == Phase::Ready => self.deliverable.remove(Seq(rank.0)),
            None => {}
        }
    }

    /// Puts `seq` into the sets of numbers that `entry` belongs in, or takes it out of them.
    #[inline(always)]
    fn set_membership<const IS_MEMBER: bool>(&mut self, seq: Seq, entry: &PackedEntry) {
        match entry.phase() {
            Phase::Ready => {
                if entry.group.is_some() {
                    self.ready_in_groups.set(seq, IS_MEMBER);
                }
                if entry.at() == Millis(0) {
                    self.fresh.set(seq, IS_MEMBER);
                }
            }
            Phase::Delayed => self.delayed.set(seq, IS_MEMBER),
            Phase::Leased => self.leased.set(seq, IS_MEMBER),
            Phase::Dead => self.dead.set(seq, IS_MEMBER),
        }
        if !entry.is_logged() {
            self.unlogged.set(seq, IS_MEMBER);
        }
    }

    #[inline(always)]
    pub(super) fn offer_from(&mut self, group: &mut Group) {
        let [old, new] = group.reconsider();
        if old != new && old != Rank::NONE {
            self.deliverable.remove(Seq(old.0));
        }
        if old != new && new != Rank::NONE {
            self.offer(new);
        }
    }

    #[inline(always)]
    fn offer(&mut self, rank: Rank) {
        self.deliverable.insert(Seq(rank.0));
        self.offers += 1;
    }
}
