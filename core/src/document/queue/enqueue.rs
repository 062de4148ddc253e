//! Storing messages. An enqueue writes nothing that consumers write, unless it discards a message or reuses a dedupe key.

use std::collections::HashMap;

use bytes::Bytes;

use super::call::{Call, Fetched, interrupted, new_version, put};
use super::edit::{Edit, Transition};
use super::heads::{Head, TakenKey};
use super::layout::{Id, Prefix};
use super::message::{AT_ONCE, MessageDocument, MessageHead, Phase};
use crate::api::attributes::{HeadNotes, NewAttributes};
use crate::api::{Enqueued, Message, MessageParts};
use crate::clock::{Millis, Moment, span_ms};
use crate::document::port::{Change, Document, Stamp, Unnumbered, draw};
use crate::error::Result;
use crate::queue::rules::{Amount, Size};
use crate::sync::contain::contain;

/// A new message of a group or a tenant is stored as delayed until `AT_ONCE`, and joins those when timers are next
/// applied. An enqueue applies them about once in this many such messages, so that a receive finds few left.
const ARRIVALS: usize = 64;

/// One write that stores messages.
#[derive(Default)]
pub(super) struct Plan {
    answers: Vec<Enqueued>,
    pub(super) changes: Vec<Change>,
    pub(super) arriving: Amount,
    /// The stored messages that go for the new ones.
    pub(super) victims: Vec<MessageDocument>,
}

pub(super) fn has_to_join(parts: &MessageParts<'_>) -> bool {
    parts.group.or(parts.tenant).is_some()
}

impl Call<'_> {
    /// `messages` have been checked.
    pub(super) fn enqueue(&self, messages: &[Message<'_>]) -> Result<Vec<Enqueued>> {
        let parts: Vec<_> = messages.iter().map(Message::parts).collect();
        self.prepare(&parts, true)?;
        let passage = self.rules().has_caps().then(|| self.queue.local.enqueues.pass());
        let answers = self.insert(&parts)?;
        drop(passage);

        // A process may enqueue once and exit, so a counter in the handle might never reach `ARRIVALS`.
        // A hash of the id picks one message in that many.
        let joining = parts.iter().zip(&answers).filter(|(parts, _)| has_to_join(parts));
        let is_turn = |(index, (_, answer)): (usize, (_, &Enqueued))| {
            let scattered = answer.id().seq.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            index + 1 == ARRIVALS || scattered < u64::MAX / ARRIVALS as u64
        };
        if joining.enumerate().any(is_turn)
            && let Err(error) = self.apply_timers(Prefix::DUE, AT_ONCE, self.now())
        {
            contain(
                || tracing::debug!(%error, "new messages of groups and tenants are left for the next receive"),
            );
        }
        self.queue.local.waits.stir();
        Ok(answers)
    }

    /// Applies the timers that `enqueue` would, for an enqueue in a transaction. This runs before
    /// `insert`: the new messages are invisible until the commit anyway, and an error here must leave
    /// none stored.
    pub(super) fn prepare_for_transaction(&self, messages: &[MessageParts<'_>]) -> Result<()> {
        self.prepare(messages, false)?;
        let is_turn = fastrand::usize(..ARRIVALS)
            < messages.iter().filter(|parts| has_to_join(parts)).count();
        if is_turn { self.apply_timers(Prefix::DUE, AT_ONCE, self.now()) } else { Ok(()) }
    }

    /// `is_lasting` unless what it writes may be rolled back.
    fn prepare(&self, messages: &[MessageParts<'_>], is_lasting: bool) -> Result<()> {
        if messages.iter().any(|parts| parts.tenant.is_some()) {
            self.note_tenants(is_lasting)?;
        }
        // A message that is due to be discarded must hold neither a key nor room.
        if self.depends_on_stored(messages) { self.apply_discards() } else { Ok(()) }
    }

    fn depends_on_stored(&self, messages: &[MessageParts<'_>]) -> bool {
        self.rules().has_caps() || messages.iter().any(|parts| parts.dedupe_key.is_some())
    }

    /// Stores the messages and takes their keys, in one write.
    pub(super) fn insert(&self, messages: &[MessageParts<'_>]) -> Result<Vec<Enqueued>> {
        if messages.is_empty() {
            return Ok(Vec::new());
        }
        if !self.depends_on_stored(messages) {
            return self.append(messages);
        }
        let (mut retries, mut has_discarded) = (self.retries(), false);
        let mut insert = || loop {
            if let Some(answers) = self.insert_beside(messages, None, &mut has_discarded)? {
                return Ok(answers);
            }
            retries.lost(messages.len())?;
        };
        insert().map_err(|error| interrupted(error, has_discarded))
    }

    /// One try at `insert`, with `other` in the same write. `None` if it lost a race. It sets `has_discarded` if it
    /// has made room in writes of their own.
    pub(super) fn insert_beside(
        &self,
        messages: &[MessageParts<'_>],
        other: Option<Change>,
        has_discarded: &mut bool,
    ) -> Result<Option<Vec<Enqueued>>> {
        let keys = messages
            .iter()
            .filter_map(|parts| parts.dedupe_key)
            .map(|key| self.layout().dedupe(key));
        let fetched = self.fetch(keys.chain(self.room_key()))?;
        let mut plan = self.plan(messages, &fetched)?;
        if !self.make_room(&mut plan, &fetched, has_discarded)? {
            return Ok(None);
        }
        plan.changes.extend(other);
        if plan.changes.is_empty() {
            // The caller takes a duplicate for a confirmation of the first copy.
            self.store.confirm_reads()?;
        }
        Ok(self.discard_beside(plan.victims, plan.changes)?.then_some(plan.answers))
    }

    pub(super) fn discard_beside(
        &self,
        victims: Vec<MessageDocument>,
        changes: Vec<Change>,
    ) -> Result<bool> {
        let edits = victims.into_iter().map(|old| Edit { old, transition: Transition::Discarded });
        self.commit_beside(edits.collect(), changes)
    }

    /// Messages that depend on nothing that is stored, which the store can number as it inserts them.
    fn append(&self, messages: &[MessageParts<'_>]) -> Result<Vec<Enqueued>> {
        let (now, version, mut retries) = (self.moment(), new_version(), self.retries());
        let unnumbered = |parts: &MessageParts<'_>| {
            let id = Id::new(0, has_to_join(parts));
            let digits = format!("/{:016x}", id.0);
            let open = |text: String| {
                text.strip_suffix(&digits).map(|start| format!("{start}/#")).unwrap_or(text)
            };
            let Document { key, stamp, head, body } =
                self.new_document(parts, self.new_head(parts, None, now), id, version);
            let stamp =
                Stamp { version, order: stamp.order.map(open), timer: stamp.timer.map(open) };
            Unnumbered {
                document: Document { key: open(key), stamp, head, body },
                is_odd: id.has_labels(),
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

    /// `fetched` holds the messages' dedupe keys.
    fn plan(&self, messages: &[MessageParts<'_>], fetched: &Fetched) -> Result<Plan> {
        let numbers = draw(self.store, messages.len())?.into_iter();
        let numbered = messages.iter().zip(numbers).map(|(parts, number)| {
            (parts, Id::new(number, has_to_join(parts) || parts.dedupe_key.is_some()))
        });
        let (numbered, now, version) = (numbered.collect::<Vec<_>>(), self.moment(), new_version());

        // For each key: the version of its document, the stored message that has it, and the message that gets it.
        let mut keys = HashMap::new();
        for &(parts, id) in &numbered {
            let Some(label) = parts.dedupe_key else { continue };
            // A damaged key counts as free. That may repeat a message, and cannot lose one.
            let (expected, old) = fetched.get::<TakenKey>(&self.layout().dedupe(label))?;
            let old = old.filter(|old| now.millis() < old.until).map(|old| old.by);
            let (.., holder) = keys.entry(label).or_insert((expected, old, old.unwrap_or(id)));
            *holder = if parts.replaces { id } else { *holder };
        }
        let outdone =
            keys.values().filter_map(|&(_, old, holder)| old.filter(|&old| old != holder));
        let mut outdone: HashMap<_, _> =
            self.messages(outdone)?.into_iter().map(|it| (it.id, it)).collect();

        let mut plan = Plan::default();
        for (parts, id) in numbered {
            let mut run_began_at = None;
            if let Some((&label, &(expected, old, holder))) =
                parts.dedupe_key.and_then(|label| keys.get_key_value(label))
            {
                if holder != id {
                    plan.answers.push(Enqueued::new(holder.public(), true));
                    continue;
                }
                plan.changes.push(put(
                    self.layout().dedupe(label),
                    expected,
                    None,
                    &TakenKey { by: id, until: Millis::NEVER },
                ));
                if let Some(old) = old.and_then(|old| outdone.remove(&old))
                    && old.head.dedupe_key() == Some(label)
                {
                    let head = old.head.clone().at(now.millis(), self.settings());
                    run_began_at = head.as_ref().and_then(MessageHead::run_began_at);
                    plan.victims
                        .extend((!head.is_some_and(|head| head.is_leased())).then_some(old));
                }
            }
            let head = self.new_head(parts, run_began_at, now);
            plan.arriving += Size::new(parts.payload.len(), 0);
            plan.changes.push(Change::Insert(self.new_document(parts, head, id, version)));
            plan.answers.push(Enqueued::new(id.public(), false));
        }
        Ok(plan)
    }

    fn new_document(
        &self,
        parts: &MessageParts<'_>,
        head: MessageHead,
        id: Id,
        version: i64,
    ) -> Document {
        let (layout, body) = (self.layout(), Bytes::copy_from_slice(parts.payload));
        Document {
            key: layout.message(id),
            stamp: head.stamp(layout, id, version),
            head: head.encode(),
            body,
        }
    }

    /// `run_began_at` is that of the message which it replaces.
    fn new_head(
        &self,
        parts: &MessageParts<'_>,
        run_began_at: Option<Millis>,
        now: Moment,
    ) -> MessageHead {
        let MessageParts { group, dedupe_key, tenant, headers, .. } = *parts;
        let (run_began_at, mut attributes) =
            (parts.replaces.then(|| run_began_at.unwrap_or(now.millis())), Vec::new());
        NewAttributes { group, dedupe_key, tenant, run_began_at, headers, ..Default::default() }
            .encode(&mut attributes);
        let ttl_ms = parts.ttl.or(self.settings().ttl).map(span_ms);
        let ready_at = match parts.deliver_at {
            Some(time) => Some(Millis::not_before(time)),
            None => (!parts.delay.is_zero()).then(|| now.after(span_ms(parts.delay))),
        };
        let latest = run_began_at
            .zip(parts.max_delay)
            .map_or(Millis::NEVER, |(began_at, most)| began_at.plus(span_ms(most)));
        let ready_at = ready_at.map(|time| time.min(latest)).filter(|&time| time > now.millis());
        let needs_size = tenant.is_some() || self.rules().has_caps() || self.rules().has_limits;
        MessageHead {
            priority: parts.priority,
            enqueued_at: now.millis(),
            notes: HeadNotes {
                payload_bytes: needs_size.then_some(parts.payload.len() as u32),
                ..HeadNotes::default()
            },
            ttl_ms,
            expires_at: ttl_ms.map_or(Millis::NEVER, |ttl_ms| now.after(ttl_ms)),
            attempts: 0,
            was_delivered: false,
            token: None,
            phase: ready_at
                .or(has_to_join(parts).then_some(AT_ONCE))
                .map_or(Phase::Ready, |until| Phase::Delayed { until }),
            attributes: attributes.into(),
        }
    }
}
