//! Counting what a queue holds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::call::{CHUNK, Call, Fetched, for_each_document};
use super::heads::Discards;
use super::layout::{Prefix, TenantLabel};
use super::message::{MessageDocument, Phase};
use super::tenants::Standing;
use crate::api::{QueueStats, TenantStats};
use crate::clock::Millis;
use crate::document::port::{Bodies, Index};
use crate::document::reads::Reads;
use crate::error::Result;
use crate::limits::LARGEST_TENANTS;

/// The most heads that `stats` reads to find the message that has been ready for longest.
const AGE_HEADS: usize = 10_000;
/// The first three are ready.
const STATES: [Prefix; 7] = [
    Prefix::READY,
    Prefix::OFFERED,
    Prefix::PARKED,
    Prefix::DELAYED,
    Prefix::LEASED,
    Prefix::DEAD,
    Prefix::DAMAGED,
];

impl Call<'_> {
    pub(super) fn stats(&self) -> Result<QueueStats> {
        self.apply_due_timers()?;
        let layout = self.layout();
        let keys =
            [Prefix::DISCARDS, Prefix::CREDIT, Prefix::HAS_TENANTS].map(|it| layout.prefix(it));
        let tallies = STATES.map(|state| layout.whole(state).0).into();
        let answers = self.read(Reads { keys: keys.to_vec(), tallies, ..Reads::default() })?;
        let (fetched, tallies, [discards, credit, has_tenants]) =
            (Fetched::from(answers.documents), answers.tallies, keys);
        let [ready, offered, parked, delayed, leased, dead, aside] =
            std::array::from_fn(|state| tallies[state].documents);
        let ready = ready + offered + parked;

        let first = tallies[..3].iter().filter_map(|it| it.least_key.as_ref()).min();
        let ready_since = first.map_or(Ok(None), |first| self.ready_since(first, ready))?;
        let mut stats = QueueStats {
            ready,
            delayed,
            leased,
            dead: dead + aside,
            bytes: tallies.iter().map(|it| it.body_bytes).sum(),
            discarded: fetched.get::<Discards>(&discards)?.1.map_or(0, |count| count.0),
            oldest_ready_age: ready_since.map(|since| self.now().since(since)),
            is_paused: self.rules().is_paused,
            ..QueueStats::default()
        };
        let tenants = match fetched.document(&has_tenants) {
            Some(_) => self.count_by_tenant()?,
            None => vec![TenantStats { ready, leased, ..TenantStats::default() }],
        };
        self.add_tenants(&mut stats, tenants)?;
        let mut credit = fetched.get::<Standing>(&credit)?.1.unwrap_or_default().credit;
        if self.rules().limit.holds_until(|| leased, &mut credit, self.now()).is_some() {
            stats.held_back = ready;
        }
        Ok(stats)
    }

    /// In the order of their names, of which the unnamed tenant's is empty. No index has a tenant's messages together, so
    /// this reads every head.
    fn count_by_tenant(&self) -> Result<Vec<TenantStats>> {
        let mut tenants = BTreeMap::<String, TenantStats>::new();
        for_each_document(self.store, self.layout().whole(Prefix::MESSAGE), |document| {
            if let Ok(MessageDocument { head, .. }) =
                MessageDocument::decode(self.layout(), document)
            {
                let tenant = tenants.entry(head.tenant().unwrap_or_default().into()).or_default();
                tenant.messages += 1;
                tenant.ready += u64::from(matches!(head.phase, Phase::Ready | Phase::Parked));
                tenant.leased += u64::from(head.is_leased());
            }
            Ok(())
        })?;
        Ok(tenants.into_iter().map(|(name, counts)| TenantStats { name, ..counts }).collect())
    }

    fn add_tenants(&self, stats: &mut QueueStats, mut tenants: Vec<TenantStats>) -> Result<()> {
        let (limit, mut credits) = (self.rules().tenant_limit, HashMap::new());
        if limit.has_rate() {
            for_each_document(self.store, self.layout().whole(Prefix::TENANT), |document| {
                self.tenant_of(document).map(|it| _ = credits.insert(it.label, it.standing.credit))
            })?;
        }
        let now = self.now();
        for tenant in &mut tenants {
            let mut credit =
                credits.remove(&TenantLabel::of(Some(&tenant.name))).unwrap_or_default();
            tenant.is_at_limit = limit.holds_until(|| tenant.leased, &mut credit, now).is_some();
            stats.held_back += if tenant.is_at_limit { tenant.ready } else { 0 };
        }
        tenants.retain(|tenant| !tenant.name.is_empty());
        stats.tenants = tenants.len() as u64;
        tenants.sort_by_key(|tenant| Reverse(tenant.messages));
        tenants.truncate(LARGEST_TENANTS);
        stats.largest_tenants = tenants;
        Ok(())
    }

    /// Reads at most one document of each state, where `stats` counts them all.
    pub(super) fn has_pending(&self) -> Result<bool> {
        self.apply_due_timers()?;
        for prefix in
            [Prefix::DELAYED, Prefix::LEASED, Prefix::READY, Prefix::OFFERED, Prefix::PARKED]
        {
            if !self.scan(self.layout().whole(prefix).first(Index::Order, 1))?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The earliest time at which one of the `waiting` ready messages became so. `first` is their least
    /// key. No index has that time, so this reads heads in the order of their enqueues. None is ready
    /// before its enqueue, so the search ends with the first that was enqueued after the best so far.
    fn ready_since(&self, first: &str, mut waiting: u64) -> Result<Option<Millis>> {
        let mut keys = self.layout().whole(Prefix::MESSAGE);
        keys.0.start = first.to_owned().min(keys.0.end.clone());
        let (mut best, mut read) = (None::<Millis>, 0);
        while read < AGE_HEADS {
            let limit = (read * 9).clamp(1, CHUNK);
            let page = self.store.scan(Index::Key, keys.range(), limit, Bodies::Without)?;
            for document in &page {
                let found = MessageDocument::decode(self.layout(), document);
                let Ok(MessageDocument { head, .. }) = found else { continue };
                if matches!(head.phase, Phase::Ready | Phase::Parked) {
                    best = best
                        .into_iter()
                        .chain([head.notes.ready_at.unwrap_or(head.enqueued_at)])
                        .min();
                    waiting = waiting.saturating_sub(1);
                }
                if waiting == 0 || best.is_some_and(|best| best <= head.enqueued_at) {
                    return Ok(best);
                }
            }
            let Some(last) = page.get(limit - 1) else { break };
            keys.start_after(&last.key);
            read += limit;
        }
        Ok(best)
    }
}
