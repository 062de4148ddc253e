//! Which message goes next in a queue with tenants or limits.

use super::facade::Table;
use crate::api::TenantStats;
use crate::clock::Millis;
use crate::collections::Id;
use crate::queue::rules::{Credit, Rank, Rules, Seq};

/// The limits' state for the whole queue, and for the tenant with no name. It outlasts the table's entries.
#[derive(Default)]
pub(super) struct Gate {
    credit: Credit,
    unnamed_credit: Credit,
    /// When a rate that has turned a receiver away lets the next one through.
    opens_at: Option<Millis>,
}

pub(crate) enum Turn {
    /// The message to deliver, which may be the ring's first, and its tenant.
    Of(Rank, Option<Id>),
    /// The first tenant was at its limit, and has left the line.
    Passed,
    Nobody,
}

impl Gate {
    #[inline]
    pub(super) fn due(&self) -> Millis {
        self.opens_at.unwrap_or(Millis::NEVER)
    }

    fn note_refusal(&mut self, until: Millis) {
        self.opens_at = Some(self.due().min(until));
    }
}

/// Each `ring_leases` counts the leases that the ring gave out before the queue had a limit or a tenant.
impl Table {
    /// Whether the best rank alone does not say what goes next.
    #[inline(always)]
    pub(crate) fn takes_turns(&self, rules: &Rules) -> bool {
        rules.has_limits || !self.index.tenants.line.is_empty()
    }

    #[inline]
    pub(crate) fn next_turn(
        &mut self,
        ring_first: Rank,
        ring_leases: impl Fn() -> u64,
        rules: &Rules,
        now: Millis,
    ) -> Turn {
        let (mut unnamed, named) = (self.first().min(ring_first), self.index.tenants.first());
        if unnamed == Rank::NONE && named.is_none() {
            return Turn::Nobody;
        }
        if let Some(until) = self.queue_held_until(&ring_leases, rules, now) {
            self.gate.note_refusal(until);
            return Turn::Nobody;
        }
        if unnamed != Rank::NONE
            && let Some(until) = self.unnamed_held_until(&ring_leases, rules, now)
        {
            self.gate.note_refusal(until);
            unnamed = Rank::NONE;
        }
        let Some((id, place, rank)) = named else {
            return if unnamed == Rank::NONE { Turn::Nobody } else { Turn::Of(unnamed, None) };
        };
        let tenants = &mut self.index.tenants;
        if tenants.line.is_unnamed_first(unnamed, place, rank) {
            Turn::Of(unnamed, None)
        } else if tenants.hold_if_at(&rules.tenant_limit, id, now) {
            Turn::Passed
        } else {
            Turn::Of(rank, Some(id))
        }
    }

    /// Follows the lease that a [`Turn::Of`] has called for.
    #[inline]
    pub(crate) fn end_turn(&mut self, rank: Rank, tenant: Option<Id>, rules: &Rules, now: Millis) {
        rules.limit.spend(&mut self.gate.credit, now);
        match tenant {
            Some(id) => self.index.tenants.end_turn(&rules.tenant_limit, id, rank.priority(), now),
            None => {
                rules.tenant_limit.spend(&mut self.gate.unnamed_credit, now);
                self.index.tenants.line.send_unnamed_back(rank.priority());
            }
        }
        // The end of a hold wakes one receiver, however much credit there is by then. So each wakes the next.
        self.index.offers += usize::from(rules.has_rate());
    }

    /// Ends one hold that is due by `time`. False if there is none.
    pub(crate) fn end_hold(&mut self, time: Millis) -> bool {
        if self.gate.due() <= time {
            self.gate.opens_at = None;
        } else if self.index.tenants.due() <= time {
            self.index.tenants.end_first_hold();
        } else {
            return false;
        }
        self.index.offers += 1;
        true
    }

    /// Follows a change of the limit for each tenant.
    pub(crate) fn note_new_limit(&mut self) {
        self.index.tenants.note_new_limit();
    }

    /// Whether the limits on leases let a lease that has lapsed run again.
    pub(crate) fn may_resume(&self, seq: Seq, ring_leases: u64, rules: &Rules) -> bool {
        let (leased, tenants) = (self.index.leased.len() + ring_leases, &self.index.tenants);
        let of_tenant =
            self.tenant_of(seq).map_or(leased - tenants.leased, |id| tenants.leased_by(id));
        rules.limit.allows_another_lease(leased)
            && rules.tenant_limit.allows_another_lease(of_tenant)
    }

    /// How many of the queue's `ready` messages a limit holds back, but for named tenants' own.
    pub(crate) fn held_back(
        &mut self,
        ready: u64,
        ring_leases: u64,
        rules: &Rules,
        now: Millis,
    ) -> u64 {
        if self.queue_held_until(&|| ring_leases, rules, now).is_some() {
            return ready;
        }
        let is_held = self.unnamed_held_until(&|| ring_leases, rules, now).is_some();
        if is_held { ready.saturating_sub(self.index.tenants.ready) } else { 0 }
    }

    /// How many named tenants have a message.
    pub(crate) fn tenant_count(&self) -> u64 {
        self.index.tenants.count
    }

    /// The tenant after `last`, or the first: its id, its name, and its stats without that.
    pub(crate) fn next_tenant(
        &mut self,
        last: Option<Id>,
        rules: &Rules,
        now: Millis,
    ) -> Option<(Id, &str, TenantStats)> {
        self.index.tenants.next(last, &rules.tenant_limit, now)
    }

    #[inline]
    fn queue_held_until(
        &mut self,
        ring_leases: &impl Fn() -> u64,
        rules: &Rules,
        now: Millis,
    ) -> Option<Millis> {
        let in_table = self.index.leased.len();
        rules.limit.holds_until(|| in_table + ring_leases(), &mut self.gate.credit, now)
    }

    fn unnamed_held_until(
        &mut self,
        ring_leases: &impl Fn() -> u64,
        rules: &Rules,
        now: Millis,
    ) -> Option<Millis> {
        let in_table = self.index.leased.len() - self.index.tenants.leased;
        rules.tenant_limit.holds_until(
            || in_table + ring_leases(),
            &mut self.gate.unnamed_credit,
            now,
        )
    }
}
