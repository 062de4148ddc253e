//! A stream's share of a transaction: appends, and the positions of named followers.

use parking_lot::MutexGuard;

use super::named::Named;
use super::record::{Addressed, EventId, StreamRecord};
use super::record::{first_version, is_first_version};
use super::{Contents, StreamPosition, StreamState};
use crate::call::atomic_commit::Participant;
use crate::clock::Millis;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::log::{Completion, Position, SpaceClass, Writer};
use crate::sync::signal::Signal;

/// A locked stream, and a change to it that has been checked.
pub(crate) struct Plan<'g> {
    stream: &'g StreamState,
    contents: MutexGuard<'g, Contents>,
    /// After `contents`, so that it is dropped once the stream is unlocked.
    wake: WakeOnDrop<'g>,
    /// The sequence of the first event.
    first: u64,
    time: Millis,
    events: Vec<(&'g [u8], Position)>,
    commits: Vec<(&'g str, Named)>,
}

struct WakeOnDrop<'g>(Option<&'g Signal>);

impl Drop for WakeOnDrop<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(Signal::notify_all);
    }
}

impl<'g> Plan<'g> {
    /// The payloads have been checked, and no name comes twice.
    pub(crate) fn new(
        stream: &'g StreamState,
        payloads: impl Iterator<Item = &'g [u8]>,
        commits: impl Iterator<Item = (&'g str, StreamPosition)>,
    ) -> Result<Self> {
        let events: Vec<_> = payloads.map(|payload| (payload, Position::default())).collect();
        let mut commits = commits.peekable();
        // `OLDEST` must not stand for a position before events that have expired.
        let mut contents =
            if commits.peek().is_some() { stream.lock_now()? } else { stream.lock()? };
        let time = contents.prepare(events.len(), stream.log.time.now().millis())?;
        let check = |(name, position)| {
            limits::label("a follower's name", name)?;
            let id = stream.resolve(&contents, position)?;
            let version =
                contents.named.get(name).map_or_else(first_version, |named| named.version + 1);
            Ok((name, Named { id, version, stored_at: Position::default() }))
        };
        let commits = commits.map(check).collect::<Result<_>>()?;
        let first = contents.history.written.seq + 1;
        Ok(Self { stream, contents, wake: WakeOnDrop(None), first, time, events, commits })
    }

    /// Fails unless each position lies past the one stored under its name. Of two followers that have
    /// read the same event, only the first can then commit its work.
    pub(crate) fn advancing(self) -> Result<Self> {
        for (name, Named { id, .. }) in &self.commits {
            if let Some(stored) = self.contents.named.get(name).filter(|it| it.id.seq >= id.seq) {
                let text = format!(
                    "follower {name:?} of stream {:?} is at {} already, so the work up to {} is done; \
                     the transaction changed nothing. Go on from the stored position",
                    self.stream.name, stored.id.seq, id.seq
                );
                return Err(Error::new(ErrorKind::StalePosition, text));
            }
        }
        Ok(self)
    }

    /// The position of each event, in order.
    pub(crate) fn positions(&self) -> impl Iterator<Item = StreamPosition> {
        let seqs = self.first..self.first + self.events.len() as u64;
        seqs.map(|seq| self.stream.position(EventId { seq, epoch: self.stream.log.epoch }))
    }
}

impl Participant for Plan<'_> {
    fn space_class(&self) -> SpaceClass {
        let is_new = |(_, named): &(&str, Named)| is_first_version(named.version);
        if self.events.is_empty() && !self.commits.iter().any(is_new) {
            SpaceClass::Settle
        } else {
            SpaceClass::Grow
        }
    }

    fn write(&mut self, writer: &mut Writer<'_>) {
        for (seq, (payload, position)) in (self.first..).zip(&mut self.events) {
            *position = writer.add(&self.stream.event(seq, self.time, payload));
        }
        for (name, Named { id, version, stored_at }) in &mut self.commits {
            let change =
                StreamRecord::Committed { name, id: *id, version: *version, is_copy: false };
            *stored_at = writer.add(&Addressed(self.stream.number, change));
        }
    }

    fn apply(&mut self, after_sync: &mut Vec<Completion>) {
        for &(name, named) in &self.commits {
            self.contents.named.insert(name, named);
        }
        for &(payload, position) in &self.events {
            self.stream.add_event(&mut self.contents, position, payload.len());
        }
        if !self.events.is_empty() {
            match self.stream.make_visible_when_durable(&mut self.contents) {
                Some(complete) => after_sync.push(complete),
                None => self.wake.0 = Some(&self.stream.tip.news),
            }
        }
    }
}
