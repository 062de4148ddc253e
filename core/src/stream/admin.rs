//! Declaring, dropping and counting a stream, and its named followers' positions.

use std::sync::atomic::Ordering::SeqCst;
use std::{iter, mem};

use super::history::{Edge, History};
use super::plan::Plan;
use super::record::{Addressed, EventId, StreamRecord};
use super::{NamedPosition, StreamPosition, StreamSpec, StreamState, StreamStats};
use crate::call::{Done, Step, atomic_commit};
use crate::clock::Millis;
use crate::error::Result;
use crate::limits;
use crate::log::{Encode, Position, SpaceClass, Ticket};
use crate::sync::locks::MutexGuard;
use crate::sync::shim::pin;

/// How many named positions `stats` reads under one hold of the lock.
const PAGE_NAMES: usize = 256;
/// A dropped stream with more events, names and keys than this is freed by upkeep.
const FREED_ENTRIES: u64 = 1024;

impl StreamState {
    /// Writes a new stream's declaration.
    pub(crate) fn store(&self) -> Step<Option<Ticket>> {
        let mut contents = self.lock()?;
        contents.declared_at =
            self.write(SpaceClass::Grow, StreamRecord::declaring(&contents.spec))?;
        Ok(self.log.commit())
    }

    pub(crate) fn redeclare(&self, spec: &StreamSpec) -> Step<Option<Ticket>> {
        let mut contents = self.lock_now()?;
        if contents.spec != *spec {
            // With the floor, since replay would keep more under a looser limit.
            let floor = contents.history.floor;
            let changes = [contents.floor_record(), StreamRecord::declaring(spec)];
            let [floor_at, declared_at] =
                self.log.append(SpaceClass::Settle, &pin(), |writer| {
                    changes.map(|change| writer.add(&Addressed(self.number, change)))
                })?;
            (contents.logged_floor, contents.declared_at) = ((floor.seq, floor_at), declared_at);
            contents.spec = spec.clone();
            if let Some(recent) = self.recent.get() {
                recent.set_max_age(contents.max_age_ms());
            }
            self.publish_floor(&contents);
        }
        Ok(self.log.commit())
    }

    /// Returns how many events went with the stream.
    pub(crate) fn destroy(&self) -> Step<Done<u64>> {
        let mut contents = self.lock_now()?;
        self.write(SpaceClass::Free, StreamRecord::Dropped)?;
        self.is_dropped.store(true, SeqCst);
        let (history, named) = (mem::take(&mut contents.history), mem::take(&mut contents.named));
        let keys = mem::take(&mut contents.keys);
        drop(contents);
        self.dismiss_followers();
        let events = history.written.seq - history.floor.seq;
        if events + (named.len() + keys.len()) as u64 > FREED_ENTRIES {
            self.log.trash.put((history, named, keys));
        }
        Ok(Done(events, self.log.commit()))
    }

    pub(crate) fn stats(&self) -> Result<StreamStats> {
        let mut named: Vec<(String, EventId)> = Vec::new();
        loop {
            let (contents, before) = (self.lock()?, named.len());
            let page = contents.named.after(named.last().map_or("", |last| &last.0));
            named.extend(page.take(PAGE_NAMES).map(|(name, it)| (name.to_owned(), it.id)));
            if named.len() - before < PAGE_NAMES {
                break;
            }
            MutexGuard::unlock_fair(contents);
            // Here, since growing copies the whole list.
            named.reserve(PAGE_NAMES);
        }
        // Last, so that no position that was read lies past the tip.
        let (floor, visible) = self.edges(|| self.log.time.now().millis())?;
        let positions = named.into_iter().map(|(name, id)| NamedPosition {
            name,
            position: self.position(id),
            lag: visible.seq.saturating_sub(id.seq.max(floor.seq)),
            missed: floor.seq.saturating_sub(id.seq),
        });
        let live_followers = self.audience.count(&self.tip) as u64;
        Ok(StreamStats {
            first: floor.seq + 1,
            tip: visible.seq,
            bytes: visible.bytes - floor.bytes,
            live_followers,
            resets: self.audience.losses.resets.load(SeqCst),
            evictions: self.audience.losses.evictions.load(SeqCst),
            positions: positions.collect(),
        })
    }

    /// How many events it holds, with no retention applied that the clock has brought.
    pub(crate) fn held(&self) -> u64 {
        self.edges(|| Millis(0)).map_or(0, |(floor, tip)| tip.seq - floor.seq)
    }

    /// The floor at `now`, and a tip up to which the events fit.
    fn edges(&self, now: impl Fn() -> Millis) -> Result<(Edge, Edge)> {
        loop {
            let (contents, tip) = self.lock_at(&now)?;
            let History { floor, visible, .. } = contents.history;
            // Otherwise another call has raised the floor for a later tip.
            if floor.seq < tip.seq || tip.seq == visible.seq {
                return Ok((floor, tip));
            }
        }
    }

    pub(crate) fn committed(&self, name: &str) -> Result<Option<StreamPosition>> {
        limits::label("a follower's name", name)?;
        Ok(self.lock()?.named.get(name).map(|named| self.position(named.id)))
    }

    pub(crate) fn commit(&self, name: &str, position: StreamPosition) -> Step<Option<Ticket>> {
        let guard = pin();
        let mut plan = Plan::new(self, Vec::new(), iter::once((name, position)))?;
        atomic_commit::commit(&self.log, &guard, &mut plan)
    }

    pub(crate) fn forget(&self, name: &str) -> Step<Done<bool>> {
        limits::label("a follower's name", name)?;
        let mut contents = self.lock()?;
        if contents.named.get(name).is_some() {
            self.write(SpaceClass::Free, StreamRecord::Forgotten { name })?;
        }
        Ok(Done(contents.named.remove(name), self.log.commit()))
    }

    /// Writes one record at the tail, where all of a stream's go. The caller holds the lock.
    pub(super) fn write(&self, class: SpaceClass, change: StreamRecord<'_>) -> Step<Position> {
        let record = Addressed(self.number, change);
        Ok(self.log.allocate(class, record.framed_bytes(), &pin())?.write(&record))
    }
}
