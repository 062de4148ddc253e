//! The one way in which stored messages change: together with their groups and keys, in one write.

use super::call::{Call, Fetched, new_version, put, put_stamped};
use super::groups::GroupChanges;
use super::heads::{Discards, TakenKey};
use super::layout::Prefix;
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
        let layout = self.layout();
        let groups = GroupChanges::of(&edits, layout);
        let counter = (discarded(&edits) > 0).then(|| layout.prefix(Prefix::DISCARDS));
        let keys = edits.iter().filter_map(Edit::freed_key);
        let keys = keys.map(|key| layout.by_label(Prefix::DEDUPE, key));
        let fetched = self.fetch(keys.chain(groups.keys()).chain(counter))?;
        self.commit_with(groups, &fetched, edits)
    }

    /// As `commit`. `fetched` holds the groups, dedupe keys and discard counter that the edits change.
    pub(super) fn commit_with(
        &self,
        groups: GroupChanges,
        fetched: &Fetched,
        mut edits: Vec<Edit>,
    ) -> Result<bool> {
        let (layout, discarded) = (self.layout(), discarded(&edits));
        let mut changes = self.choose_leads(groups, fetched, &mut edits)?;
        changes.extend(self.count_discards(fetched, discarded)?);
        let version = new_version();
        for edit in &edits {
            let (key, expected) = (layout.message(edit.old.id), edit.old.version);
            changes.push(match edit.new_head() {
                Some(new) => {
                    put_stamped(key, Some(expected), new.stamp(layout, edit.old.id, version), new)
                }
                None => Change::Delete { key, expected },
            });
            changes.extend(self.free_key(edit, fetched)?);
        }

        let is_written = self.write(changes)?;
        if is_written {
            let new = edits.iter().filter_map(Edit::new_head);
            self.queue.waits.notify(new.filter(|new| new.phase == Phase::Ready).count());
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
        let key = layout.by_label(Prefix::DEDUPE, label);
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
