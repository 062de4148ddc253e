//! A stream's side of compaction: which old records it needs, and writing those again at the tail.

use super::record::{self, StreamRecord};
use super::{Contents, StreamState};
use crate::call::Step;
use crate::log::{Position, Record, SpaceClass};
use crate::reclaim::{Footprint, KnownDead, Subject};
use crate::sync::shim::Guard;

impl Subject for StreamState {
    fn footprint(&self) -> Footprint {
        let Contents { history, named, .. } = &*self.contents.lock();
        let (floor, written) = (history.floor, history.written);
        let event_bytes = (written.seq - floor.seq) * 48 + written.bytes - floor.bytes;
        let name_bytes = 52 * named.len() + named.name_bytes();
        Footprint { bytes: 128 + event_bytes + name_bytes as u64, ..Footprint::default() }
    }

    fn tidy(&self) -> Step<()> {
        Self::tidy(self)
    }

    fn begin_pass(&self, dead: &mut KnownDead) -> Step<()> {
        self.tidy()?;
        dead.seqs = 0..self.contents.lock().logged_floor.0 + 1;
        Ok(())
    }

    fn needs(&self, record: &Record<'_>, dead: &mut KnownDead, _: &Guard) -> bool {
        match record::decode(record) {
            Some(StreamRecord::Event { id, .. }) if dead.seqs.contains(&id.seq) => false,
            Some(change) => self.contents.lock().needs(change, record.position()),
            // Damaged since it was written. `relocate` will say so.
            None => true,
        }
    }

    fn relocate(&self, records: &[Record<'_>], _: &Guard) -> Step<bool> {
        let [record, ..] = records else { return Ok(true) };
        let position = record.position();
        let Some(change) = record.is_intact().then(|| record::decode(record)).flatten() else {
            return Err(self.log.fail_at(position).into());
        };
        let contents = &mut *self.lock()?;
        match change {
            _ if !contents.needs(change, position) => {}
            StreamRecord::Event { id, time, payload, .. }
                if id.seq > contents.history.floor.seq =>
            {
                let copy = StreamRecord::Event { id, time, payload, is_copy: true };
                contents.move_record(change, position, self.write(SpaceClass::Settle, copy)?);
            }
            StreamRecord::Event { .. } | StreamRecord::Trimmed(_) => self.write_floor(contents)?,
            StreamRecord::Declared { .. } => {
                contents.declared_at = self.write(SpaceClass::Settle, change)?
            }
            StreamRecord::Committed { name, id, version, .. } => {
                let copy = StreamRecord::Committed { name, id, version, is_copy: true };
                if let Some(named) = contents.named.get_mut(name) {
                    named.stored_at = self.write(SpaceClass::Settle, copy)?;
                }
            }
            StreamRecord::Dropped | StreamRecord::Forgotten { .. } => {}
        }
        Ok(true)
    }
}

impl Contents {
    fn needs(&self, change: StreamRecord<'_>, position: Position) -> bool {
        match change {
            // Until the floor is written down, replay would miss it.
            StreamRecord::Event { id, .. } if id.seq <= self.history.floor.seq => {
                id.seq > self.logged_floor.0
            }
            StreamRecord::Event { id, .. } => {
                self.history.index.get(id.seq).is_some_and(|entry| entry.position == position)
            }
            StreamRecord::Declared { .. } => self.declared_at == position,
            StreamRecord::Trimmed(_) => self.logged_floor.1 == position,
            StreamRecord::Committed { name, .. } => {
                self.named.get(name).is_some_and(|named| named.stored_at == position)
            }
            StreamRecord::Dropped | StreamRecord::Forgotten { .. } => false,
        }
    }
}
