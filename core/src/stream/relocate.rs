//! A stream's side of compaction: which of its records it needs, and following them to their copies.

use super::record::{self, StreamRecord};
use super::{Contents, StreamState};
use crate::call::Step;
use crate::clock::Millis;
use crate::log::{Position, Record};
use crate::reclaim::{Family, Move, Page, Subject};

impl Subject for StreamState {
    fn tidy(&self) -> Step<Option<Millis>> {
        self.log_floor().map(|()| self.next_tidy())
    }

    fn log_removals(&self) -> Step<()> {
        self.log_floor()
    }

    /// Until the floor is written down, replay would miss the events below it.
    fn retain(&self, _: Family, pages: &mut [Page]) -> Step<()> {
        let floor = self.lock()?.logged_floor.0;
        pages.iter_mut().for_each(|page| page.remove_below(floor + 1));
        Ok(())
    }

    fn needs(&self, record: &Record<'_>) -> Step<bool> {
        let (change, mut contents) = (record::decode(record), self.lock()?);
        Ok(change.and_then(|it| contents.place_of(it)).is_some_and(|at| *at == record.position()))
    }

    fn follow(&self, moves: &[Move<'_>]) -> Step<()> {
        let mut contents = self.lock()?;
        for Move { from, copy } in moves {
            let place = record::decode(copy).and_then(|change| contents.place_of(change));
            if let Some(place) = place.filter(|place| *place == from) {
                *place = copy.position();
            }
        }
        Ok(())
    }
}

impl Contents {
    /// Where the newest record is that says what `change` does.
    fn place_of(&mut self, change: StreamRecord<'_>) -> Option<&mut Position> {
        match change {
            StreamRecord::Event { id, .. } => self.history.index.position_mut(id.seq),
            StreamRecord::Declared { .. } => Some(&mut self.declared_at),
            StreamRecord::Trimmed(_) => Some(&mut self.logged_floor.1),
            StreamRecord::Committed { name, .. } => Some(&mut self.named.get_mut(name)?.stored_at),
            StreamRecord::Dropped | StreamRecord::Forgotten { .. } => None,
        }
    }
}
