//! Writing events, and making them visible.

use super::follow::Recent;
use super::index::Entry;
use super::record::{Addressed, EventId, LAST_SEQ, StreamRecord};
use super::{Contents, StreamPosition, StreamState};
use crate::call::{Done, Step};
use crate::clock::Millis;
use crate::delivery::Record;
use crate::error::{Error, Result};
use crate::log::{Batch, Completion, Encode, Position, SpaceClass};
use crate::sync::shim::pin;

impl StreamState {
    /// Stores checked payloads, all or none, and answers with the position of the last.
    #[inline]
    pub(crate) fn append(&self, payloads: &[&[u8]]) -> Step<Done<StreamPosition>> {
        let (guard, now) = (pin(), self.log.time.now().millis());
        let mut contents = self.lock()?;
        let time = contents.prepare(payloads.len(), now)?;
        let Some(extra) = payloads.len().checked_sub(1) else {
            let tip = contents.history.id_of(contents.history.visible.seq);
            return Ok(Done::now(self.position(tip)));
        };
        let first = contents.history.written.seq + 1;
        let records = || (first..).zip(payloads).map(|(seq, one)| self.event(seq, time, one));
        let bytes: usize = records().map(|record| record.framed_bytes()).sum();
        let bytes = bytes + Batch::overhead_bytes(payloads.len());
        let mut extent = self.log.allocate(SpaceClass::Grow, bytes, &guard)?;
        let mut batch = extent.batch(payloads.len());
        for (record, payload) in records().zip(payloads) {
            self.add_event(&mut contents, batch.add(&record), payload);
        }
        batch.publish();
        drop(extent);
        let after_sync = self.make_visible_when_durable(&mut contents);
        drop(contents);
        if after_sync.is_none() {
            self.tip.news.notify_all();
        }
        let last = self.position(EventId { seq: first + extra as u64, epoch: self.log.epoch });
        Ok(Done(last, after_sync.map(|complete| self.log.ticket(Some(complete)))))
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
            recent.set_floor(contents.history.floor.seq);
            recent.set_max_age(contents.max_age_ms());
            self.tip.raise(contents.history.visible.seq);
            self.recent.get_or_init(|| recent);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn event<'a>(&self, seq: u64, time: Millis, payload: &'a [u8]) -> Addressed<'a> {
        let id = EventId { seq, epoch: self.log.epoch };
        Addressed(self.number, StreamRecord::Event { id, time, payload, is_copy: false })
    }

    /// Takes in the next event, whose record is at `position`.
    #[inline]
    pub(super) fn add_event(&self, contents: &mut Contents, position: Position, payload: &[u8]) {
        let entry = Entry { position, payload_bytes: payload.len() as u32 };
        contents.history.push(self.log.epoch, entry);
        if let Some(recent) = self.recent.get() {
            recent.add(contents.history.written.seq, position);
        }
    }

    /// Makes all that has been written visible in the completion that it returns, or else now. The
    /// caller then wakes the followers, once it has unlocked.
    #[inline]
    pub(super) fn make_visible_when_durable(&self, contents: &mut Contents) -> Option<Completion> {
        let written = contents.history.written;
        if self.log.waits_for_disk() {
            let this = self.this.clone();
            return Some(Box::new(move || {
                if let Some(stream) = this.upgrade() {
                    stream.note_synced(written.seq);
                }
            }));
        }
        contents.history.visible = written;
        self.trim_to_size(contents);
        if self.recent.get().is_some() {
            self.tip.raise(written.seq);
        }
        None
    }

    /// Runs in the commit's leader, for which every subject's callers wait.
    fn note_synced(&self, seq: u64) {
        self.tip.raise(seq);
        // So that followers see the floor that these events bring. Any later call would raise it too.
        if let Some(mut contents) = self.contents.try_lock() {
            let _is_dropped_or_closed = self.enter(&mut contents);
        }
        self.tip.news.notify_all();
    }
}

impl Contents {
    /// Checks that `count` more events have numbers, and returns the time to give them.
    #[inline]
    pub(super) fn prepare(&mut self, count: usize, now: Millis) -> Result<Millis> {
        if count as u64 > LAST_SEQ - self.history.written.seq {
            let name = self.spec.name();
            return Err(Error::invalid(format!("stream {name:?} has used all its sequences")));
        }
        self.history.newest_time = self.history.newest_time.max(now);
        Ok(self.history.newest_time)
    }
}
