//! Reading history, and checking the positions that readers bring.

use super::record::{self, EventId, StreamRecord};
use super::{Contents, StreamEvent, StreamPosition, StreamState};
use crate::clock::Millis;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Position, Record};
use crate::sync::shim::pin;

/// How many events are looked up under the lock at once. Their records are read outside it.
pub(super) const PAGE_EVENTS: usize = 256;

impl StreamState {
    pub(crate) fn tip(&self) -> Result<StreamPosition> {
        let history = &self.lock()?.history;
        Ok(self.position(history.id_of(history.visible.seq)))
    }

    pub(crate) fn oldest(&self) -> Result<StreamPosition> {
        let history = &self.lock_now()?.history;
        Ok(self.position(history.id_of(history.floor.seq)))
    }

    /// Up to `limit` events. An obstacle after the first is left for the next call to report.
    pub(crate) fn read(&self, after: StreamPosition, limit: usize) -> Result<Vec<StreamEvent>> {
        if limit == 0 {
            return Err(Error::invalid("a read's limit is 0; ask for at least 1 event"));
        }
        let (mut events, mut after) = (Vec::new(), after);
        while events.len() < limit {
            match self.read_page(after, (limit - events.len()).min(PAGE_EVENTS), &mut events) {
                Err(error) if events.is_empty() => return Err(error),
                Ok(false) => after = events.last().map_or(after, StreamEvent::position),
                Ok(true) | Err(_) => break,
            }
        }
        Ok(events)
    }

    /// Adds up to `limit` events, and says whether those reach the tip. If not, it has added some.
    fn read_page(
        &self,
        after: StreamPosition,
        limit: usize,
        events: &mut Vec<StreamEvent>,
    ) -> Result<bool> {
        let (guard, mut places) = (pin(), Vec::with_capacity(limit));
        let (after, tip) =
            self.look_up(after, limit, |at| places.push((at, self.log.locate(at, &guard))))?;
        let reaches_tip = after.seq() + places.len() as u64 == tip;
        for ((position, place), seq) in places.into_iter().zip(after.seq() + 1..) {
            let record = place.and_then(|place| place.read_unverified());
            events.push(self.indexed_event(record, seq, position)?);
        }
        Ok(reaches_tip)
    }

    /// What `after` stands for, and the next event if there is one. `note` gets the position of that
    /// event and of those after it, `limit` in all.
    pub(super) fn first_after(
        &self,
        after: StreamPosition,
        limit: usize,
        mut note: impl FnMut(Position),
    ) -> Result<(StreamPosition, Option<StreamEvent>)> {
        let (guard, mut first) = (pin(), None);
        let (after, _) = self.look_up(after, limit, |at| {
            first.get_or_insert_with(|| (at, self.log.locate(at, &guard)));
            note(at);
        })?;
        let Some((position, place)) = first else { return Ok((after, None)) };
        let record = place.and_then(|place| place.read_unverified());
        Ok((after, Some(self.indexed_event(record, after.seq() + 1, position)?)))
    }

    /// The event and its time, if `record` is this stream's event `seq` and its checksum holds.
    #[inline]
    pub(super) fn event_in(&self, record: Record<'_>, seq: u64) -> Option<(StreamEvent, Millis)> {
        let StreamRecord::Event { id, time, payload, .. } = record::decode(&record)? else {
            return None;
        };
        let is_it = id.seq == seq && record.subject() == self.number && record.is_intact();
        let event = || StreamEvent { position: self.position(id), payload: record.share(payload) };
        is_it.then(|| (event(), time))
    }

    /// The event whose record was located under the lock, so that only damage can hide it.
    #[inline]
    fn indexed_event(
        &self,
        record: Option<Record<'_>>,
        seq: u64,
        position: Position,
    ) -> Result<StreamEvent> {
        let found = record.and_then(|record| self.event_in(record, seq));
        found.map(|(event, _)| event).ok_or_else(|| self.log.damaged(position))
    }

    /// The event that `position` names, unless this stream has never made it visible.
    pub(super) fn resolve(&self, contents: &Contents, position: StreamPosition) -> Result<EventId> {
        if position == StreamPosition::OLDEST {
            return Ok(contents.history.id_of(contents.history.floor.seq));
        }
        let (seq, tip) = (position.seq(), contents.history.visible.seq);
        let known = contents.history.id_of(seq);
        let cause = match position.epoch() {
            Some(_) if position.stream != self.number => "belongs to another stream",
            _ if seq > tip => "lies past the tip, or was taken back by power loss",
            Some(epoch) if known.epoch == 0 => return Ok(EventId { seq, epoch }),
            Some(epoch) if epoch != known.epoch => "was taken back by power loss",
            _ => return Ok(known),
        };
        let text = format!(
            "position {position} {cause}: stream {:?} has no such event, and its tip is {tip}; \
             go on from an earlier position, or from the start",
            self.name
        );
        Err(Error::new(ErrorKind::StalePosition, text))
    }

    /// Returns what `after` stands for and the tip, and has `found` see the positions of up to `limit`
    /// consecutive events after it. One hold of the lock does all three, so retention cannot overtake
    /// [`StreamPosition::OLDEST`].
    fn look_up(
        &self,
        after: StreamPosition,
        limit: usize,
        mut found: impl FnMut(Position),
    ) -> Result<(StreamPosition, u64)> {
        let contents = self.lock_now()?;
        let start = self.readable(&contents, after)?;
        let (after, history) = (start.seq, &contents.history);
        let count = (history.visible.seq - after).min(limit as u64) as usize;
        let events = history.index.after(after).take(count).zip(after + 1..);
        let consecutive = events.take_while(|&((seq, _), next)| seq == next);
        let found_count = consecutive.inspect(|((_, entry), _)| found(entry.position)).count();
        if found_count == 0 && count > 0 {
            let lost =
                history.index.after(after).next().map_or(history.visible.seq, |next| next.0 - 1);
            let text = format!(
                "events {} to {lost} of stream {:?} were lost to damage; go on after {lost}",
                after + 1,
                self.name
            );
            return Err(Error::new(ErrorKind::Damaged, text));
        }
        Ok((self.position(start), history.visible.seq))
    }

    fn readable(&self, contents: &Contents, after: StreamPosition) -> Result<EventId> {
        let (id, floor) = (self.resolve(contents, after)?, contents.history.floor.seq);
        if id.seq >= floor {
            return Ok(id);
        }
        let text = format!(
            "retention has removed the events of stream {:?} that follow {}: the first sequence \
             still held is {}; go on after {floor}, or from OLDEST",
            self.name,
            id.seq,
            floor + 1
        );
        Err(Error::new(ErrorKind::Trimmed, text))
    }
}
