//! Tenants. Each that has a ready message stands in *the line*, by its best priority and then by its *ticket* there.
//!
//! Whatever makes a tenant's message ready also writes the tenant's document. So a receive may take a tenant out of the
//! line if it read the document before it found no message: its write loses to any arrival in between. Nothing else has
//! to touch the document, so it may promise a message that has gone, and the next receive corrects it.
//!
//! The unnamed tenant is never in the line. Its messages arrive with no write to its document, so every receive that
//! takes turns looks for them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::Ordering::SeqCst;

use super::call::{CHUNK, Call, Fetched, new_version, put, put_stamped, scan_each};
use super::damage::unless_damaged;
use super::edit::Edit;
use super::heads::Head;
use super::layout::{IndexRange, Prefix, TenantLabel};
use crate::clock::Millis;
use crate::document::codec::{Reader, Writer};
use crate::document::port::{Change, Document, Index, Stamp, draw};
use crate::error::Result;
use crate::queue::rules::{Credit, PRIORITIES};

/// The end of a lease puts a tenant that was at its limit back in the line, but not through a handle that has yet to hear
/// of the limit. So such a tenant is also looked at after this long.
const LOOK_AGAIN_MS: u64 = 10_000;

/// A tenant's head. The queue's own credit is kept in one too.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Standing {
    /// By lag: a number from the store's sequence, wherever it may have a ready message. The least goes first.
    pub(super) tickets: [Option<u64>; PRIORITIES],
    pub(super) credit: Credit,
}

/// A tenant's document, which may not exist.
#[derive(Clone, Debug)]
pub(super) struct Tenant {
    pub(super) label: TenantLabel,
    version: Option<i64>,
    pub(super) standing: Standing,
    /// Where the index has it in the line. Only damage makes that differ from what `standing` says.
    pub(super) listed_at: Option<(u8, u64)>,
}

/// The head of `Prefix::HAS_TENANTS`, which is written before the first message with a tenant, and stays.
struct HasTenants;

impl Standing {
    /// Its best lag, and its ticket there.
    pub(super) fn place(&self) -> Option<(u8, u64)> {
        (0..).zip(self.tickets).find_map(|(lag, ticket)| Some((lag, ticket?)))
    }

    /// It has no ready message with a lag below this.
    pub(super) fn clear_before(&mut self, lag: usize) {
        self.tickets[..lag].fill(None);
    }
}

impl Call<'_> {
    /// One that is damaged may have messages of any priority.
    pub(super) fn tenant_of(&self, document: &Document) -> Result<Tenant> {
        let label = self.layout().rest(Prefix::TENANT, &document.key).unwrap_or_default();
        let unknown = Standing { tickets: [Some(0); PRIORITIES], ..Standing::default() };
        let standing =
            unless_damaged(&document.key, Standing::decode(document))?.unwrap_or(unknown);
        let listed_at = document.stamp.timer.as_ref().and_then(|timer| {
            let (lag, ticket) = self.layout().rest(Prefix::LINE, timer)?.split_once('/')?;
            Some((lag.parse().ok()?, u64::from_str_radix(ticket, 16).ok()?))
        });
        Ok(Tenant {
            listed_at,
            label: TenantLabel(label.into()),
            version: Some(document.stamp.version),
            standing,
        })
    }

    pub(super) fn tenant_in(&self, fetched: &Fetched, label: TenantLabel) -> Result<Tenant> {
        match fetched.document(&self.layout().tenant(&label)) {
            Some(document) => self.tenant_of(document),
            None => {
                Ok(Tenant { label, version: None, listed_at: None, standing: Standing::default() })
            }
        }
    }

    /// Stores a tenant where it belongs at `now`. Unless `leased` counts its leases, they are taken to leave it room.
    pub(super) fn place(
        &self,
        Tenant { label, version, mut standing, .. }: Tenant,
        leased: u64,
        now: Millis,
    ) -> Option<Change> {
        let (layout, key) = (self.layout(), self.layout().tenant(&label));
        if !label.is_named() {
            return Some(put(key, version, None, &standing));
        }
        let held_until =
            self.rules().tenant_limit.holds_until(|| leased, &mut standing.credit, now);
        let (order, timer) = match (standing.place(), held_until) {
            (Some((lag, ticket)), None) => {
                (None, format!("{}{lag}/{ticket:016x}", layout.prefix(Prefix::LINE)))
            }
            (Some(_), Some(until)) => {
                let until = if until == Millis::NEVER { now.plus(LOOK_AGAIN_MS) } else { until };
                (Some(self.held_order()), layout.by_time(Prefix::DUE, until))
            }
            (None, _) if standing.credit.full_at() > now => {
                (None, layout.by_time(Prefix::DUE, standing.credit.full_at()))
            }
            (None, _) => return version.map(|expected| Change::Delete { key, expected }),
        };
        Some(put_stamped(
            key,
            version,
            Stamp { version: new_version(), order, timer: Some(timer) },
            &standing,
        ))
    }

    /// The keys of the tenants that `edits` may change. A change in a group may make another member ready.
    pub(super) fn tenant_keys(&self, edits: &[Edit]) -> impl Iterator<Item = String> {
        let may_change = |edit: &&Edit| {
            edit.old.head.tenant().is_some()
                && (self.changes_tenant(edit) || edit.old.head.has_group())
        };
        edits
            .iter()
            .filter(may_change)
            .map(|edit| self.layout().tenant(&edit.old.head.tenant_label()))
    }

    /// Puts in the line the tenants that `edits` give a ready message, or room for a lease.
    pub(super) fn change_tenants(&self, edits: &[Edit], fetched: &Fetched) -> Result<Vec<Change>> {
        let (mut tenants, mut unticketed) = (BTreeMap::new(), Vec::new());
        for edit in edits
            .iter()
            .filter(|edit| edit.old.head.tenant().is_some() && self.changes_tenant(edit))
        {
            let (label, lag) = (edit.old.head.tenant_label(), usize::from(edit.old.rank().lag));
            let tenant = match tenants.entry(label.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.tenant_in(fetched, label.clone())?),
            };
            if edit.makes_ready() && tenant.standing.tickets[lag].is_none() {
                tenant.standing.tickets[lag] = Some(0);
                unticketed.push((label, lag));
            }
        }
        for ((label, lag), ticket) in unticketed.iter().zip(self.tickets(unticketed.len())?) {
            tenants.entry(label.clone()).and_modify(|it| it.standing.tickets[*lag] = Some(ticket));
        }
        Ok(tenants.into_values().filter_map(|tenant| self.place(tenant, 0, self.now())).collect())
    }

    /// Each is behind every ticket that has been given.
    pub(super) fn tickets(&self, count: usize) -> Result<Vec<u64>> {
        if count == 0 { Ok(Vec::new()) } else { draw(self.store, count) }
    }

    /// Places tenants anew, as when their timers are due. False if it lost a race.
    pub(super) fn place_again(&self, documents: &[Document], now: Millis) -> Result<bool> {
        let tenants = documents.iter().map(|it| self.tenant_of(it)).collect::<Result<Vec<_>>>()?;
        self.write(tenants.into_iter().filter_map(|tenant| self.place(tenant, 0, now)).collect())
    }

    /// Places anew some tenants that earlier limits have held back. False if more may be left.
    pub(super) fn place_outdated(&self, now: Millis) -> Result<bool> {
        if self.queue.limits_epoch == 0 {
            return Ok(true);
        }
        let outdated = IndexRange(self.layout().prefix(Prefix::HELD)..self.held_order());
        let found = self.scan(outdated.first(Index::Order, CHUNK))?;
        Ok(self.place_again(&found, now)? && found.len() < CHUNK)
    }

    /// Takes out of the line the tenants that have no ready message. One that a racing call changes is left to a receive.
    pub(super) fn tidy_tenants(&self) -> Result<()> {
        let mut keys = self.layout().whole(Prefix::TENANT);
        keys.start_after(&self.layout().tenant(&TenantLabel::default()));
        loop {
            let page = self.scan(keys.clone().first(Index::Key, CHUNK))?;
            let tenants = page.iter().map(|it| self.tenant_of(it)).collect::<Result<Vec<_>>>()?;
            let scans = tenants
                .iter()
                .map(|it| self.layout().ready_of(&it.label).first(Index::Order, 1))
                .collect();
            let ready = scan_each(self.store, scans)?;
            let idle = tenants.into_iter().zip(ready).filter(|it| it.1.is_empty()).filter_map(
                |(mut tenant, _)| {
                    tenant.standing.clear_before(PRIORITIES);
                    self.place(tenant, 0, self.now())
                },
            );
            self.write(idle.collect())?;
            let Some(last) = page.get(CHUNK - 1) else { return Ok(()) };
            keys.start_after(&last.key);
        }
    }

    /// Notes that the queue has tenants, so that `stats` looks for them. `is_lasting` unless the write may be rolled back.
    pub(super) fn note_tenants(&self, is_lasting: bool) -> Result<()> {
        let (key, is_known) =
            (self.layout().prefix(Prefix::HAS_TENANTS), &self.queue.local.has_tenants);
        if !is_known.load(SeqCst) {
            let exists = || self.fetch([key.clone()]).map(|it| it.document(&key).is_some());
            self.retries().repeat(|| {
                Ok(exists()? || self.write(vec![put(key.clone(), None, None, &HasTenants)])?)
            })?;
            is_known.store(is_lasting, SeqCst);
        }
        Ok(())
    }

    fn changes_tenant(&self, edit: &Edit) -> bool {
        edit.makes_ready() || edit.ends_lease() && self.rules().tenant_limit.counts_leases()
    }

    fn held_order(&self) -> String {
        format!("{}{:016x}", self.layout().prefix(Prefix::HELD), self.queue.limits_epoch)
    }
}

impl Head for Standing {
    fn format(&self) -> u8 {
        2
    }

    fn write(&self, out: &mut Writer) {
        self.tickets
            .into_iter()
            .fold(out.u64(self.credit.full_at_ns), |out, it| out.option(it, Writer::u64));
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        // The bound keeps sums of times from overflowing.
        let credit = Credit { full_at_ns: fields.u64().filter(|&ns| ns < 1 << 63)? };
        let mut standing = Self { credit, ..Self::default() };
        for ticket in &mut standing.tickets {
            *ticket = fields.option(Reader::u64)?;
        }
        Some(standing)
    }
}

impl Head for HasTenants {
    fn format(&self) -> u8 {
        2
    }

    fn write(&self, _: &mut Writer) {}

    fn read(_: &mut Reader<'_>) -> Option<Self> {
        Some(Self)
    }
}
