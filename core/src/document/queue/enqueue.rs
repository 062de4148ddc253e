//! Storing messages. An enqueue writes nothing that consumers write, ended dedupe windows aside.

use std::collections::HashMap;

use bytes::Bytes;

use super::call::{Call, Fetched, new_version, put};
use super::heads::{Head, TakenKey};
use super::layout::{Id, Prefix};
use super::message::{AT_ONCE, MessageHead, Phase};
use crate::api::attributes::NewAttributes;
use crate::api::{Enqueued, Message, MessageParts};
use crate::clock::{Millis, Moment, span_ms};
use crate::document::port::{Change, Document, Stamp, Unnumbered, draw};
use crate::error::Result;
use crate::sync::contain::contain;

/// A new member of a group is stored as delayed until `AT_ONCE`, and joins its group when timers are next
/// applied. An enqueue applies them about once in this many members, so that a receive finds few left.
const ARRIVALS: usize = 64;

impl Call<'_> {
    /// `messages` have been checked.
    pub(super) fn enqueue(&self, messages: &[Message<'_>]) -> Result<Vec<Enqueued>> {
        let parts: Vec<_> = messages.iter().map(Message::parts).collect();
        self.free_keys_of_discards(&parts)?;
        let answers = self.insert(&parts)?;

        // A process may enqueue once and exit, so a counter in the handle might never reach `ARRIVALS`.
        // A hash of the id picks one member in that many.
        let members = parts.iter().zip(&answers).filter(|(parts, _)| parts.group.is_some());
        let is_turn = |(index, (_, answer)): (usize, (_, &Enqueued))| {
            let scattered = answer.id().seq.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            index + 1 == ARRIVALS || scattered < u64::MAX / ARRIVALS as u64
        };
        if members.enumerate().any(is_turn)
            && let Err(error) = self.apply_timers(Prefix::DUE, AT_ONCE, self.now())
        {
            contain(
                || tracing::debug!(%error, "new members of groups are left for the next receive"),
            );
        }
        self.queue.waits.notify(answers.len());
        Ok(answers)
    }

    /// Applies the timers that `enqueue` would, for an enqueue in a transaction. This runs before
    /// `insert`: the new messages are invisible until the commit anyway, and an error here must leave
    /// none stored.
    pub(super) fn prepare_for_transaction(&self, messages: &[MessageParts<'_>]) -> Result<()> {
        self.free_keys_of_discards(messages)?;
        let members = messages.iter().filter(|parts| parts.group.is_some()).count();
        let is_turn = fastrand::usize(..ARRIVALS) < members;
        if is_turn { self.apply_timers(Prefix::DUE, AT_ONCE, self.now()) } else { Ok(()) }
    }

    fn free_keys_of_discards(&self, messages: &[MessageParts<'_>]) -> Result<()> {
        let has_keys = messages.iter().any(|parts| parts.dedupe_key.is_some());
        if has_keys { self.apply_discards() } else { Ok(()) }
    }

    /// Stores the messages and takes their keys, in one write.
    pub(super) fn insert(&self, messages: &[MessageParts<'_>]) -> Result<Vec<Enqueued>> {
        if messages.is_empty() {
            return Ok(Vec::new());
        }
        if messages.iter().all(|parts| parts.dedupe_key.is_none()) {
            return self.append(messages);
        }
        let mut retries = self.retries();
        loop {
            let keys = messages.iter().filter_map(|parts| parts.dedupe_key);
            let taken = self.fetch(keys.map(|key| self.layout().by_label(Prefix::DEDUPE, key)))?;
            let (answers, changes) = self.plan(messages, &taken)?;
            if changes.is_empty() {
                // The caller takes a duplicate for a confirmation of the first copy.
                self.store.confirm_reads()?;
            }
            if self.write(changes)? {
                return Ok(answers);
            }
            retries.lost(messages.len())?;
        }
    }

    /// Messages with no dedupe key depend on nothing that is stored, so the store can number them as it inserts them.
    fn append(&self, messages: &[MessageParts<'_>]) -> Result<Vec<Enqueued>> {
        let (now, version, mut retries) = (self.moment(), new_version(), self.retries());
        let unnumbered = |parts: &MessageParts<'_>| {
            let id = Id::new(0, parts.group.is_some());
            let digits = format!("/{:016x}", id.0);
            let open = |text: String| {
                text.strip_suffix(&digits).map(|start| format!("{start}/#")).unwrap_or(text)
            };
            let Document { key, stamp, head, body } = self.new_document(parts, id, now, version);
            let stamp =
                Stamp { version, order: stamp.order.map(open), timer: stamp.timer.map(open) };
            Unnumbered {
                document: Document { key: open(key), stamp, head, body },
                is_odd: id.has_group_or_key(),
            }
        };
        let documents: Vec<_> = messages.iter().map(unnumbered).collect();
        loop {
            if let Some(numbers) = self.store.append(&documents)? {
                let ids = numbers
                    .into_iter()
                    .zip(&documents)
                    .map(|(number, it)| Id::new(number, it.is_odd));
                return Ok(ids.map(|id| Enqueued::new(id.public(), false)).collect());
            }
            retries.lost(messages.len())?;
        }
    }

    fn plan(
        &self,
        messages: &[MessageParts<'_>],
        taken: &Fetched,
    ) -> Result<(Vec<Enqueued>, Vec<Change>)> {
        let numbers = draw(self.store, messages.len())?;
        let (layout, now, version) = (self.layout(), self.moment(), new_version());
        let (mut answers, mut changes) = (Vec::new(), Vec::new());
        let mut taken_here = HashMap::new();
        for (parts, number) in messages.iter().zip(numbers) {
            let id = Id::new(number, parts.group.or(parts.dedupe_key).is_some());
            if let Some(label) = parts.dedupe_key {
                let key = layout.by_label(Prefix::DEDUPE, label);
                // A damaged key counts as free. That may repeat a message, and cannot lose one.
                let (expected, old) = taken.get::<TakenKey>(&key)?;
                let first = old.filter(|old| now.millis() < old.until).map(|old| old.by);
                let first = first.unwrap_or_else(|| *taken_here.entry(label).or_insert(id));
                if first != id {
                    answers.push(Enqueued::new(first.public(), true));
                    continue;
                }
                let taken = TakenKey { by: id, until: Millis::NEVER };
                changes.push(put(key, expected, None, &taken));
            }
            changes.push(Change::Insert(self.new_document(parts, id, now, version)));
            answers.push(Enqueued::new(id.public(), false));
        }
        Ok((answers, changes))
    }

    fn new_document(
        &self,
        parts: &MessageParts<'_>,
        id: Id,
        now: Moment,
        version: i64,
    ) -> Document {
        let (layout, head) = (self.layout(), self.new_head(parts, now));
        let body = Bytes::copy_from_slice(parts.payload);
        Document {
            key: layout.message(id),
            stamp: head.stamp(layout, id, version),
            head: head.encode(),
            body,
        }
    }

    fn new_head(&self, parts: &MessageParts<'_>, now: Moment) -> MessageHead {
        let MessageParts { group, dedupe_key, headers, .. } = *parts;
        let mut attributes = Vec::new();
        NewAttributes { group, dedupe_key, headers, ..Default::default() }.encode(&mut attributes);
        let ttl_ms = parts.ttl.or(self.settings().ttl).map(span_ms);
        let ready_at = match parts.deliver_at {
            Some(time) => Some(Millis::not_before(time)).filter(|&time| time > now.millis()),
            None => (!parts.delay.is_zero()).then(|| now.after(span_ms(parts.delay))),
        };
        MessageHead {
            priority: parts.priority,
            enqueued_at: now.millis(),
            ready_at: None,
            ttl_ms,
            expires_at: ttl_ms.map_or(Millis::NEVER, |ttl_ms| now.after(ttl_ms)),
            attempts: 0,
            was_delivered: false,
            token: None,
            phase: ready_at
                .or(group.map(|_| AT_ONCE))
                .map_or(Phase::Ready, |until| Phase::Delayed { until }),
            attributes: attributes.into(),
        }
    }
}
