//! The one way in which stored messages change: together with their groups, tenants and keys, in one write.

use std::collections::HashSet;

use super::call::{Call, Fetched, new_version, put, put_stamped};
use super::groups::GroupChanges;
use super::heads::{Discards, TakenKey};
use super::layout::{Id, Layout, Prefix};
use super::message::{MessageDocument, MessageHead, Phase};
use crate::clock::{Millis, span_ms};
use crate::document::port::Change;
use crate::error::Result;

/// What a write does to a message.
pub(super) enum Transition {
    Update(MessageHead),
    Acked,
    Discarded,
}

pub(super) struct Edit {
    pub(super) old: MessageDocument,
    pub(super) transition: Transition,
}

impl Edit {
    pub(super) fn moved(old: MessageDocument, phase: Phase) -> Self {
        Self { transition: Transition::Update(MessageHead { phase, ..old.head.clone() }), old }
    }

    pub(super) fn new_head(&self) -> Option<&MessageHead> {
        match &self.transition {
            Transition::Update(head) => Some(head),
            _ => None,
        }
    }

    /// The change to the message's own document.
    pub(super) fn change(&self, layout: Layout<'_>, version: i64) -> Change {
        let (key, expected) = (layout.message(self.old.id), self.old.version);
        match self.new_head() {
            Some(new) => {
                put_stamped(key, Some(expected), new.stamp(layout, self.old.id, version), new)
            }
            None => Change::Delete { key, expected },
        }
    }

    pub(super) fn makes_ready(&self) -> bool {
        self.new_head().is_some_and(|new| new.phase == Phase::Ready)
    }

    pub(super) fn ends_lease(&self) -> bool {
        self.old.head.is_leased() && !self.new_head().is_some_and(MessageHead::is_leased)
    }

    /// The message's dedupe key, if the edit deletes the message.
    fn freed_key(&self) -> Option<&str> {
        self.old.head.dedupe_key().filter(|_| self.new_head().is_none())
    }
}

fn discarded(edits: &[Edit]) -> usize {
    edits.iter().filter(|edit| matches!(edit.transition, Transition::Discarded)).count()
}

impl Call<'_> {
    /// The transition to `head`, after applying whatever is due for it by `now`.
    pub(super) fn transition_at(&self, head: MessageHead, now: Millis) -> Transition {
        head.at(now, self.settings()).map_or(Transition::Discarded, Transition::Update)
    }

    /// Applies edits of distinct messages. False, with nothing changed, if it lost a race.
    pub(super) fn commit(&self, edits: Vec<Edit>) -> Result<bool> {
        self.commit_beside(edits, Vec::new())
    }

    /// As `commit`, with `others` in the same write. Each takes the place of a change that the edits would make to its document.
    pub(super) fn commit_beside(
        &self,
        mut edits: Vec<Edit>,
        mut others: Vec<Change>,
    ) -> Result<bool> {
        let mut groups = GroupChanges::of(&edits, self.layout());
        let fetched = self.fetch_with_groups(self.keys_beside(&edits), &mut groups)?;
        others.extend(self.choose_leads(groups, &fetched, &mut edits)?);
        self.write_edits(&edits, &fetched, others)
    }

    /// Applies `transition` to one message, as it is by now. False if it is gone, or if that gives `None`.
    pub(super) fn edit_one(
        &self,
        id: Option<Id>,
        transition: impl Fn(MessageHead, Millis) -> Option<Transition>,
    ) -> Result<bool> {
        let mut retries = self.retries();
        loop {
            let Some(old) = self.messages(id)?.pop() else { return Ok(false) };
            let now = self.now();
            let head = old.head.clone().at(now, self.settings());
            let Some(transition) = head.and_then(|head| transition(head, now)) else {
                return Ok(false);
            };
            if self.commit(vec![Edit { old, transition }])? {
                return Ok(true);
            }
            retries.lost(1)?;
        }
    }

    /// The keys of what may have to change with `edits`, their groups aside.
    pub(super) fn keys_beside(&self, edits: &[Edit]) -> Vec<String> {
        let layout = self.layout();
        let counter = (discarded(edits) > 0).then(|| layout.prefix(Prefix::DISCARDS));
        let keys = edits.iter().filter_map(Edit::freed_key).map(|key| layout.dedupe(key));
        keys.chain(counter)
            .chain(self.tenant_keys(edits))
            .chain(self.departures_key(edits))
            .collect()
    }

    /// The edits have their leads, and `fetched` holds what `keys_beside` names.
    pub(super) fn write_edits(
        &self,
        edits: &[Edit],
        fetched: &Fetched,
        mut changes: Vec<Change>,
    ) -> Result<bool> {
        let mut beside = self.change_tenants(edits, fetched)?;
        beside.extend(self.count_discards(fetched, discarded(edits))?);
        beside.extend(self.count_departures(edits, fetched)?);
        for edit in edits {
            beside.extend(self.free_key(edit, fetched)?);
        }
        if !beside.is_empty() {
            let mut given: HashSet<_> =
                changes.iter().map(|change| change.key().to_owned()).collect();
            beside.retain(|change| given.insert(change.key().to_owned()));
        }
        let version = new_version();
        changes.extend(
            beside.into_iter().chain(edits.iter().map(|edit| edit.change(self.layout(), version))),
        );

        let is_written = self.write(changes)?;
        let is_news =
            |edit: &Edit| edit.makes_ready() || edit.ends_lease() && self.rules().has_limits;
        if is_written && edits.iter().any(is_news) {
            self.queue.local.waits.stir();
        }
        Ok(is_written)
    }

    /// The change that adds to the queue's count of discards, which `fetched` holds.
    pub(super) fn count_discards(&self, fetched: &Fetched, more: usize) -> Result<Option<Change>> {
        if more == 0 {
            return Ok(None);
        }
        let key = self.layout().prefix(Prefix::DISCARDS);
        let (version, old) = fetched.get::<Discards>(&key)?;
        let count = old.map_or(0, |old| old.0).saturating_add(more as u64);
        Ok(Some(put(key, version, None, &Discards(count))))
    }

    /// If `edit` deletes a message that holds a dedupe key, deletes the key too. After an ack in a queue
    /// with a dedupe window, it starts the key's window in place of that.
    fn free_key(&self, edit: &Edit, fetched: &Fetched) -> Result<Option<Change>> {
        let Some(label) = edit.freed_key() else { return Ok(None) };
        let (layout, by) = (self.layout(), edit.old.id);
        let key = layout.dedupe(label);
        let (version, taken) = fetched.get::<TakenKey>(&key)?;
        // A key is taken for as long as its message exists, so a damaged one is this message's.
        let is_ours = taken.is_none_or(|taken| taken.by == by);
        let Some(expected) = version.filter(|_| is_ours) else { return Ok(None) };
        let window = self.settings().dedupe_window;
        if window.is_zero() || !matches!(edit.transition, Transition::Acked) {
            return Ok(Some(Change::Delete { key, expected }));
        }
        let until = self.moment().after(span_ms(window));
        let order = layout.by_time(Prefix::WINDOW, until);
        Ok(Some(put(key, Some(expected), Some(order), &TakenKey { by, until })))
    }
}
