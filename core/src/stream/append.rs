//! Writing events, and making them visible.

use super::follow::Recent;
use super::record::{Addressed, EventId, LAST_SEQ, StoredEvent, StreamRecord};
use super::{Contents, EventParts, StreamPosition, StreamState, plan};
use crate::call::{Done, InPlace, Step};
use crate::clock::Millis;
use crate::delivery::Record;
use crate::error::{Error, Result};
use crate::log::{Batch, Completes, Completion, Encode, Filled, Position, SpaceClass};
use crate::sync::locks::MutexGuard;
use crate::sync::shim::pin;

impl StreamState {
    /// Stores checked events, all or none, and answers with the position of the last.
    #[inline]
    pub(crate) fn append(&self, events: &[EventParts<'_>]) -> Step<Done<StreamPosition>> {
        if events.iter().any(|event| event.dedupe_key().is_some()) {
            return plan::append_keyed(self, events);
        }
        let (guard, now) = (pin(), self.log.time.now().millis());
        let mut contents = self.lock()?;
        let next = self.next_event(&contents, events.len(), now)?;
        if events.is_empty() {
            let tip = contents.history.id_of(contents.history.visible.seq);
            return Ok(Done::now(self.position(tip)));
        }
        let bytes: usize = numbered(next, events).map(|it| self.record(it).framed_bytes()).sum();
        let bytes = bytes + Batch::overhead_bytes(events.len());
        let mut extent = self.log.allocate(SpaceClass::Grow, bytes, &guard)?;
        let mut batch = extent.batch(events.len());
        for event in numbered(next, events) {
            self.add_event(&mut contents, &event, batch.add(&self.record(event)));
        }
        batch.publish();
        drop(extent);
        Ok(self.finish_append(contents))
    }

    /// Stores an event whose payload `fill` writes into its extent, with the stream unlocked. `payload_bytes`
    /// has been checked. The step does not stall once it has called `fill`.
    #[inline]
    pub(crate) fn append_with<E>(
        &self,
        payload_bytes: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Step<Done<Result<InPlace<StreamPosition>, E>>> {
        let (guard, now) = (pin(), self.log.time.now().millis());
        let contents = self.lock()?;
        let next = self.next_event(&contents, 1, now)?;
        let blank = Filled { head: self.record(next), payload_bytes };
        let mut extent = self.log.allocate(SpaceClass::Grow, blank.framed_bytes(), &guard)?;
        let before = contents.progress();
        drop(contents);
        if let Err(error) = fill(extent.payload_mut(&blank)) {
            return Ok(Done::now(Err(error)));
        }
        let mut contents = self.lock()?;
        if contents.progress() != before {
            // Replay needs a stream's records in order, and a later one lies behind this extent.
            drop(contents);
            return Ok(Done::now(Ok(InPlace::Aside(extent.payload_mut(&blank).to_vec()))));
        }
        let position = extent.position();
        let event = StoredEvent { payload: extent.payload_mut(&blank), ..next };
        self.add_event(&mut contents, &event, position);
        extent.write(&blank);
        let Done(last, ticket) = self.finish_append(contents);
        Ok(Done(Ok(InPlace::Stored(last)), ticket))
    }

    /// Unlocks the stream after its events have been published, and answers with the position of the last.
    #[inline(always)]
    fn finish_append(&self, mut contents: MutexGuard<'_, Contents>) -> Done<StreamPosition> {
        let last =
            self.position(EventId { seq: contents.history.written.seq, epoch: self.log.epoch });
        let after_sync = self.make_visible_when_durable(&mut contents);
        drop(contents);
        if after_sync.is_none() {
            self.tip.news.notify_all();
        }
        Done(last, after_sync.map(|complete| self.log.ticket(Some(complete))))
    }

    /// Sends an ephemeral record to the live followers, and says how many took it.
    pub(crate) fn emit(&self, record: Record) -> Result<usize> {
        self.check()?;
        Ok(self.audience.send(&record, &self.tip))
    }

    /// Has appends keep `tip` and `recent` up from now on. A stream that nobody follows is spared that.
    pub(super) fn begin_publishing(&self) -> Result<()> {
        if self.recent.get().is_none() {
            let (recent, contents) = (Recent::new(), self.lock()?);
            recent.set_floor(contents.floor_bound());
            recent.set_max_age(contents.max_age_ms());
            self.tip.raise(contents.history.visible.seq);
            self.recent.get_or_init(|| recent);
        }
        Ok(())
    }

    /// The next event but for its payload, if `count` more have numbers.
    #[inline]
    pub(super) fn next_event(
        &self,
        Contents { history, .. }: &Contents,
        count: usize,
        now: Millis,
    ) -> Result<StoredEvent<'static>> {
        if count as u64 > LAST_SEQ - history.written.seq {
            let name = &self.name;
            return Err(Error::invalid(format!("stream {name:?} has used all its sequences")));
        }
        let id = EventId { seq: history.written.seq + 1, epoch: self.log.epoch };
        let time = history.newest_time.max(now);
        let wall_time = history.newest_wall_time.max(self.log.time.wall_time(time));
        Ok(StoredEvent { id, time, wall_time, ..StoredEvent::default() })
    }

    #[inline]
    pub(super) fn record<'a>(&self, event: StoredEvent<'a>) -> Addressed<'a> {
        Addressed(self.number, StreamRecord::Event(event))
    }

    /// Takes in the next event, whose record is at `position`. Nobody reads that before it is visible.
    #[inline]
    pub(super) fn add_event(
        &self,
        contents: &mut Contents,
        event: &StoredEvent<'_>,
        position: Position,
    ) {
        contents.history.push(event, position);
        if let Some(recent) = self.recent.get() {
            recent.add(event.id.seq, position);
        }
    }

    /// Makes all that has been written visible in the completion that it returns, or else now. The
    /// caller then wakes the followers, once it has unlocked.
    #[inline]
    pub(super) fn make_visible_when_durable(&self, contents: &mut Contents) -> Option<Completion> {
        let written = contents.history.written;
        if self.log.waits_for_disk() {
            contents.history.unsynced.push_back(written);
            return Some(Completion::Words(self.this.clone(), [written.seq, 0, 0]));
        }
        contents.history.visible = written;
        self.publish_floor(contents);
        if self.recent.get().is_some() {
            self.tip.raise(written.seq);
        }
        None
    }
}

impl Completes for StreamState {
    /// Runs in the commit's leader, for which every subject's callers wait.
    fn complete(&self, [seq, ..]: [u64; 3]) {
        self.tip.raise(seq);
        // So that followers see the floor that these events bring. Any later call would raise it too.
        if let Some(mut contents) = self.contents.try_lock() {
            let _is_dropped_or_closed = self.enter(&mut contents);
        }
        self.tip.news.notify_all();
    }
}

impl Contents {
    /// It changes with each record that replay must see before a later event. Writers who have each taken an
    /// extent may finish in any order, and the first to finish changes it for the others.
    #[inline]
    fn progress(&self) -> (u64, Position, u64) {
        (self.history.written.seq, self.declared_at, self.logged_floor.0)
    }
}

/// Gives `events` the times of `next`, and the sequences from its own on.
#[inline]
pub(super) fn numbered<'a>(
    next: StoredEvent<'a>,
    events: &[EventParts<'a>],
) -> impl Iterator<Item = StoredEvent<'a>> {
    (next.id.seq..).zip(events).map(move |(seq, &EventParts { payload, attributes })| StoredEvent {
        id: EventId { seq, ..next.id },
        payload,
        attributes,
        ..next
    })
}
