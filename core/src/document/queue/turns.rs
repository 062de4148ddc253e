//! Granting leases where tenants take turns, or a limit is set. A take cannot do that, so a receive reads the front of the
//! line, chooses, and writes its leases together with the tenants that it has served.
//!
//! A limit on leases keeps no count. Whatever starts a lease under one also writes the document of the limit's owner, and
//! reads that before it tallies the leases. So if its write is applied, no lease has begun since the tally.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet, VecDeque};

use super::call::{Call, Fetched, put};
use super::edit::{Edit, Transition};
use super::layout::{IndexRange, Prefix, TenantLabel};
use super::message::{LeaseToken, MessageDocument, Phase};
use super::tenants::{Standing, Tenant};
use crate::clock::Millis;
use crate::document::port::{Change, Document, Index, Tally};
use crate::document::reads::Reads;
use crate::error::Result;
use crate::queue::rules::PRIORITIES;

/// While a round chooses, a tenant that it serves gets a ticket from here on, which is behind all real ones.
const PROVISIONAL: u64 = 1 << 63;

/// What a receive finds at its first look.
pub(super) struct Front {
    /// The version of the queue's own credit, and that.
    credit: (Option<i64>, Standing),
    /// How many leases run, if the queue has a limit on them.
    leased: u64,
    unnamed: Candidate,
    line: Vec<Tenant>,
    /// Whether `line` is all of it.
    is_whole: bool,
    pub(super) first_timer: Millis,
}

/// A tenant, and the first of its ready messages.
struct Candidate {
    tenant: Tenant,
    /// How many leases it has, if there is a limit on them.
    leased: u64,
    next: VecDeque<MessageDocument>,
    /// Whether `next` is all of them.
    is_whole: bool,
    /// It has no message with less of a lag.
    lag: usize,
    is_changed: bool,
}

/// What one round may lease.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) count: usize,
    pub(super) bytes: usize,
    /// How many of the unnamed tenant's messages, whose sizes may be unknown, fit in `bytes`.
    pub(super) unnamed: usize,
    pub(super) token: LeaseToken,
}

/// What a round has done.
pub(super) struct Round {
    /// As they are now stored.
    pub(super) leased: Vec<MessageDocument>,
    /// Whether it has written anything.
    pub(super) has_moved: bool,
    pub(super) end: End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// Another round may find more.
    Open,
    /// The queue's own rate allows nothing before this time, whatever else happens.
    Paced(Millis),
    /// Nothing is left, or a limit holds it back. The end of a lease may change that, and so does this time.
    Spent(Millis),
}

impl Front {
    pub(super) fn is_empty(&self) -> bool {
        self.line.is_empty() && self.unnamed.next.is_empty()
    }

    /// The tenant that has all the ready messages, if there is only one, or none.
    pub(super) fn lone_tenant(&self) -> Option<TenantLabel> {
        match &self.line[..] {
            [] => Some(TenantLabel::default()),
            [lone] if self.unnamed.next.is_empty() => Some(lone.label.clone()),
            _ => None,
        }
    }
}

impl Candidate {
    /// Corrects its tickets by what is known of its messages.
    fn correct(&mut self) {
        let (old, standing) = (self.tenant.standing.tickets, &mut self.tenant.standing);
        let first = self.next.front().map(|first| usize::from(first.rank().lag));
        first.inspect(|&lag| _ = standing.tickets[lag].get_or_insert(0));
        self.lag = first.or(self.is_whole.then_some(PRIORITIES)).unwrap_or(self.lag);
        // The unnamed tenant keeps its tickets, since its arrivals get none.
        if self.tenant.label.is_named() {
            standing.clear_before(self.lag);
            self.is_changed |= standing.tickets != old || standing.place().is_none();
        }
    }

    fn place(&self) -> Option<(u8, u64)> {
        let mut standing = self.tenant.standing;
        standing.clear_before(self.lag);
        standing.place()
    }
}

impl Call<'_> {
    /// Reads enough of the line for `count` leases.
    pub(super) fn front(&self, count: usize) -> Result<Front> {
        let (layout, unnamed) = (self.layout(), TenantLabel::default());
        let scans = vec![
            layout.whole(Prefix::DUE).first(Index::Timer, 1),
            layout.whole(Prefix::LINE).first(Index::Timer, count + 1),
            layout.ready_of(&unnamed).first(Index::Order, count + 1),
        ];
        let mut answers = self.read(Reads { scans, ..self.reads_for_limits(&unnamed) })?;
        let [timers, line, ready] =
            [0, 1, 2].map(|index| std::mem::take(&mut answers.scans[index]));
        let (fetched, (leased, own)) =
            (Fetched::from(answers.documents), self.leases_in(&answers.tallies));
        let (version, credit) = fetched.get::<Standing>(&layout.prefix(Prefix::CREDIT))?;
        Ok(Front {
            credit: (version, credit.unwrap_or_default()),
            leased,
            unnamed: self.candidate(self.tenant_in(&fetched, unnamed)?, own, &ready, count + 1)?,
            is_whole: line.len() <= count,
            line: self.tenants_among(&line)?,
            first_timer: timers.first().map_or(Millis::NEVER, |first| self.timer_of(first)),
        })
    }

    /// Leases from the tenants of `front`, in one write. `None` if that lost a race.
    pub(super) fn round(
        &self,
        mut front: Front,
        mut wanted: Wanted,
        now: Millis,
    ) -> Result<Option<Round>> {
        let (limit, tenant_limit) = (self.rules().limit, self.rules().tenant_limit);
        let hold = |leased: u64, credit: &mut _| {
            limit.holds_until(|| leased, credit, now).map(|until| {
                if until == Millis::NEVER { End::Spent(until) } else { End::Paced(until) }
            })
        };
        if let Some(end) = hold(front.leased, &mut front.credit.1.credit) {
            return Ok(Some(Round { leased: Vec::new(), has_moved: false, end }));
        }
        // The last tenant that was read only marks where the unread rest of the line begins.
        let horizon =
            if front.is_whole { None } else { front.line.pop().and_then(|last| last.listed_at) };
        let has_rivals = !front.line.is_empty();
        let mut candidates = self.candidates(front.line, wanted.count)?;
        candidates.push(front.unnamed);
        candidates.iter_mut().for_each(Candidate::correct);

        let entry = |index: usize, it: &Candidate| it.place().map(|place| Reverse((place, index)));
        let mut turns: BinaryHeap<_> =
            candidates.iter().enumerate().filter_map(|(index, it)| entry(index, it)).collect();
        let (mut edits, mut rested_at) = (Vec::new(), Millis::NEVER);
        let end = loop {
            let next = turns
                .pop()
                .map(|it| it.0)
                .filter(|(place, _)| horizon.is_none_or(|horizon| *place <= horizon));
            let Some(((lag, _), index)) = next else {
                break if front.is_whole { End::Spent(rested_at) } else { End::Open };
            };
            let it = &mut candidates[index];
            let is_named = it.tenant.label.is_named();
            if let Some(until) =
                tenant_limit.holds_until(|| it.leased, &mut it.tenant.standing.credit, now)
            {
                (it.is_changed, rested_at) = (it.is_changed || is_named, rested_at.min(until));
                continue;
            }
            if let Some(end) = hold(front.leased + edits.len() as u64, &mut front.credit.1.credit) {
                break end;
            }
            let has_room =
                edits.len() < wanted.count && wanted.bytes > 0 && (is_named || wanted.unnamed > 0);
            let Some(old) = has_room.then(|| it.next.pop_front()).flatten() else {
                break End::Open;
            };
            limit.spend(&mut front.credit.1.credit, now);
            tenant_limit.spend(&mut it.tenant.standing.credit, now);
            it.tenant.standing.tickets[usize::from(lag)] = Some(PROVISIONAL + edits.len() as u64);
            (it.leased, it.is_changed) =
                (it.leased + 1, is_named || has_rivals || tenant_limit.is_set());
            it.correct();
            turns.extend(entry(index, it));

            let mut head = old.head.clone();
            wanted.bytes = wanted.bytes.saturating_sub(
                head.notes.payload_bytes.unwrap_or(0) as usize + head.attributes.len(),
            );
            wanted.unnamed -= usize::from(!is_named);
            head.lease(wanted.token);
            edits.push(Edit { old, transition: Transition::Update(head) });
        };

        let mut changes = self.store_candidates(candidates, has_rivals, now)?;
        if limit.is_set() && !edits.is_empty() {
            changes.push(put(
                self.layout().prefix(Prefix::CREDIT),
                front.credit.0,
                None,
                &front.credit.1,
            ));
        }
        let version = wanted.token.version;
        changes.extend(edits.iter().map(|edit| edit.change(self.layout(), version)));
        let stored = |edit: &Edit| {
            Some(MessageDocument { id: edit.old.id, version, head: edit.new_head()?.clone() })
        };
        let has_moved = !changes.is_empty();
        Ok(self.write(changes)?.then(|| Round {
            leased: edits.iter().filter_map(stored).collect(),
            has_moved,
            end,
        }))
    }

    /// The changes that let a lapsed lease of `tenant` run again, or `None` if a limit leaves it no room.
    pub(super) fn room_for_lease(
        &self,
        tenant: TenantLabel,
        now: Millis,
    ) -> Result<Option<Vec<Change>>> {
        let (limit, tenant_limit) = (self.rules().limit, self.rules().tenant_limit);
        let answers = self.read(self.reads_for_limits(&tenant))?;
        let (fetched, (leased, own)) =
            (Fetched::from(answers.documents), self.leases_in(&answers.tallies));
        if !(limit.allows_another_lease(leased) && tenant_limit.allows_another_lease(own)) {
            return Ok(None);
        }
        let key = self.layout().prefix(Prefix::CREDIT);
        let (version, credit) = fetched.get::<Standing>(&key)?;
        let credit = put(key, version, None, &credit.unwrap_or_default());
        Ok(Some(
            self.place(self.tenant_in(&fetched, tenant)?, 0, now)
                .into_iter()
                .chain([credit])
                .collect(),
        ))
    }

    /// For the documents of the queue's credit and of `tenant`, and for what `leases_in` needs.
    fn reads_for_limits(&self, tenant: &TenantLabel) -> Reads {
        let layout = self.layout();
        let all = self.rules().limit.counts_leases().then(|| layout.whole(Prefix::LEASED).0);
        Reads {
            keys: vec![layout.prefix(Prefix::CREDIT), layout.tenant(tenant)],
            tallies: all.into_iter().chain(self.leases_of(tenant)).collect(),
            ..Reads::default()
        }
    }

    /// The leases of the queue, and those of the tenant. Each is 0 if there is no limit on it.
    fn leases_in(&self, tallies: &[Tally]) -> (u64, u64) {
        let count = |tally: Option<&Tally>, is_counted: bool| {
            tally.filter(|_| is_counted).map_or(0, |it| it.documents)
        };
        (
            count(tallies.first(), self.rules().limit.counts_leases()),
            count(tallies.last(), self.rules().tenant_limit.counts_leases()),
        )
    }

    fn leases_of(&self, tenant: &TenantLabel) -> Option<std::ops::Range<String>> {
        self.rules()
            .tenant_limit
            .counts_leases()
            .then(|| IndexRange::only(self.layout().leased(tenant)).0)
    }

    /// Sets aside what has a place in the line and is no tenant, or the line would never move.
    fn tenants_among(&self, line: &[Document]) -> Result<Vec<Tenant>> {
        let mut tenants = Vec::with_capacity(line.len());
        // A scan need be no snapshot, and may meet a tenant again that has just gone to the back.
        let mut seen = HashSet::new();
        for document in line.iter().filter(|it| seen.insert(&it.key)) {
            match self.layout().rest(Prefix::TENANT, &document.key) {
                Some(label) if !label.is_empty() => tenants.push(self.tenant_of(document)?),
                _ => self.set_aside(document)?,
            }
        }
        Ok(tenants)
    }

    /// Reads each tenant's share of `count` messages, and one more to tell where it stands afterwards.
    fn candidates(&self, line: Vec<Tenant>, count: usize) -> Result<Vec<Candidate>> {
        let lag = |tenant: &Tenant| tenant.standing.place().map(|place| place.0);
        let at_best_lag = line.iter().take_while(|it| lag(it) == lag(&line[0])).count();
        let limit =
            |index: usize| 1 + if index < at_best_lag { count.div_ceil(at_best_lag) } else { 1 };
        let scan = |(index, it): (usize, &Tenant)| {
            self.layout().ready_of(&it.label).first(Index::Order, limit(index))
        };
        let answers = self.read(Reads {
            scans: line.iter().enumerate().map(scan).collect(),
            tallies: line.iter().filter_map(|it| self.leases_of(&it.label)).collect(),
            ..Reads::default()
        })?;
        let candidate = |(index, tenant): (usize, Tenant)| {
            let leased = answers.tallies.get(index).map_or(0, |it: &Tally| it.documents);
            self.candidate(tenant, leased, &answers.scans[index], limit(index))
        };
        line.into_iter().enumerate().map(candidate).collect()
    }

    /// `ready` is the answer to a scan for `limit` of its messages.
    fn candidate(
        &self,
        tenant: Tenant,
        leased: u64,
        ready: &[Document],
        limit: usize,
    ) -> Result<Candidate> {
        let (mut next, now) = (VecDeque::with_capacity(ready.len()), self.now());
        for document in ready {
            match self.decode_one(document)? {
                Some(found)
                    if found.head.phase != Phase::Ready
                        || found.head.stamp(self.layout(), found.id, found.version)
                            != document.stamp =>
                {
                    self.set_aside(document)?
                }
                // Its timer is due, and the next call applies it.
                Some(found) if found.head.expires_at <= now => {}
                found => next.extend(found),
            }
        }
        let is_changed = tenant.label.is_named() && tenant.listed_at != tenant.standing.place();
        Ok(Candidate { tenant, leased, next, is_whole: ready.len() < limit, lag: 0, is_changed })
    }

    /// The changes to the tenants. Their provisional tickets become real ones, in the same order.
    fn store_candidates(
        &self,
        mut candidates: Vec<Candidate>,
        has_rivals: bool,
        now: Millis,
    ) -> Result<Vec<Change>> {
        candidates.retain(|it| it.is_changed);
        let tickets =
            candidates.iter_mut().flat_map(|it| it.tenant.standing.tickets.iter_mut().flatten());
        let mut provisional: Vec<_> = tickets.filter(|ticket| **ticket >= PROVISIONAL).collect();
        provisional.sort_unstable();
        let mut drawn = self.tickets(if has_rivals { provisional.len() } else { 0 })?.into_iter();
        provisional.into_iter().for_each(|ticket| *ticket = drawn.next().unwrap_or(0));
        Ok(candidates.into_iter().filter_map(|it| self.place(it.tenant, it.leased, now)).collect())
    }
}
