//! Declaring, dropping and counting a stream, and its named followers' positions.

use std::iter;
use std::sync::atomic::Ordering::SeqCst;

use super::history::History;
use super::plan::Plan;
use super::record::{About, Fact};
use super::{Contents, Named, NamedPosition, StreamPosition, StreamSpec, StreamState, StreamStats};
use crate::error::Result;
use crate::limits;
use crate::log::{Encode, Need, Position, Ticket};
use crate::queue::{Done, Step, joint};
use crate::sync::shim::pin;

impl StreamState {
    /// Writes a new stream's declaration.
    pub(crate) fn store(&self) -> Step<Option<Ticket>> {
        let mut contents = self.lock()?;
        contents.declared_at = self.write(Need::Grow, Fact::declaring(&contents.spec))?;
        Ok(self.log.commit())
    }

    pub(crate) fn redeclare(&self, spec: &StreamSpec) -> Step<Option<Ticket>> {
        let mut contents = self.lock_now()?;
        if contents.spec != *spec {
            // With the floor, since replay would keep more under a looser limit.
            let floor = contents.history.mark(contents.history.floor.seq);
            let facts = [Fact::Trimmed(floor), Fact::declaring(spec)];
            let [floor_at, declared_at] = self.log.append(Need::Settle, &pin(), |writer| {
                facts.map(|fact| writer.add(&About(self.number, fact)))
            })?;
            (contents.logged_floor, contents.declared_at) = ((floor.seq, floor_at), declared_at);
            contents.spec = spec.clone();
            contents.trim_to_size();
        }
        Ok(self.log.commit())
    }

    /// Returns how many events went with the stream.
    pub(crate) fn destroy(&self) -> Step<Done<u64>> {
        let mut contents = self.lock_now()?;
        self.write(Need::Free, Fact::Dropped)?;
        self.is_dropped.store(true, SeqCst);
        contents.audience.dismiss();
        contents.named.clear();
        let History { floor, written, .. } = std::mem::take(&mut contents.history);
        Ok(Done(written.seq - floor.seq, self.log.commit()))
    }

    pub(crate) fn stats(&self) -> Result<StreamStats> {
        let Contents { history, named, audience, .. } = &mut *self.lock_now()?;
        let History { floor, shown, .. } = *history;
        let positions = named.iter().map(|(name, Named { mark, .. })| NamedPosition {
            name: name.to_string(),
            position: self.position(*mark),
            lag: shown.seq.saturating_sub(mark.seq),
        });
        Ok(StreamStats {
            first: floor.seq + 1,
            tip: shown.seq,
            bytes: shown.bytes - floor.bytes,
            live_followers: audience.count() as u64,
            resets: audience.resets,
            evictions: audience.evictions,
            positions: positions.collect(),
        })
    }

    pub(crate) fn committed(&self, name: &str) -> Result<Option<StreamPosition>> {
        limits::label("a follower's name", name)?;
        Ok(self.lock()?.named.get(name).map(|named| self.position(named.mark)))
    }

    pub(crate) fn commit(&self, name: &str, position: StreamPosition) -> Step<Option<Ticket>> {
        let guard = pin();
        let mut plan = Plan::new(self, iter::empty(), iter::once((name, position)), &guard)?;
        joint::commit(&self.log, &guard, &mut plan)
    }

    pub(crate) fn forget(&self, name: &str) -> Step<Done<bool>> {
        limits::label("a follower's name", name)?;
        let mut contents = self.lock()?;
        if contents.named.contains_key(name) {
            self.write(Need::Free, Fact::Forgotten { name })?;
        }
        Ok(Done(contents.named.remove(name).is_some(), self.log.commit()))
    }

    /// Writes one record at the tail, where all of a stream's go. The caller holds the lock.
    pub(super) fn write(&self, need: Need, fact: Fact<'_>) -> Step<Position> {
        let record = About(self.number, fact);
        Ok(self.log.claim(need, record.framed_bytes(), &pin())?.write(&record))
    }
}
