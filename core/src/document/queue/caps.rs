//! Caps. One document, the *room*, holds an upper bound on what the queue holds, and every enqueue under a cap adds to it.
//!
//! Consumers never write the room. A removal adds to one of several counts of *departures*, and an enqueue that meets a
//! cap subtracts those. If it still does not fit and the bound is old, it counts the queue anew. It also does so once after a
//! new declaration has reached every handle, since those that had not heard of the cap have counted nothing.

use std::collections::HashSet;

use super::call::{CHUNK, Call, Fetched, put};
use super::edit::Edit;
use super::enqueue::Plan;
use super::heads::{Head, time};
use super::layout::{IndexRange, Prefix};
use super::message::MessageDocument;
use crate::clock::Millis;
use crate::document::codec::{Reader, Writer};
use crate::document::port::{Change, Index};
use crate::document::reads::Reads;
use crate::error::Result;
use crate::queue::rules::Cap;

/// How many documents count departures, so that consumers seldom race for one.
const COUNTERS: u64 = 32;
/// A count of the queue is trusted for a millisecond for each so many messages. A store counts far more in that time, so
/// counting takes a small share of it.
const MESSAGES_PER_MS: u64 = 50;
const LONGEST_TRUST_MS: u64 = 30_000;
/// Twice as long as a handle keeps a declaration.
const SETTLE_MS: u64 = 1000;

#[derive(Clone, Copy, Default)]
struct Counts {
    messages: u64,
    bytes: u64,
    /// Of departures: those whose heads did not tell their bytes.
    unmeasured: u64,
}

struct Room {
    /// The version of the declaration that it was counted under. Under another, the queue may have had no cap.
    declaration: i64,
    counted_at: Millis,
    /// When every handle will have heard of that declaration, until it has been counted after that.
    settles_at: Millis,
    held: Counts,
    /// The departures that are not in `held`.
    seen: Counts,
}

impl Counts {
    fn plus(self, other: Self) -> Self {
        self.zip(other, |own, other| Some(own.saturating_add(other))).unwrap_or(self)
    }

    fn zip(self, other: Self, join: fn(u64, u64) -> Option<u64>) -> Option<Self> {
        Some(Self {
            messages: join(self.messages, other.messages)?,
            bytes: join(self.bytes, other.bytes)?,
            unmeasured: join(self.unmeasured, other.unmeasured)?,
        })
    }

    fn of(message: &MessageDocument) -> Self {
        let bytes = message.head.notes.payload_bytes;
        Self { messages: 1, bytes: bytes.unwrap_or(0).into(), unmeasured: bytes.is_none().into() }
    }
}

impl Call<'_> {
    pub(super) fn room_key(&self) -> Option<String> {
        self.rules().has_caps().then(|| self.layout().prefix(Prefix::ROOM))
    }

    /// Counts the messages of `plan` in, and adds victims if that is allowed and needed. False if it lost a race.
    pub(super) fn make_room(
        &self,
        plan: &mut Plan,
        fetched: &Fetched,
        has_discarded: &mut bool,
    ) -> Result<bool> {
        let Some(key) = self.room_key().filter(|_| plan.arriving.messages > 0) else {
            return Ok(true);
        };
        let arriving = Counts {
            messages: plan.arriving.messages,
            bytes: plan.arriving.payload_bytes,
            unmeasured: 0,
        };
        let mut leaving = Counts::default();
        for victim in &mut plan.victims {
            leaving = leaving.plus(self.measure(victim)?);
        }
        let (version, stored) = fetched.get::<Room>(&key)?;
        let (stored, now) =
            (stored.filter(|room| room.declaration == self.queue.version), self.now());
        let counted_at = stored.as_ref().map(|room| room.counted_at);
        let mut room = match stored {
            Some(room) if room.settles_at <= now => self.count_room(Millis::NEVER)?,
            Some(room) if self.passed_cap(room.held, arriving, leaving).is_none() => room,
            Some(room @ Room { settles_at, .. }) => {
                self.tightened(room)?.map_or_else(|| self.count_room(settles_at), Ok)?
            }
            None => self.count_room(now.plus(SETTLE_MS))?,
        };
        let (replaced, mut keys) = (plan.victims.len(), self.layout().whole(Prefix::MESSAGE));
        let may_discard = self.settings().discard_oldest_when_full
            && Cap::passed_alone(plan.arriving, self.rules()).is_none();
        let (gone, mut oldest) =
            (plan.victims.iter().map(|it| it.id).collect::<HashSet<_>>(), Vec::new().into_iter());
        while let Some(cap) = self.passed_cap(room.held, arriving, leaving) {
            if oldest.len() == 0 && may_discard {
                oldest = self.next_waiting(&mut keys, plan.victims.len() + 1)?.into_iter();
            }
            let Some(mut victim) = oldest.next() else {
                // Those that the search for victims did not find may have left meanwhile.
                if may_discard && self.departures()?.messages != room.seen.messages {
                    return Ok(false);
                }
                if counted_at != Some(room.counted_at) && room.held.messages >= CHUNK as u64 {
                    // Or each refusal would count the queue again.
                    self.write(vec![put(key, version, None, &room)])?;
                }
                return Err(cap.refusal(plan.arriving, self.rules()));
            };
            if !gone.contains(&victim.id) {
                leaving = leaving.plus(self.measure(&mut victim)?);
                plan.victims.push(victim);
            }
        }
        // One large message may need the room of more small ones than a write can hold.
        while plan.victims.len() - replaced > 5 * CHUNK {
            if !self.discard_beside(
                plan.victims.drain(replaced..replaced + CHUNK).collect(),
                Vec::new(),
            )? {
                return Ok(false);
            }
            *has_discarded = true;
        }
        room.held = room.held.plus(arriving);
        plan.changes.push(put(key, version, None, &room));
        Ok(true)
    }

    /// The counter for the messages that `edits` remove, if there is any and the queue has a cap.
    pub(super) fn departures_key(&self, edits: &[Edit]) -> Option<String> {
        let first = edits
            .iter()
            .find(|edit| edit.new_head().is_none())
            .filter(|_| self.rules().has_caps())?;
        Some(self.counter(first.old.id.0 / 2 % COUNTERS))
    }

    /// `fetched` holds `departures_key`.
    pub(super) fn count_departures(
        &self,
        edits: &[Edit],
        fetched: &Fetched,
    ) -> Result<Option<Change>> {
        let Some(key) = self.departures_key(edits) else { return Ok(None) };
        let (version, old) = fetched.get::<Counts>(&key)?;
        let removed =
            edits.iter().filter(|edit| edit.new_head().is_none()).map(|edit| Counts::of(&edit.old));
        Ok(Some(put(key, version, None, &removed.fold(old.unwrap_or_default(), Counts::plus))))
    }

    /// A lowered cap deletes nothing, so a queue that is above it only cannot grow.
    fn passed_cap(&self, held: Counts, arriving: Counts, leaving: Counts) -> Option<Cap> {
        let passes = |most: &u64, held: u64, arriving: u64, leaving| {
            arriving > leaving && held.saturating_add(arriving - leaving) > *most
        };
        let (max_messages, max_bytes) = self.rules().caps();
        let by_bytes =
            max_bytes.filter(|most| passes(most, held.bytes, arriving.bytes, leaving.bytes));
        let by_count = max_messages
            .filter(|most| passes(most, held.messages, arriving.messages, leaving.messages));
        by_bytes.map(Cap::Bytes).or(by_count.map(Cap::Messages))
    }

    /// `room` less the departures that it has not seen. `None` if it is too old, or they cannot be told.
    fn tightened(&self, room: Room) -> Result<Option<Room>> {
        let trust_ms = LONGEST_TRUST_MS.min(room.held.messages / MESSAGES_PER_MS);
        if self.now().0.abs_diff(room.counted_at.0) >= trust_ms {
            return Ok(None);
        }
        let seen = self.departures()?;
        let new = seen
            .zip(room.seen, u64::checked_sub)
            .filter(|new| new.unmeasured == 0 || self.settings().max_bytes.is_none());
        let held =
            new.and_then(|new| room.held.zip(Counts { unmeasured: 0, ..new }, u64::checked_sub));
        Ok(held.map(|held| Room { held, seen, ..room }))
    }

    /// A message may leave between the tally and the reading of the departures. Read last, they leave it counted, which keeps
    /// the bound. A queue that discards reads them first: to pass the cap by a few is better than to discard without need.
    fn count_room(&self, settles_at: Millis) -> Result<Room> {
        let is_first = self.settings().discard_oldest_when_full;
        let keys = self.counters().filter(|_| is_first).collect();
        let answers = self.read(Reads {
            keys,
            tallies: vec![self.layout().any_state().0],
            ..Reads::default()
        })?;
        let held = Counts {
            messages: answers.tallies[0].documents,
            bytes: answers.tallies[0].body_bytes,
            unmeasured: 0,
        };
        let seen = if is_first {
            self.departures_in(&answers.documents.into())?
        } else {
            self.departures()?
        };
        Ok(Room { declaration: self.queue.version, counted_at: self.now(), settles_at, held, seen })
    }

    fn departures(&self) -> Result<Counts> {
        self.departures_in(&self.fetch(self.counters())?)
    }

    fn departures_in(&self, fetched: &Fetched) -> Result<Counts> {
        self.counters().try_fold(Counts::default(), |sum, key| {
            Ok(sum.plus(fetched.get(&key)?.1.unwrap_or_default()))
        })
    }

    fn counters(&self) -> impl Iterator<Item = String> {
        (0..COUNTERS).map(|number| self.counter(number))
    }

    fn counter(&self, number: u64) -> String {
        format!("{}{number:02x}", self.layout().prefix(Prefix::GONE))
    }

    /// Fetches the payload of a message whose head does not tell its size, if the size matters.
    fn measure(&self, message: &mut MessageDocument) -> Result<Counts> {
        if message.head.notes.payload_bytes.is_none() && self.settings().max_bytes.is_some() {
            let found = self.scan(IndexRange::whole_document(self.layout().message(message.id)))?;
            message.head.notes.payload_bytes = found.first().map(|it| it.body.len() as u32);
        }
        Ok(Counts::of(message))
    }

    /// The next ready or delayed messages in `keys`, about `count` of them, and none only at the end.
    fn next_waiting(
        &self,
        keys: &mut IndexRange,
        mut count: usize,
    ) -> Result<Vec<MessageDocument>> {
        loop {
            count = CHUNK.min(count * 4);
            let page = self.scan(keys.clone().first(Index::Key, count))?;
            page.last().inspect(|last| keys.start_after(&last.key));
            let (mut found, now) = (self.decode(&page)?, self.now());
            found.retain(|it| {
                it.head.clone().at(now, self.settings()).is_none_or(|head| head.is_waiting())
            });
            if !found.is_empty() || page.len() < count {
                return Ok(found);
            }
        }
    }
}

impl Head for Counts {
    fn format(&self) -> u8 {
        2
    }

    fn write(&self, out: &mut Writer) {
        out.u64(self.messages).u64(self.bytes).u64(self.unmeasured);
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        Some(Self { messages: fields.u64()?, bytes: fields.u64()?, unmeasured: fields.u64()? })
    }
}

impl Head for Room {
    fn format(&self) -> u8 {
        2
    }

    fn write(&self, out: &mut Writer) {
        self.held
            .write(out.u64(self.declaration as u64).u64(self.counted_at.0).u64(self.settles_at.0));
        self.seen.write(out);
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        let (declaration, counted_at, settles_at) =
            (fields.u64()? as i64, time(fields)?, time(fields)?);
        Some(Self {
            declaration,
            counted_at,
            settles_at,
            held: Counts::read(fields)?,
            seen: Counts::read(fields)?,
        })
    }
}
