//! How a producer comes by a free cell, and when it may give up.

#![allow(unsafe_code)]

use super::cell::{State, Ticket};
use super::record::Record;
use super::ring::Ring;

impl Ring {
    /// Takes `record` in and says whether that evicted another, or hands it back if the ring is full
    /// and holds nothing to evict.
    #[inline(always)]
    pub(super) fn enqueue(&self, record: Record) -> Result<bool, Record> {
        let Some(claim) = self.claim(Self::vacancy) else { return self.enqueue_when_full(record) };
        claim.fill(record);
        Ok(false)
    }

    #[inline(never)]
    fn enqueue_when_full(&self, record: Record) -> Result<bool, Record> {
        loop {
            let before = self.next_ticket();
            if let Some(eviction) = self.evict_for(&record) {
                eviction.fill(record);
                return Ok(true);
            }
            if let Some(claim) = self.claim(Self::vacancy_or_debt) {
                claim.fill(record);
                return Ok(false);
            }
            // If nothing arrived meanwhile, the ring was full all through the search for a victim.
            if self.next_ticket() == before {
                return Err(record);
            }
        }
    }

    /// Claims the position that `find` offers.
    #[inline(always)]
    fn claim(&self, find: impl Fn(&Self) -> Option<(u64, usize)>) -> Option<Claim<'_>> {
        loop {
            let (position, cell) = find(self)?;
            if let Some(ticket) = self.advance(position) {
                return Some(Claim { ring: self, cell, ticket });
            }
        }
    }

    /// # Safety
    /// The caller owns `cell`.
    #[inline(always)]
    pub(super) unsafe fn publish(&self, cell: usize, record: Record, state: State) {
        // SAFETY: the caller owns the cell.
        unsafe { self.cells[cell].publish(record, state) };
        if state.is_ephemeral() {
            self.ephemeral.mark(cell);
        }
        // Either `retire` sees the record, or this sees that it has begun.
        if self.is_retired() {
            self.cells[cell].discard();
        }
    }
}

/// The ownership of an empty cell, which comes with its position.
struct Claim<'a> {
    ring: &'a Ring,
    cell: usize,
    ticket: Ticket,
}

impl Claim<'_> {
    #[inline(always)]
    fn fill(self, record: Record) {
        let state = State::queued(self.ticket, record.class());
        // SAFETY: a claim owns its cell.
        unsafe { self.ring.publish(self.cell, record, state) };
        if state.is_ephemeral() {
            self.ring.unranked.mark(self.cell);
        }
    }
}
