//! A stream's side of compaction: which of its records it needs, and following them to their copies.

use super::index::Entry;
use super::record::{self, StreamRecord};
use super::{Contents, StreamState};
use crate::call::Step;
use crate::clock::Millis;
use crate::log::{Position, Record};
use crate::reclaim::{Family, Move, Page, Subject};

impl Subject for StreamState {
    fn tidy(&self) -> Step<Option<Millis>> {
        self.log_removals()?;
        Ok(self.lock()?.spec.settings().max_age.map(|_| Millis(0)))
    }

    /// Applies retention, and writes the floor down if it has moved.
    fn log_removals(&self) -> Step<()> {
        let mut contents = self.lock_now()?;
        if contents.history.floor.seq > contents.logged_floor.0 {
            self.write_floor(&mut contents)?;
        }
        Ok(())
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
            match record::decode(copy) {
                Some(StreamRecord::Event { id, .. }) => {
                    if let Some(entry) =
                        contents.history.index.get(id.seq).filter(|it| it.position == *from)
                    {
                        contents
                            .history
                            .index
                            .set(id.seq, Entry { position: copy.position(), ..entry });
                    }
                }
                change => {
                    if let Some(at) =
                        change.and_then(|it| contents.place_of(it)).filter(|at| *at == from)
                    {
                        *at = copy.position();
                    }
                }
            }
        }
        Ok(())
    }
}

impl Contents {
    /// Where the newest record is that says what `change` does.
    fn place_of(&mut self, change: StreamRecord<'_>) -> Option<&mut Position> {
        match change {
            StreamRecord::Declared { .. } => Some(&mut self.declared_at),
            StreamRecord::Trimmed(_) => Some(&mut self.logged_floor.1),
            StreamRecord::Committed { name, .. } => Some(&mut self.named.get_mut(name)?.stored_at),
            _ => None,
        }
    }
}
