//! How a producer gets an empty cell, and when it may give up.
//!
//! Each function that passes the record on by value is `inline(always)`, as `Sender::enqueue` explains.

#![allow(unsafe_code)]

use super::cell::{State, Ticket};
use super::record::Record;
use super::ring::Ring;

impl Ring {
    /// Takes `record` in, or hands it back if the ring is full and holds nothing to evict.
    #[inline(always)]
    pub(super) fn enqueue(&self, record: Record) -> Result<(), Record> {
        let Some(cell) = self.take_position(Self::vacancy) else {
            return self.enqueue_when_full(record);
        };
        cell.fill(record);
        Ok(())
    }

    #[inline(never)]
    fn enqueue_when_full(&self, record: Record) -> Result<(), Record> {
        loop {
            let before = self.next_ticket();
            if let Some(eviction) = self.evict_for(&record) {
                eviction.fill(record);
                return Ok(());
            }
            if let Some(cell) = self.take_position(Self::vacancy_or_unissued) {
                cell.fill(record);
                return Ok(());
            }
            // The search found no victim (D7), and then there was no room. But in between, the consumer
            // may have made room and another producer filled it with an ephemeral record. Every arrival
            // raises the next ticket, so we refuse only if that has not moved.
            if self.next_ticket() == before {
                return Err(record);
            }
        }
    }

    /// Takes the position that `find` offers.
    #[inline]
    fn take_position(&self, find: impl Fn(&Self) -> Option<(u64, usize)>) -> Option<EmptyCell<'_>> {
        loop {
            let (position, cell) = find(self)?;
            if let Some(ticket) = self.advance_tail(position) {
                return Some(EmptyCell { ring: self, cell, ticket });
            }
        }
    }

    /// # Safety
    /// The caller owns `cell` (D2).
    #[inline(always)]
    pub(super) unsafe fn publish(&self, cell: usize, record: Record, state: State) {
        // SAFETY: the caller owns the cell.
        unsafe { self.cells[cell].publish(record, state) };
        if state.is_ephemeral() {
            self.ephemeral.insert(cell);
        }
        // `retire` may have passed this cell while it was empty, which would leave the record in a dead
        // ring. It stores `RETIRED` before it scans, so it sees the record or we see the phase (D9).
        if self.is_retired() {
            self.cells[cell].discard();
        }
    }
}

/// A cell that this thread owns because it took its position (D2a).
struct EmptyCell<'a> {
    ring: &'a Ring,
    cell: usize,
    ticket: Ticket,
}

impl EmptyCell<'_> {
    #[inline(always)]
    fn fill(self, record: Record) {
        let state = State::queued(self.ticket, record.class());
        // SAFETY: an `EmptyCell` owns its cell (D2a).
        unsafe { self.ring.publish(self.cell, record, state) };
        if state.is_ephemeral() {
            self.ring.unranked.insert(self.cell);
        }
    }
}
