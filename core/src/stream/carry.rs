//! A stream's side of compaction: which old records it needs, and writing those again at the tail.

use super::index::Entry;
use super::record::{self, Fact};
use super::{Contents, StreamState};
use crate::log::{Need, Position, Record};
use crate::queue::{Footprint, Step};

impl StreamState {
    pub(crate) fn footprint(&self) -> Footprint {
        let Contents { history, named, .. } = &*self.contents.lock();
        let (floor, written) = (history.floor, history.written);
        let event_bytes = (written.seq - floor.seq) * 48 + written.bytes - floor.bytes;
        let name_bytes: usize = named.keys().map(|name| 52 + name.len()).sum();
        Footprint { bytes: 128 + event_bytes + name_bytes as u64, ..Footprint::default() }
    }

    /// Whether deleting `record` would lose something. `logged_floor` is an earlier reading of
    /// [`logged_floor`](Self::logged_floor), with which a walk over dead events takes no lock.
    #[inline]
    pub(crate) fn needs(&self, record: &Record<'_>, logged_floor: u64) -> bool {
        match record::decode(record) {
            Some(Fact::Event { mark, .. }) if mark.seq <= logged_floor => false,
            Some(fact) => self.contents.lock().needs(fact, record.position()),
            // Damaged since it was written. Carrying it will say so.
            None => true,
        }
    }

    /// Makes a needed record unneeded.
    pub(crate) fn carry(&self, record: &Record<'_>) -> Step<()> {
        let position = record.position();
        let Some(fact) = record.is_intact().then(|| record::decode(record)).flatten() else {
            return Err(self.log.fail(&self.log.damaged(position)).into());
        };
        let contents = &mut *self.lock()?;
        match fact {
            _ if !contents.needs(fact, position) => {}
            Fact::Event { mark, time, payload, .. } if mark.seq > contents.history.floor.seq => {
                let copy = Fact::Event { mark, time, payload, is_copy: true };
                let (position, payload_bytes) =
                    (self.write(Need::Settle, copy)?, payload.len() as u32);
                contents.history.index.set(mark.seq, Entry { position, payload_bytes });
            }
            Fact::Event { .. } | Fact::Trimmed(_) => self.write_floor(contents)?,
            Fact::Declared { .. } => contents.declared_at = self.write(Need::Settle, fact)?,
            Fact::Committed { name, mark, version, .. } => {
                let copy = Fact::Committed { name, mark, version, is_copy: true };
                if let Some(named) = contents.named.get_mut(name) {
                    named.stored_at = self.write(Need::Settle, copy)?;
                }
            }
            Fact::Dropped | Fact::Forgotten { .. } => {}
        }
        Ok(())
    }
}

impl Contents {
    fn needs(&self, fact: Fact<'_>, position: Position) -> bool {
        match fact {
            // Until the floor is written down, replay would miss it.
            Fact::Event { mark, .. } if mark.seq <= self.history.floor.seq => {
                mark.seq > self.logged_floor.0
            }
            Fact::Event { mark, .. } => {
                self.history.index.get(mark.seq).is_some_and(|entry| entry.position == position)
            }
            Fact::Declared { .. } => self.declared_at == position,
            Fact::Trimmed(_) => self.logged_floor.1 == position,
            Fact::Committed { name, .. } => {
                self.named.get(name).is_some_and(|named| named.stored_at == position)
            }
            Fact::Dropped | Fact::Forgotten { .. } => false,
        }
    }
}
