//! Looking at a queue: stats, peeks and dead letters.

use super::QueueState;
use super::drive::Step;
use super::locked::Locked;
use super::order::Seq;
use super::state::{Phase, State};
use super::table::Table;
use super::tally::Totals;
use super::word::Stage;
use crate::api::{
    DeadLetter, MessageId, MessageState, Page, PageParts, Peeked, QueueStats, StoredMessage,
};
use crate::clock::Millis;
use crate::error::{Error, Result};
use crate::log::Position;
use crate::sync::shim::{Guard, pin};

impl QueueState {
    pub(crate) fn stats(&self) -> Step<QueueStats> {
        let guard = pin();
        let (mut locked, now) = self.lock_now(&guard)?;
        let Totals { enqueued, delivered, acked } = locked.totals();
        let (index, held) = (&locked.table.index, self.tally.held());
        let leased = index.leased + self.tally.leased_in_ring();
        let (delayed, dead) = (index.delayed.len(), index.dead.len());
        Ok(QueueStats {
            ready: held.messages.saturating_sub(leased + delayed + dead),
            delayed,
            leased,
            dead,
            bytes: held.payload_bytes,
            discarded: locked.table.discarded,
            enqueued,
            delivered,
            acked,
            oldest_ready_age: locked.oldest_ready().map(|since| now.millis().since(since)),
            is_paused: locked.rules.is_paused,
        })
    }

    /// The messages that are not dead, in id order.
    pub(crate) fn peek(&self, page: Page) -> Step<Vec<Peeked>> {
        let guard = pin();
        let (locked, _) = self.lock_now(&guard)?;
        let (from, count) = self.bounds(page)?;
        let in_ring = self.ring.slots_from(from, &guard).filter_map(|slot| {
            let word = slot.word();
            let state = match word.stage() {
                Stage::Ready => State::new(None, None),
                Stage::Leased => self.ring_lease(word, &guard),
                Stage::Unpublished | Stage::Gone => return None,
            };
            Some((slot.seq, slot.position(), state))
        });
        let in_table = locked.table.from(from).filter_map(|(seq, entry)| {
            let is_shown = !entry.is_hidden && entry.state.phase != Phase::Dead;
            is_shown.then(|| (seq, entry.position, entry.state.clone()))
        });
        let mut found: Vec<(Seq, Position, State)> =
            in_ring.take(count).chain(in_table.take(count)).collect();
        found.sort_by_key(|found| found.0);
        let mut peeked = Vec::new();
        for (seq, position, state) in found.into_iter().take(count) {
            match self.read(seq, position, &guard) {
                Ok(message) => {
                    peeked.push(Peeked { message, attempts: state.attempts, state: shown(&state) });
                }
                // It has been acknowledged meanwhile.
                Err(_) if self.log.is_deleted(position, &guard) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(peeked)
    }

    pub(crate) fn dead_letters(&self, page: Page) -> Step<Vec<DeadLetter>> {
        let guard = pin();
        let (locked, _) = self.lock_now(&guard)?;
        let (from, count) = self.bounds(page)?;
        let seqs = locked.table.index.dead.from(from).take(count);
        let letters =
            seqs.filter_map(|seq| Some((seq, locked.table.get(seq)?))).map(|(seq, entry)| {
                let State { attempts, at, ref note, .. } = entry.state;
                let reason = note.as_deref().unwrap_or_default().to_owned();
                let message = self.read(seq, entry.position, &guard)?;
                Ok(DeadLetter::new(message, attempts, reason, at.to_system_time()))
            });
        letters.collect()
    }

    /// A message to show. A damaged one is named by an id that `discard` accepts.
    fn read(&self, seq: Seq, position: Position, guard: &Guard) -> Result<StoredMessage> {
        self.verified(position, guard).ok_or_else(|| {
            let epoch = self.glance(position, guard).map_or(self.log.epoch, |stored| stored.epoch);
            let (id, damage) = (MessageId { epoch, ..self.new_id(seq) }, self.log.damaged(position));
            let text = format!(
                "message {id} of queue {:?} cannot be read, so discard it to see the rest: {damage}",
                self.name
            );
            Error::new(damage.kind(), text)
        })
    }

    /// The first number that a page may list, and its length.
    fn bounds(&self, page: Page) -> Result<(Seq, usize)> {
        match page.parts() {
            PageParts { after: None, count } => Ok((Seq(0), count)),
            PageParts { after: Some(id), count } if id.queue == self.number => {
                Ok((Seq(id.seq.saturating_add(1)), count))
            }
            PageParts { after: Some(id), .. } => Err(Error::invalid(format!(
                "a page starts after {id}, which is no id of queue {:?}",
                self.name
            ))),
        }
    }
}

impl Locked<'_> {
    fn totals(&mut self) -> Totals {
        let (tally, Table { passed, reported, .. }) = (self.queue.tally.totals(), &mut *self.table);
        *reported = Totals {
            enqueued: tally.enqueued.max(reported.enqueued),
            delivered: (tally.delivered + passed.delivered).max(reported.delivered),
            acked: (tally.acked + passed.acked).max(reported.acked),
        };
        *reported
    }

    /// When the oldest ready message was enqueued.
    fn oldest_ready(&self) -> Option<Millis> {
        let in_ring = self.queue.ring.oldest(self.guard).map(|front| front.slot.position());
        let in_table = self.table.index.oldest_ready(Seq(0)).and_then(|seq| self.table.get(seq));
        let positions = in_ring.into_iter().chain(in_table.map(|entry| entry.position));
        positions.filter_map(|at| Some(self.queue.glance(at, self.guard)?.enqueued_at)).min()
    }
}

fn shown(state: &State) -> MessageState {
    let until = state.at.to_system_time();
    match state.phase {
        Phase::Delayed => MessageState::Delayed { until },
        Phase::Leased => {
            MessageState::Leased { until, consumer: state.note.as_deref().map(str::to_owned) }
        }
        Phase::Ready | Phase::Dead => MessageState::Ready,
    }
}

#[cfg(any(test, feature = "testing"))]
impl QueueState {
    pub(crate) fn key_holder(&self, key: &str) -> Step<Option<MessageId>> {
        let guard = pin();
        let (mut locked, now) = self.lock_now(&guard)?;
        let key = locked.table.keys.hashed(key);
        let holder = locked.table.keys.holder(key, now.millis());
        Ok(holder.map(|it| MessageId { epoch: it.epoch, queue: self.number, seq: it.seq.0 }))
    }
}
