//! What the clock does to a queue. No thread watches it: each call that could notice applies it first.

use std::sync::atomic::Ordering::SeqCst;

use super::call::{CHUNK, Call, delete, new_version};
use super::edit::{Edit, Transition};
use super::layout::{IndexRange, Prefix};
use super::message::MessageHead;
use crate::clock::{Millis, span_ms};
use crate::document::port::{Bodies, Document, Index, Stamp};
use crate::error::Result;

/// `prune` moves a window this far ahead before it deletes it. If the process dies in between, another
/// call prunes the window then.
const PRUNE_AGAIN_MS: u64 = 60_000;

impl Call<'_> {
    /// Applies every timer that is due.
    pub(super) fn apply_due_timers(&self) -> Result<()> {
        let now = self.now();
        self.apply_timers(Prefix::DUE, now, now)?;
        self.discard_old_dead(now)
    }

    fn discard_old_dead(&self, now: Millis) -> Result<()> {
        let age = self.settings().discard_dead_after;
        let latest_death = age.and_then(|age| now.0.checked_sub(span_ms(age)));
        latest_death.map_or(Ok(()), |latest| self.apply_timers(Prefix::DIED, Millis(latest), now))
    }

    /// As [`apply_due_timers`](Self::apply_due_timers), for a call that depends only on which messages
    /// exist.
    pub(super) fn apply_discards(&self) -> Result<()> {
        if self.rules().discards_by_time() { self.apply_due_timers() } else { Ok(()) }
    }

    /// Applies the timers under `prefix` that are set for `latest` or earlier.
    pub(super) fn apply_timers(&self, prefix: Prefix, latest: Millis, now: Millis) -> Result<()> {
        let values = self.layout().up_to(prefix, latest);
        self.clear_range(Index::Timer, values, |due| self.apply(due, now))
    }

    /// Applies the timers of `due`, whatever they belong to. False if it lost a race, and then some may be left.
    pub(super) fn apply(&self, due: &[Document], now: Millis) -> Result<bool> {
        let (mut tenants, mut schedules, mut messages) = (Vec::new(), Vec::new(), Vec::new());
        for document in due {
            let is = |prefix| self.layout().rest(prefix, &document.key).is_some();
            let list = if is(Prefix::TENANT) {
                &mut tenants
            } else if is(Prefix::SCHEDULE) {
                &mut schedules
            } else {
                &mut messages
            };
            list.push(document.clone());
        }
        let edits = self.edits_of(&messages, |head| self.transition_at(head.clone(), now))?;
        let is_done = self.commit(edits)? && self.place_again(&tenants, now)?;
        schedules.iter().try_for_each(|schedule| self.tick(&schedule.key, now)).map(|()| is_done)
    }

    /// When a document's timer is due. One that cannot be read is due at once.
    pub(super) fn timer_of(&self, document: &Document) -> Millis {
        let timer = document.stamp.timer.as_ref();
        timer.map_or(Millis::NEVER, |timer| {
            self.layout().time(Prefix::DUE, timer).unwrap_or(Millis(0))
        })
    }

    pub(super) fn is_due(&self, document: &Document, now: Millis) -> bool {
        self.timer_of(document) <= now
    }

    /// Applies `transition` to each message in `values`, which must move it out of that range, and adds
    /// it to `count`.
    pub(super) fn edit_all(
        &self,
        index: Index,
        values: IndexRange,
        count: &mut u64,
        transition: impl Fn(&MessageHead) -> Transition,
    ) -> Result<()> {
        self.clear_range(index, values, |documents| {
            let edits = self.edits_of(documents, &transition)?;
            let edited = edits.len() as u64;
            self.commit(edits).inspect(|&is_written| *count += if is_written { edited } else { 0 })
        })
    }

    /// Hands `change` the documents in `values`, a page at a time. It answers false if it lost a race.
    fn clear_range(
        &self,
        index: Index,
        mut values: IndexRange,
        mut change: impl FnMut(&[Document]) -> Result<bool>,
    ) -> Result<()> {
        let mut retries = self.retries();
        loop {
            let limit = retries.chunk;
            let documents = self.store.scan(index, values.range(), limit, Bodies::Without)?;
            let Some(last) = documents.last() else { return Ok(()) };
            if !retries.record(documents.len(), change(&documents))? {
                continue;
            }
            if documents.len() < limit {
                return Ok(());
            }
            match index {
                Index::Key => values.start_after(&last.key),
                Index::Order => last.stamp.order.iter().for_each(|order| values.start_after(order)),
                // Another call may set an earlier timer meanwhile. Scanning from the start again keeps
                // timers in order.
                Index::Timer => {}
            }
        }
    }

    /// `transition` must change each message.
    fn edits_of(
        &self,
        documents: &[Document],
        transition: impl Fn(&MessageHead) -> Transition,
    ) -> Result<Vec<Edit>> {
        let mut edits = Vec::with_capacity(documents.len());
        for document in documents {
            let Some(old) = self.decode_one(document)? else { continue };
            match transition(&old.head) {
                // The index lists the message as due, but its head disagrees. Writing it back
                // unchanged could find it again for ever.
                Transition::Update(new) if new == old.head => self.set_aside(document)?,
                transition => edits.push(Edit { old, transition }),
            }
        }
        Ok(edits)
    }

    /// Discards old dead letters, deletes some ended dedupe windows, and frees tenants from limits that have changed: at most
    /// twice a second, unless more are left. Each ack can
    /// start a window, so a receive of `count` messages prunes at least `count`, and windows cannot
    /// pile up.
    pub(super) fn prune(&self, count: usize) -> Result<()> {
        if self.queue.is_pruned.swap(true, SeqCst) {
            return Ok(());
        }
        let (layout, now, limit) = (self.layout(), self.now(), count.max(CHUNK));
        self.discard_old_dead(now)?;
        let order = Some(layout.by_time(Prefix::WINDOW, now.plus(PRUNE_AGAIN_MS)));
        let stamp = Stamp { version: new_version(), order, timer: None };
        // An open transaction that reuses a dedupe key has its row locked. A delete would wait for that,
        // while a take skips it.
        let ended = self.store.take(layout.up_to(Prefix::WINDOW, now).range(), limit, &stamp)?;
        self.queue.is_pruned.store(self.place_outdated(now)? && ended.len() < limit, SeqCst);
        self.write(ended.iter().map(delete).collect()).map(drop)
    }
}
