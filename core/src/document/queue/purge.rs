//! Emptying a queue, of its damaged messages too.

use super::call::{CHUNK, Call, delete, for_each_document, interrupted, new_version};
use super::edit::Transition;
use super::heads::TakenKey;
use super::layout::{Id, IndexRange, Prefix};
use crate::clock::Millis;
use crate::document::port::{Bodies, Change, Document, Index, Stamp};
use crate::error::{Error, Result};

impl Call<'_> {
    pub(super) fn purge(&self) -> Result<u64> {
        self.apply_discards()?;
        let layout = self.layout();
        let mut messages = layout.whole(Prefix::MESSAGE);
        // Later enqueues are left alone, or busy producers could keep a purge going for ever.
        if let Some(&number) = self.store.next_numbers(1)?.first() {
            messages.0.end = layout.message(Id::new(number, false));
        }
        let mut count = 0;
        let outcome = self.edit_all(Index::Key, messages, &mut count, |_| Transition::Discarded);
        outcome.map_err(|error| interrupted(error, count > 0))?;
        let rest = self.purge_windows().and_then(|()| self.purge_damaged());
        let rest = rest.and_then(|damaged| self.tidy_tenants().map(|()| damaged));
        rest.map(|damaged| count + damaged).map_err(Error::with_unknown_outcome)
    }

    fn purge_windows(&self) -> Result<()> {
        let layout = self.layout();
        // An open transaction that reuses a dedupe key has its row locked. A delete would wait for that,
        // while a take skips it. The take moves each window to time 0, so that a receive prunes it if
        // this process dies before the deletes below.
        let ended = layout.by_time(Prefix::WINDOW, Millis(0));
        let mut windows = layout.whole(Prefix::WINDOW);
        windows.start_after(&ended);
        let stamp = Stamp { version: new_version(), order: Some(ended), timer: None };
        while self.store.take(windows.range(), CHUNK, &stamp)?.len() == CHUNK {}
        self.delete_all(layout.up_to(Prefix::WINDOW, Millis(0)), |_| Ok(None)).map(drop)
    }

    /// Deletes the messages that were set aside, and returns the count. A damaged head does not tell its
    /// group or dedupe key, so every group and key is checked. That comes before the delete: a purge
    /// that is interrupted then still finds damaged messages, and checks again.
    fn purge_damaged(&self) -> Result<u64> {
        self.delete_all(self.layout().whole(Prefix::DAMAGED), |found| {
            self.repair_each(Prefix::GROUP, |key| self.replace_lost_lead(key))?;
            self.repair_each(Prefix::DEDUPE, |key| self.free_lost_key(key))?;
            self.count_discards(&self.fetch([self.layout().prefix(Prefix::DISCARDS)])?, found)
        })
    }

    /// Empties a range of orders, and returns the count. `prepare` is told how many documents each
    /// write deletes, and may add a change to it.
    fn delete_all(
        &self,
        orders: IndexRange,
        prepare: impl Fn(usize) -> Result<Option<Change>>,
    ) -> Result<u64> {
        let (mut retries, mut count) = (self.retries(), 0);
        loop {
            let some =
                self.store.scan(Index::Order, orders.range(), retries.chunk, Bodies::Without)?;
            let found = some.len();
            if found == 0 {
                return Ok(count);
            }
            let other = prepare(found)?;
            if retries.record(found, self.write(some.iter().map(delete).chain(other).collect()))? {
                count += found as u64;
            }
        }
    }

    /// `repair` answers false if it lost a race.
    fn repair_each(&self, prefix: Prefix, repair: impl Fn(&str) -> Result<bool>) -> Result<()> {
        let visit = |document: &Document| self.retries().repeat(|| repair(&document.key));
        for_each_document(self.store, self.layout().whole(prefix), visit)
    }

    fn free_lost_key(&self, key: &str) -> Result<bool> {
        let (version, taken) = self.fetch([key.to_owned()])?.get::<TakenKey>(key)?;
        let is_lost = match taken {
            Some(taken) => taken.until == Millis::NEVER && self.messages([taken.by])?.is_empty(),
            None => true,
        };
        let delete = |expected| Change::Delete { key: key.to_owned(), expected };
        self.write(version.filter(|_| is_lost).map(delete).into_iter().collect())
    }
}
