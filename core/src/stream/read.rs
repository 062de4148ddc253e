//! Reading history, and checking the positions that readers bring.

use super::page::{PAGE_EVENTS, Page};
use super::record::{EventId, StoredEvent};
use super::{Contents, StreamEvent, StreamPosition, StreamState};
use crate::clock::Millis;
use crate::error::{Error, ErrorKind, Result, within};
use crate::log::Record;
use crate::sync::shim::pin;

/// Where a reader starts.
pub(super) struct Start {
    /// What the position that it brought stands for.
    pub(super) after: StreamPosition,
    /// The running total of the payloads up to there.
    pub(super) bytes: u64,
    pub(super) event: Option<StreamEvent>,
}

impl StreamState {
    pub(crate) fn tip(&self) -> Result<StreamPosition> {
        let history = &self.lock()?.history;
        Ok(self.position(history.id_of(history.visible.seq)))
    }

    pub(crate) fn oldest(&self) -> Result<StreamPosition> {
        let history = &self.lock_now()?.history;
        Ok(self.position(history.id_of(history.floor.seq)))
    }

    /// The position before the first event that was appended at `wall_time` or later.
    pub(crate) fn position_at(&self, wall_time: Millis) -> Result<StreamPosition> {
        let mut contents = self.lock_now()?;
        let (index, tip) = (&contents.history.index, contents.history.visible.seq);
        let passed = index.last_passed(|end| end.wall_time < wall_time).map_or(0, |end| end.seq);
        let Some(mut walk) = index.after(passed).next() else {
            return Ok(self.position(contents.history.id_of(tip)));
        };
        let first = self.pass_unlocked(&mut contents, &mut walk, |it| it.wall_time < wall_time)?;
        let first = first.ok_or_else(|| self.log.damaged(walk.position))?;
        let history = &contents.history;
        Ok(self.position(history.id_of((first.seq - 1).min(tip).max(history.floor.seq))))
    }

    /// Up to `limit` events. An obstacle after the first is left for the next call to report.
    pub(crate) fn read(&self, after: StreamPosition, limit: usize) -> Result<Vec<StreamEvent>> {
        if limit == 0 {
            return Err(Error::invalid("a read's limit is 0; ask for at least 1 event"));
        }
        let (mut events, mut page) = (Vec::<StreamEvent>::new(), Page::default());
        while events.len() < limit {
            let after = events.last().map_or(after, StreamEvent::position);
            let first = match self.start(after, (limit - events.len()).min(PAGE_EVENTS), &mut page)
            {
                Err(error) if events.is_empty() => return Err(error),
                Ok(Start { event: Some(first), .. }) => first,
                Ok(_) | Err(_) => break,
            };
            let (guard, later) = (pin(), first.seq() + 1..);
            events.push(first);
            events.extend(later.map_while(|seq| {
                let found = page.take(seq, &self.log, &guard)?;
                self.share_if_intact(&found.record, &found.event)
            }));
        }
        Ok(events)
    }

    /// Fills `page` with up to `limit` events after `after`, and reads the first. One hold of the lock finds them
    /// and what `after` stands for, so retention cannot overtake [`StreamPosition::OLDEST`].
    pub(super) fn start(
        &self,
        after: StreamPosition,
        limit: usize,
        page: &mut Page,
    ) -> Result<Start> {
        let (guard, contents) = (pin(), self.lock_now()?);
        let (id, tip) = (self.readable(&contents, after)?, contents.history.visible);
        let (after, seq) = (self.position(id), id.seq + 1);
        page.fill(&contents.history.index, id.seq, tip.seq.min(id.seq + limit as u64));
        let position = match page.front() {
            _ if seq > tip.seq => return Ok(Start { after, bytes: tip.bytes, event: None }),
            Some((first, position)) if first <= seq => position,
            later => return Err(self.lost(seq, later.map_or(tip.seq, |(first, _)| first - 1))),
        };
        // Located under the lock, so that only damage can hide the event.
        let place = self.log.locate(position, &guard);
        drop(contents);
        let found = place.and_then(|place| page.peek(seq, place));
        // A damaged header hides where the later events of its run begin.
        let last_lost = page.end_of_run().filter(|_| found.is_none()).unwrap_or(seq);
        let start = found.and_then(|found| {
            let event = Some(self.share_if_intact(&found.record, &found.event)?);
            Some(Start { after, bytes: found.entry.point.bytes, event })
        });
        start.ok_or_else(|| {
            let damage = self.log.damaged(page.front().map_or(position, |front| front.1));
            within(format_args!("cannot read event {seq}, so go on after {last_lost}"), damage)
        })
    }

    /// For a user to hold. `record` is the one that `event` was read from.
    #[inline]
    pub(super) fn share_if_intact(
        &self,
        record: &Record<'_>,
        event: &StoredEvent<'_>,
    ) -> Option<StreamEvent> {
        (record.subject() == self.number && record.is_intact()).then(|| StreamEvent {
            position: self.position(event.id),
            payload: record.share(event.payload),
            attributes: (!event.attributes.is_empty()).then(|| record.share(event.attributes)),
            appended_at: event.wall_time,
        })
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

    #[cold]
    fn lost(&self, first: u64, last: u64) -> Error {
        let name = &self.name;
        let text = format!(
            "events {first} to {last} of stream {name:?} were lost to damage; go on after {last}"
        );
        Error::new(ErrorKind::Damaged, text)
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
