//! Named tenants: what each has, and which of them a limit holds back.

use std::collections::BTreeSet;

use super::few::Few;
use super::line::{Places, Roster, TenantLine, first_at};
use crate::api::TenantStats;
use crate::clock::Millis;
use crate::collections::{Hashed, Id, StringMap};
use crate::limits::HIGHEST_PRIORITY;
use crate::queue::rules::{Credit, Limit, Phase, Rank};

/// So many idle tenants wait for upkeep to forget them, since a busy one soon comes back.
const KEPT_IDLE: usize = 4096;

/// A tenant is compared with its limit only when it comes first in the line. If it is at the limit, it leaves the
/// line until its [`Hold`] ends. So no change to a message needs the settings or the time.
#[derive(Default)]
pub(super) struct Tenants {
    all: StringMap<Tenant>,
    pub(super) line: TenantLine,
    holds: BTreeSet<(Hold, Id)>,
    /// Rises when the limit changes, which ends every hold.
    generation: u32,
    /// The first and the last of the tenants that had no message left, in that order. `next_idle` links them.
    idle: Option<(Id, Id)>,
    idle_count: usize,
    /// How many have a message.
    pub(super) count: u64,
    /// The ready messages of all.
    pub(super) ready: u64,
    /// The leased messages of all.
    pub(super) leased: u64,
}

#[derive(Default)]
struct Tenant {
    messages: u64,
    ready: u64,
    leased: u64,
    /// Its messages that are ready, and not waiting for a group.
    deliverable: Few<Rank>,
    places: Places,
    credit: Credit,
    hold: Option<Hold>,
    is_in_idle: bool,
    next_idle: Option<Id>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hold {
    generation: u32,
    /// `NEVER` if it lasts until one of the tenant's leases ends.
    until: Millis,
}

/// Following the entries.
impl Tenants {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn leased_by(&self, id: Id) -> u64 {
        self.all.get(id).map_or(0, |(_, tenant)| tenant.leased)
    }

    #[inline]
    pub(super) fn add_message(&mut self, name: Hashed<'_>) -> Id {
        let (id, tenant) = self.all.find_or_insert_with(name, Tenant::default);
        self.count += u64::from(tenant.messages == 0);
        tenant.messages += 1;
        id
    }

    #[inline]
    pub(super) fn remove_message(&mut self, id: Id) {
        let tenant = get(&mut self.all, id);
        tenant.messages -= 1;
        if tenant.messages == 0 {
            self.count -= 1;
            if let Some(hold) = tenant.hold.take() {
                self.holds.remove(&(hold, id));
            }
            if !std::mem::replace(&mut tenant.is_in_idle, true) {
                self.add_idle(id);
            }
        }
    }

    /// Counts a message into a phase, or out of it.
    #[inline]
    pub(super) fn count_phase(&mut self, id: Id, phase: Phase, is_entering: bool) {
        let tenant = get(&mut self.all, id);
        let counts = match phase {
            Phase::Ready => [&mut tenant.ready, &mut self.ready],
            Phase::Leased => [&mut tenant.leased, &mut self.leased],
            Phase::Delayed | Phase::Dead => return,
        };
        counts.into_iter().for_each(|count| if is_entering { *count += 1 } else { *count -= 1 });
    }

    #[inline]
    pub(super) fn end_lease(&mut self, id: Id) {
        if get(&mut self.all, id).hold.is_some_and(|hold| hold.until == Millis::NEVER) {
            self.end_hold(id);
        }
    }

    /// Adds a deliverable message. False if its tenant is held back.
    #[inline]
    pub(super) fn offer(&mut self, id: Id, rank: Rank) -> bool {
        let tenant = get(&mut self.all, id);
        tenant.deliverable.insert(rank);
        let is_free = tenant.hold.is_none();
        if is_free {
            self.line.join(&mut self.all, id, rank.priority());
        }
        is_free
    }

    #[inline]
    pub(super) fn withdraw(&mut self, id: Id, rank: Rank) {
        let tenant = get(&mut self.all, id);
        tenant.deliverable.remove(rank);
        if first_at(&tenant.deliverable, rank.priority()).is_none() {
            self.line.leave(&mut self.all, id, rank.priority());
        }
    }
}

/// Taking turns.
impl Tenants {
    /// The first tenant in the line, its place and its message.
    #[inline]
    pub(super) fn first(&self) -> Option<(Id, Rank, Rank)> {
        let (id, priority) = self.line.first()?;
        let (_, tenant) = self.all.get(id)?;
        Some((id, tenant.places.at(priority)?, first_at(&tenant.deliverable, priority)?))
    }

    /// Takes a tenant out of the line if it is at its limit, and says so.
    #[inline]
    pub(super) fn hold_if_at(&mut self, limit: &Limit, id: Id, now: Millis) -> bool {
        let tenant = get(&mut self.all, id);
        let Some(until) = limit.holds_until(|| tenant.leased, &mut tenant.credit, now) else {
            return false;
        };
        let hold = *tenant.hold.insert(Hold { generation: self.generation, until });
        self.holds.insert((hold, id));
        (0..=HIGHEST_PRIORITY).for_each(|priority| self.line.leave(&mut self.all, id, priority));
        true
    }

    /// Follows a delivery to a tenant.
    #[inline]
    pub(super) fn end_turn(&mut self, limit: &Limit, id: Id, priority: u8, now: Millis) {
        let tenant = get(&mut self.all, id);
        limit.spend(&mut tenant.credit, now);
        if tenant.places.at(priority).is_some() {
            self.line.leave(&mut self.all, id, priority);
            self.line.join(&mut self.all, id, priority);
        }
        // More are forgotten here than can become idle, so they never pile up.
        _ = self.idle_count > KEPT_IDLE
            && self.forget_first_idle(now)
            && self.forget_first_idle(now);
    }

    /// No hold ends earlier by the clock.
    #[inline]
    pub(super) fn due(&self) -> Millis {
        match self.holds.first() {
            Some((hold, _)) if hold.generation == self.generation => hold.until,
            Some(_) => Millis(0),
            None => Millis::NEVER,
        }
    }

    pub(super) fn end_first_hold(&mut self) {
        if let Some(&(_, id)) = self.holds.first() {
            self.end_hold(id);
        }
    }

    pub(super) fn note_new_limit(&mut self) {
        self.generation += u32::from(!self.holds.is_empty());
    }

    fn end_hold(&mut self, id: Id) {
        #[cfg(test)]
        super::touched::count(1);
        let tenant = get(&mut self.all, id);
        if let Some(hold) = tenant.hold.take() {
            self.holds.remove(&(hold, id));
        }
        for priority in 0..=HIGHEST_PRIORITY {
            if first_at(&get(&mut self.all, id).deliverable, priority).is_some() {
                self.line.join(&mut self.all, id, priority);
            }
        }
    }
}

/// Forgetting and listing them.
impl Tenants {
    /// When the first idle tenant can leave that list. One whose credit is not full stays, since it would come back
    /// with a fresh burst. The others wait behind it, for a period at most.
    #[inline]
    pub(super) fn earliest_idle(&self) -> Option<Millis> {
        let (_, first) = self.all.get(self.idle?.0)?;
        Some(if first.messages > 0 { Millis(0) } else { first.credit.full_at() })
    }

    /// False if it is too early for that.
    #[inline]
    pub(super) fn forget_first_idle(&mut self, now: Millis) -> bool {
        let is_due = self.earliest_idle().is_some_and(|at| at <= now);
        if is_due && let Some((id, last)) = self.idle {
            #[cfg(test)]
            super::touched::count(1);
            let tenant = get(&mut self.all, id);
            (self.idle, tenant.is_in_idle) =
                (tenant.next_idle.take().map(|next| (next, last)), false);
            self.idle_count -= 1;
            if tenant.messages == 0 {
                self.all.remove(id);
            }
        }
        is_due
    }

    #[inline]
    fn add_idle(&mut self, id: Id) {
        if let Some((_, last)) = self.idle {
            get(&mut self.all, last).next_idle = Some(id);
        }
        self.idle = Some((self.idle.map_or(id, |(first, _)| first), id));
        self.idle_count += 1;
    }

    /// The tenant after `last`, or the first: its id, its name, and its stats without that.
    pub(super) fn next(
        &mut self,
        last: Option<Id>,
        limit: &Limit,
        now: Millis,
    ) -> Option<(Id, &str, TenantStats)> {
        #[cfg(test)]
        super::touched::count(1);
        let id = self.all.next(last)?;
        let (name, &mut Tenant { messages, ready, leased, ref mut credit, .. }) =
            self.all.get_mut(id)?;
        let is_at_limit = limit.holds_until(|| leased, credit, now).is_some();
        Some((id, name, TenantStats { name: String::new(), messages, ready, leased, is_at_limit }))
    }
}

impl Roster for StringMap<Tenant> {
    #[inline(always)]
    fn places(&mut self, id: Id) -> &mut Places {
        &mut get(self, id).places
    }
}

#[inline(always)]
fn get(all: &mut StringMap<Tenant>, id: Id) -> &mut Tenant {
    all.get_mut(id).expect("a tenant stays while an entry, a hold or `idle` names it").1
}
