//! A stream's share of a transaction: appends, and the positions of named followers.

use parking_lot::MutexGuard;

use super::append::numbered;
use super::named::Named;
use super::record::{Addressed, StoredEvent, StreamRecord};
use super::record::{first_version, is_first_version};
use super::{Contents, EventParts, StreamPosition, StreamState};
use crate::call::atomic_commit::Participant;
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
    /// The first event, but for its payload.
    next: StoredEvent<'static>,
    events: Vec<EventParts<'g>>,
    /// Where their records are, once they have been written.
    positions: Vec<Position>,
    commits: Vec<(&'g str, Named)>,
}

struct WakeOnDrop<'g>(Option<&'g Signal>);

impl Drop for WakeOnDrop<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(Signal::notify_all);
    }
}

impl<'g> Plan<'g> {
    /// The events have been checked, and no name comes twice.
    pub(crate) fn new(
        stream: &'g StreamState,
        events: Vec<EventParts<'g>>,
        commits: impl Iterator<Item = (&'g str, StreamPosition)> + Clone,
    ) -> Result<Self> {
        // `OLDEST` must not stand for a position before events that retention removes.
        let has_oldest = commits.clone().any(|(_, position)| position == StreamPosition::OLDEST);
        let contents = if has_oldest { stream.lock_now()? } else { stream.lock()? };
        let next = stream.next_event(&contents, events.len(), stream.log.time.now().millis())?;
        let check = |(name, position)| {
            limits::label("a follower's name", name)?;
            let id = stream.resolve(&contents, position)?;
            let version =
                contents.named.get(name).map_or_else(first_version, |named| named.version + 1);
            Ok((name, Named { id, version, stored_at: Position::default() }))
        };
        let commits = commits.map(check).collect::<Result<_>>()?;
        let positions = vec![Position::default(); events.len()];
        Ok(Self { stream, contents, wake: WakeOnDrop(None), next, events, positions, commits })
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
        numbered(self.next, &self.events).map(|event| self.stream.position(event.id))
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
        for (event, position) in numbered(self.next, &self.events).zip(&mut self.positions) {
            *position = writer.add(&self.stream.record(event));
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
        for (event, &position) in numbered(self.next, &self.events).zip(&self.positions) {
            self.stream.add_event(&mut self.contents, &event, position);
        }
        if !self.events.is_empty() {
            match self.stream.make_visible_when_durable(&mut self.contents) {
                Some(complete) => after_sync.push(complete),
                None => self.wake.0 = Some(&self.stream.tip.news),
            }
        }
    }
}
