//! All queues of a store, as one handle sees them: finding a declaration, and changing it.

use std::slice;
use std::sync::Arc;

use super::call::{Call, for_each_document, new_version, put_stamped};
use super::catalog::{Catalog, Declaration, Declared, Reading, undeclared};
use super::damage::unless_damaged;
use super::heads::Head;
use super::layout::{Layout, PAUSED};
use super::retries::Retries;
use crate::api::QueueSpec;
use crate::clock::{ManualClock, Millis, Moment};
use crate::document::port::{Document, DocumentStore, Stamp};
use crate::error::Result;

#[derive(Clone, Copy)]
pub(super) struct Queues<'a> {
    pub(super) store: &'a dyn DocumentStore,
    pub(super) clock: Option<&'a ManualClock>,
    pub(super) catalog: &'a Catalog,
}

impl<'a> Queues<'a> {
    pub(super) fn call(self, queue: &str) -> Result<Call<'a>> {
        let read = || self.read(queue).map(|declaration| self.catalog.keep(declaration));
        self.catalog.fresh(queue, self.own_now()).map_or_else(read, Ok).map(|it| self.call_on(it))
    }

    /// As `call`, where the store is a transaction. Its snapshot may hold a declaration that has been replaced, so what it
    /// reads is not cached.
    pub(super) fn call_uncached(self, queue: &str) -> Result<Call<'a>> {
        let read = || self.read(queue).map(Arc::new);
        self.catalog.fresh(queue, self.own_now()).map_or_else(read, Ok).map(|it| self.call_on(it))
    }

    /// In the order of their names. One that is damaged is logged and left out.
    pub(super) fn specs(self) -> Result<Vec<QueueSpec>> {
        let mut specs = Vec::new();
        let add = |it: &Document| {
            unless_damaged(&it.key, Declared::decode(it))
                .map(|it| specs.extend(it.map(|it| it.spec)))
        };
        for_each_document(self.store, Layout::declarations(), add).map(|()| specs)
    }

    /// `change` makes the new settings from the stored ones, if there are any. With `None` for `pause` that stays as it is.
    pub(super) fn declare(
        self,
        name: &str,
        pause: Option<bool>,
        change: impl Fn(Option<&QueueSpec>) -> Result<QueueSpec>,
    ) -> Result<()> {
        Retries::new(name).repeat(|| self.try_declare(name, pause, &change))
    }

    /// As `declare`, for a queue that must exist.
    pub(super) fn alter(
        self,
        name: &str,
        pause: Option<bool>,
        change: impl Fn(&QueueSpec) -> Result<QueueSpec>,
    ) -> Result<()> {
        self.call(name)?;
        self.declare(name, pause, |old| change(old.ok_or_else(|| undeclared(name))?))
    }

    /// By the clock that decides deadlines.
    pub(super) fn store_now(self) -> Result<Millis> {
        let time = if self.clock.is_none() { self.store.time()? } else { None };
        Ok(time.map_or_else(|| self.own_now(), |time| Moment::of(time).millis()))
    }

    /// False if it lost a race.
    fn try_declare(
        self,
        name: &str,
        pause: Option<bool>,
        change: impl FnOnce(Option<&QueueSpec>) -> Result<QueueSpec>,
    ) -> Result<bool> {
        let key = Layout(name).declaration();
        let old = unless_damaged(&key, Declaration::read(self.store, name, self.reading()))?;
        let known = old.as_ref().and_then(Option::as_ref);
        let spec = change(known.map(|old| &old.rules.spec))?;
        let is_paused = pause.or(known.map(|old| old.rules.is_paused)).unwrap_or(false);
        let tenant_limits =
            |spec: &QueueSpec| (spec.0.max_leased_per_tenant, spec.0.rate_limit_per_tenant);
        let limits_epoch = known.map_or(0, |old| {
            old.limits_epoch
                .saturating_add((tenant_limits(&old.rules.spec) != tenant_limits(&spec)).into())
        });
        let expected = match &old {
            Some(old) => old.as_ref().map(|old| old.version),
            None => self.store.get(slice::from_ref(&key))?.pop().map(|it| it.stamp.version),
        };
        if let Some(old) = old.flatten().map(|old| self.catalog.keep(old)) {
            if old.rules.spec == spec && old.rules.is_paused == is_paused {
                return self.store.confirm_reads().map(|()| true);
            }
            // Timers that are already due must be applied under the old settings.
            if old.rules.spec != spec {
                self.call_on(old).apply_due_timers()?;
            }
        }
        let stamp =
            Stamp { version: new_version(), order: is_paused.then(|| PAUSED.into()), timer: None };
        let declared = Declared { spec, limits_epoch };
        let change = put_stamped(key, expected, stamp.clone(), &declared);
        let mut new = Declaration::new(self.store, declared, &stamp, self.reading())?;
        let is_written = self.store.write(&[change])?;
        if is_written {
            new.read_at.renew(self.own_now());
            self.catalog.keep(new).local.waits.stir();
        }
        Ok(is_written)
    }

    fn read(self, queue: &str) -> Result<Declaration> {
        Declaration::read(self.store, queue, self.reading())?.ok_or_else(|| undeclared(queue))
    }

    fn call_on(self, queue: Arc<Declaration>) -> Call<'a> {
        Call { store: self.store, clock: self.clock, queue }
    }

    fn reading(self) -> Reading {
        self.catalog.begin_reading(self.own_now())
    }

    /// By this process's clock, which is good for the age of a reading.
    fn own_now(self) -> Millis {
        Moment::wall(self.clock).millis()
    }
}
