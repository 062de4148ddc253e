//! A queue's side of compaction: which of its records it needs, and following them to their copies.

use super::calls;
use super::locked::Locked;
use super::record::{self, Counts, Decoded, Event, WINDOW_KEY_MS};
use super::rules::Seq;
use super::state::QueueState;
use crate::call::Step;
use crate::clock::Millis;
use crate::log::{Encode, Position, Record, SpaceClass};
use crate::reclaim::{Family, Move, Page, Subject};
use crate::sync::shim::pin;

impl Subject for QueueState {
    fn messages(&self) -> u64 {
        self.counters.held().messages
    }

    fn tidy(&self) -> Step<Option<Millis>> {
        calls::tidy(self)
    }

    fn restate(&self) -> Step<()> {
        let guard = pin();
        let mut locked = Locked::yielding(self, &guard)?;
        let counts = counts(&locked);
        if counts != locked.table.logged_counts {
            let record = locked.record(Event::Counted(counts));
            self.log.allocate(SpaceClass::Free, record.framed_bytes(), &guard)?.write(&record);
            locked.table.logged_counts = counts;
        }
        Ok(())
    }

    fn next_key(&self) -> u64 {
        self.ring.tail().0
    }

    fn retain(&self, family: Family, pages: &mut [Page]) -> Step<()> {
        let guard = pin();
        // Under the lock no message is on its way from the ring to the table. And a transaction that has
        // seen a window open, and relies on its record, has been written.
        let locked = Locked::yielding(self, &guard)?;
        for page in pages {
            if family == Family::Timed {
                let earliest = locked.table.earliest_window();
                page.remove_below(earliest.map_or(u64::MAX, |until| until.0 / WINDOW_KEY_MS));
            } else {
                let in_ring = self.ring.not_gone(Seq(page.first_key()), &guard);
                page.bits &= in_ring | locked.table.present(page.number);
            }
        }
        Ok(())
    }

    fn needs(&self, record: &Record<'_>) -> Step<bool> {
        let (event, guard) = (record::decode(record), pin());
        let locked = Locked::yielding(self, &guard)?;
        Ok(match event {
            // Counts that are out of date are restated before the next cut.
            Some(Decoded::Event(Event::Counted(stated))) => stated == counts(&locked),
            _ => locked.table.declared_at == record.position(),
        })
    }

    fn can_move(&self, pages: &[Page]) -> bool {
        pages
            .iter()
            .all(|page| page.bits & self.ring.unpublished(Seq(page.first_key()), &pin()) == 0)
    }

    fn follow(&self, moves: &[Move<'_>]) -> Step<()> {
        let guard = pin();
        let mut locked = Locked::yielding(self, &guard)?;
        for Move { from, copy } in moves {
            match record::Stored::read(copy) {
                Some(stored) => follow_message(&mut locked, stored.seq, *from, copy.position()),
                None if locked.table.declared_at == *from => {
                    locked.table.declared_at = copy.position()
                }
                None => {}
            }
        }
        Ok(())
    }
}

fn counts(locked: &Locked<'_>) -> Counts {
    let (next_seq, purged_below) = (locked.queue.ring.tail(), locked.table.purged_below);
    Counts { next_seq, discarded: locked.table.discarded, purged_below }
}

fn follow_message(locked: &mut Locked<'_>, seq: Seq, from: Position, to: Position) {
    let slot = locked.queue.ring.slot(seq, locked.guard);
    match slot.filter(|slot| slot.word().is_live() && slot.position() == from) {
        Some(slot) => {
            slot.move_record(to);
            // One old message would keep its whole block in memory.
            let word = slot.word();
            if word.is_live() && slot.is_in_sparse_block() {
                locked.move_to_table(slot, word);
            }
        }
        None => locked.table.move_record(seq, from, to),
    }
}
