//! Limits and fairness as the manual describes them. The engine chooses among the tenants, and this judges it.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Name, Serial};
use super::plain_queue::{Item, Phase, ms};
use crate::{QueueSettings, QueueStats, Rate, TenantStats};

type Tenant = Option<Name>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Queue,
    Tenant(Tenant),
}

/// All of it is forgotten when the engine stops.
#[derive(Clone, Default)]
pub(super) struct Turns {
    /// What is missing from each burst. A delivery takes a period's milliseconds, and each of those gives `count` back.
    debts: BTreeMap<Owner, u64>,
    /// A message that is its tenant's next, and another tenant that has been served meanwhile.
    overtaken: BTreeSet<(Serial, Tenant)>,
}

impl Owner {
    fn limits(self, settings: &QueueSettings) -> (Option<u32>, Option<Rate>) {
        match self {
            Self::Queue => (settings.max_leased, settings.rate_limit),
            Self::Tenant(_) => (settings.max_leased_per_tenant, settings.rate_limit_per_tenant),
        }
    }

    fn count(self, items: &[Item], is_counted: impl Fn(&Phase) -> bool) -> u64 {
        let is_own = |item: &Item| self == Self::Queue || self == Self::Tenant(item.letter.tenant);
        items.iter().filter(|item| is_own(item) && is_counted(&item.phase)).count() as u64
    }

    fn leased(self, items: &[Item]) -> u64 {
        self.count(items, |phase| matches!(phase, Phase::Leased { .. }))
    }

    fn has_all_leases(self, items: &[Item], settings: &QueueSettings) -> bool {
        self.limits(settings).0.is_some_and(|most| self.leased(items) >= most.into())
    }
}

pub(super) fn allows_a_lease(tenant: Tenant, items: &[Item], settings: &QueueSettings) -> bool {
    ![Owner::Queue, Owner::Tenant(tenant)].iter().any(|it| it.has_all_leases(items, settings))
}

impl Turns {
    pub(super) fn pass(&mut self, elapsed_ms: u64, settings: &QueueSettings) {
        self.debts.retain(|owner, debt| {
            let Some(rate) = owner.limits(settings).1 else { return false };
            *debt = debt.saturating_sub(elapsed_ms * u64::from(rate.count));
            true
        });
    }

    /// Of the places in `deliverable`, the first of each tenant that is below its limits.
    pub(super) fn heads(
        &self,
        deliverable: &[usize],
        items: &[Item],
        settings: &QueueSettings,
    ) -> Vec<usize> {
        let mut seen = BTreeSet::new();
        let firsts = deliverable.iter().copied().filter(|&it| seen.insert(items[it].letter.tenant));
        firsts
            .filter(|&it| {
                !self.is_at_limit(Owner::Tenant(items[it].letter.tenant), items, settings)
            })
            .collect()
    }

    pub(super) fn holds_all(&self, items: &[Item], settings: &QueueSettings) -> bool {
        self.is_at_limit(Owner::Queue, items, settings)
    }

    /// Panics if `chosen` goes before one of `rivals` whom its tenant has overtaken already.
    pub(super) fn serve<'a>(
        &mut self,
        chosen: &Item,
        rivals: impl Iterator<Item = &'a Item>,
        settings: &QueueSettings,
    ) {
        let tenant = chosen.letter.tenant;
        self.overtaken.retain(|pair| pair.0 != chosen.letter.serial);
        for rival in rivals {
            assert!(
                self.overtaken.insert((rival.letter.serial, tenant)),
                "{tenant:?} has gone twice before {rival:?}"
            );
        }
        for owner in [Owner::Queue, Owner::Tenant(tenant)] {
            if let Some(rate) = owner.limits(settings).1 {
                *self.debts.entry(owner).or_default() += ms(rate.period);
            }
        }
    }

    /// A debt is in the units of its rate, so a new rate cannot pay it off.
    pub(super) fn forget_debts(&mut self) {
        self.debts.clear();
    }

    pub(super) fn has_overtaken(&self) -> bool {
        !self.overtaken.is_empty()
    }

    pub(super) fn keep_waiting_only(&mut self, heads: &[Serial]) {
        self.overtaken.retain(|pair| heads.contains(&pair.0));
    }

    pub(super) fn add_stats(
        &self,
        stats: &mut QueueStats,
        items: &[Item],
        settings: &QueueSettings,
    ) {
        for tenant in items.iter().map(|item| item.letter.tenant).collect::<BTreeSet<_>>() {
            let owner = Owner::Tenant(tenant);
            let (ready, is_at_limit) = (
                owner.count(items, |phase| *phase == Phase::Ready),
                self.is_at_limit(owner, items, settings),
            );
            if is_at_limit || self.holds_all(items, settings) {
                stats.held_back += ready;
            }
            let (messages, leased) = (owner.count(items, |_| true), owner.leased(items));
            stats.largest_tenants.extend(tenant.map(|name| TenantStats {
                name: name.into(),
                messages,
                ready,
                leased,
                is_at_limit,
            }));
        }
        stats.tenants = stats.largest_tenants.len() as u64;
        stats.largest_tenants.sort_by_key(|tenant| u64::MAX - tenant.messages);
    }

    fn is_at_limit(&self, owner: Owner, items: &[Item], settings: &QueueSettings) -> bool {
        let debt = self.debts.get(&owner).copied().unwrap_or(0);
        let is_spent =
            |rate: Rate| debt + ms(rate.period) > u64::from(rate.count) * ms(rate.period);
        owner.limits(settings).1.is_some_and(is_spent) || owner.has_all_leases(items, settings)
    }
}
