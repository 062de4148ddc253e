//! A stream's share of a transaction: appends, and the positions of named followers.

use std::collections::BTreeMap;
use std::iter;

use super::append::numbered;
use super::named::Named;
use super::record::{Addressed, EventId, StoredEvent, StreamRecord};
use super::record::{first_version, is_first_version};
use super::{Contents, EventParts, StreamPosition, StreamState};
use crate::call::atomic_commit::{self, Participant};
use crate::call::{Done, Step};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::log::{Completion, Position, SpaceClass, Writer};
use crate::sync::locks::MutexGuard;
use crate::sync::shim::pin;
use crate::sync::signal::Signal;

/// A locked stream, and a change to it that has been checked.
pub(crate) struct Plan<'g> {
    stream: &'g StreamState,
    contents: MutexGuard<'g, Contents>,
    /// After `contents`, so that it is dropped once the stream is unlocked.
    wake: WakeOnDrop<'g>,
    /// The first event, but for its payload.
    next: StoredEvent<'static>,
    /// Those that are no duplicates.
    events: Vec<EventParts<'g>>,
    /// What each append is answered with.
    answers: Vec<EventId>,
    /// The latest stored event that a duplicate stands for. If power loss takes it, replay voids the batch.
    relied_on: Option<u64>,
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
        let (events, answers) = without_duplicates(&contents, &next, events);
        let relied_on = answers.iter().map(|id| id.seq).filter(|&seq| seq < next.id.seq).max();
        let (positions, wake) = (vec![Position::default(); events.len()], WakeOnDrop(None));
        Ok(Self { stream, contents, wake, next, events, answers, relied_on, positions, commits })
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
        self.answers.iter().map(|&id| self.stream.position(id))
    }
}

/// As [`StreamState::append`], for events of which some have a dedupe key.
pub(super) fn append_keyed(
    stream: &StreamState,
    events: &[EventParts<'_>],
) -> Step<Done<StreamPosition>> {
    let guard = pin();
    let mut plan = Plan::new(stream, events.to_vec(), iter::empty())?;
    // The new events follow those that the duplicates stand for, and so are lost with them anyway.
    plan.relied_on = None;
    let ticket = atomic_commit::commit_separable(&stream.log, &guard, &mut plan)?;
    Ok(Done(plan.positions().last().unwrap_or_default(), ticket))
}

/// The events that are to be stored from `next` on, and the event that each of those given stands for.
fn without_duplicates<'g>(
    contents: &Contents,
    next: &StoredEvent<'_>,
    mut events: Vec<EventParts<'g>>,
) -> (Vec<EventParts<'g>>, Vec<EventId>) {
    let (mut answers, mut in_batch, mut id) = (Vec::new(), BTreeMap::new(), next.id);
    events.retain(|event| {
        let holder = event.dedupe_key().map(|key| {
            let stored = contents.keys.holder(key, contents.window_ms(), next.time);
            stored.unwrap_or_else(|| *in_batch.entry(key).or_insert(id))
        });
        let is_new = holder.is_none_or(|holder| holder == id);
        answers.push(holder.unwrap_or(id));
        id.seq += u64::from(is_new);
        is_new
    });
    (events, answers)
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
        if let Some(seq) = self.relied_on {
            writer.add(&Addressed(self.stream.number, StreamRecord::ReliedOn { seq }));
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
        let window_ms = self.contents.window_ms();
        for (event, &position) in numbered(self.next, &self.events).zip(&self.positions) {
            self.contents.keys.add(&event, window_ms);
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
