//! A stream's side of compaction: which of its records it needs, and following them to their copies.

use super::index::{Entry, Index};
use super::record::{self, StoredEvent, StreamRecord};
use super::{Contents, StreamState};
use crate::call::Step;
use crate::clock::Millis;
use crate::log::{Position, Record};
use crate::reclaim::{Family, Move, Page, Subject};

impl Subject for StreamState {
    fn tidy(&self) -> Step<Option<Millis>> {
        self.log_floor().and_then(|()| self.sweep_keys()).map(|()| self.next_tidy())
    }

    fn log_removals(&self) -> Step<()> {
        self.log_floor()
    }

    /// Until the floor is written down, replay would miss the events below it.
    fn retain(&self, _: Family, pages: &mut [Page]) -> Step<()> {
        let contents = self.lock()?;
        let floor = contents.logged_floor.0.min(contents.history.floor.seq);
        pages.iter_mut().for_each(|page| page.remove_below(floor + 1));
        Ok(())
    }

    fn needs(&self, record: &Record<'_>) -> Step<bool> {
        let (change, mut contents) = (record::decode(record), self.lock()?);
        Ok(change.and_then(|it| contents.place_of(it)).is_some_and(|at| *at == record.position()))
    }

    /// All of a segment's live events move, in their order. So each that the index has is the first of its run by then.
    fn follow(&self, mut moves: &[Move<'_>]) -> Step<()> {
        let mut contents = self.lock()?;
        while let Some(Move { from, copy }) = moves.first() {
            let count = follow_run(&mut contents.history.index, moves);
            let place = record::decode(copy).and_then(|change| contents.place_of(change));
            if let Some(place) = place.filter(|place| *place == from) {
                *place = copy.position();
            }
            moves = &moves[count.max(1)..];
        }
        Ok(())
    }
}

/// Follows as many of the first `moves` as are the first events of one run, and counts them.
fn follow_run(index: &mut Index, moves: &[Move<'_>]) -> usize {
    let events = moves.iter().map_while(|one| Some((one, StoredEvent::read(&one.copy)?)));
    let first = events.clone().next();
    let Some(mut walk) = first.and_then(|(one, event)| index.starting_at(event.id.seq, one.from))
    else {
        return 0;
    };
    let copies = events.map_while(|(Move { from, copy }, event)| {
        let (is_next, bytes) = (!walk.is_over() && walk.position == *from, walk.bytes);
        is_next.then(|| walk.pass(&Entry::new(&event, *from, bytes)))?;
        Some(Entry::new(&event, copy.position(), bytes))
    });
    let copies: Vec<_> = copies.collect();
    index.cut(&walk);
    copies.iter().for_each(|&copy| index.add(copy));
    copies.len()
}

impl Contents {
    /// Where the newest record is that says what `change` does, unless that is an event.
    fn place_of(&mut self, change: StreamRecord<'_>) -> Option<&mut Position> {
        match change {
            StreamRecord::Declared { .. } => Some(&mut self.declared_at),
            StreamRecord::Trimmed { .. } => Some(&mut self.logged_floor.1),
            StreamRecord::Committed { name, .. } => Some(&mut self.named.get_mut(name)?.stored_at),
            StreamRecord::Event(_)
            | StreamRecord::Dropped
            | StreamRecord::Forgotten { .. }
            | StreamRecord::ReliedOn { .. } => None,
        }
    }
}
