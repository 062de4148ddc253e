//! The cells of a queue, and how producers come by a free one.
//!
//! Position `p` of the ring names the cell that the `p`th plain enqueue fills. The consumer follows
//! the same positions, and for each record that it takes it issues one more. So a single array is both
//! the order of arrival and the free list, and the queue is full when the next position is not issued.
//!
//! There is one cell more than the capacity: the consumer's spare. It issues the spare and keeps the
//! cell that it took from, so room can be reused while the consumer is still reading the record.

#![allow(unsafe_code)]

use std::cmp::Ordering;

use crossbeam_utils::CachePadded;

use super::cell::{Cell, State, Ticket};
use super::marks::Marks;
use super::record::Record;
use super::victims::Victims;
use crate::sync::shim::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::shim::{self, AtomicU8, AtomicU64, Mutex};

/// The queue's content between one repair or clear and the next.
pub(super) struct Ring {
    pub(super) cells: Box<[Cell]>,
    /// A power of two of pairs: the low half of a position, and its cell. Only the consumer writes.
    positions: Box<[AtomicU64]>,
    phase: AtomicU8,
    /// Covers every cell whose ephemeral record has been enqueued.
    pub(super) ephemeral: Marks,
    /// Covers those of them that `victims` has not seen.
    pub(super) unranked: Marks,
    /// Made when first needed. Nobody ever waits for this lock.
    pub(super) victims: CachePadded<Mutex<Option<Victims>>>,
    producers: CachePadded<Producers>,
    consumer: CachePadded<Consumer>,
}

/// The sum of these two counters is the next ticket.
struct Producers {
    /// The next position to claim.
    tail: AtomicU64,
    evictions: AtomicU64,
}

struct Consumer {
    /// A pair: the cell that the consumer last reached for, and its spare at the time.
    hand: AtomicU64,
    /// The next position to issue.
    issued: AtomicU64,
}

const CURRENT: u8 = 0;
/// Set before the ring is replaced: a ring that is still `CURRENT` needs no second look.
const RETIRING: u8 = 1;
/// Set after the ring is replaced and before it is emptied.
const RETIRED: u8 = 2;

fn pair(high: u64, low: usize) -> u64 {
    high << 32 | low as u64
}

fn unpair(word: u64) -> (u32, usize) {
    ((word >> 32) as u32, word as u32 as usize)
}

impl Ring {
    /// An empty ring. The last cell is the spare.
    pub(super) fn new(capacity: usize) -> Self {
        let lap = capacity.next_power_of_two();
        let first =
            |at: usize| (at as u64).wrapping_sub(if at < capacity { 0 } else { lap as u64 });
        Self {
            cells: (0..=capacity).map(|_| Cell::new()).collect(),
            positions: (0..lap).map(|at| AtomicU64::new(pair(first(at), at))).collect(),
            phase: AtomicU8::new(CURRENT),
            ephemeral: Marks::new(capacity + 1),
            unranked: Marks::new(capacity + 1),
            victims: CachePadded::new(Mutex::new(None)),
            producers: CachePadded::new(Producers {
                tail: AtomicU64::new(0),
                evictions: AtomicU64::new(0),
            }),
            consumer: CachePadded::new(Consumer {
                hand: AtomicU64::new(pair(0, capacity)),
                issued: AtomicU64::new(capacity as u64),
            }),
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.cells.len() - 1
    }

    pub(super) fn len(&self) -> usize {
        let tail = self.tail();
        // Relaxed: a count, which guards no data.
        let room = self.consumer.issued.load(Relaxed).saturating_sub(tail);
        (self.capacity() as u64).saturating_sub(room) as usize
    }

    #[inline]
    pub(super) fn tail(&self) -> u64 {
        self.producers.tail.load(SeqCst)
    }

    #[inline]
    fn position(&self, position: u64) -> &AtomicU64 {
        &self.positions[position as usize & (self.positions.len() - 1)]
    }
}

/// The producers' side.
impl Ring {
    /// Takes `record` in, or hands it back if the ring is full and holds nothing to evict.
    #[inline]
    pub(super) fn enqueue(&self, record: Record) -> Result<(), Record> {
        self.fill(record, Self::vacancy).or_else(|record| self.enqueue_when_full(record))
    }

    fn enqueue_when_full(&self, mut record: Record) -> Result<(), Record> {
        loop {
            let before = self.next_ticket();
            let Err(back) = self.evict_for(record) else { return Ok(()) };
            let Err(back) = self.fill(back, Self::vacancy_or_debt) else { return Ok(()) };
            // If nothing arrived meanwhile, the ring was full all through the search for a victim.
            if self.next_ticket() == before {
                return Err(back);
            }
            record = back;
        }
    }

    /// Claims the position that `find` offers, and queues `record` in its cell.
    #[inline]
    fn fill(
        &self,
        record: Record,
        find: impl Fn(&Self) -> Option<(u64, usize)>,
    ) -> Result<(), Record> {
        while let Some((position, cell)) = find(self) {
            // Read before the claim, so that no ticket exceeds that of a call which starts later.
            let ticket = Ticket(position + self.producers.evictions.load(SeqCst));
            if self.producers.tail.compare_exchange(position, position + 1, SeqCst, SeqCst).is_ok()
            {
                let state = State::queued(ticket, record.class());
                // SAFETY: the claim of a position gives its cell to this thread.
                unsafe { self.publish(cell, record, state) };
                if state.is_ephemeral() {
                    self.unranked.mark(cell);
                }
                return Ok(());
            }
        }
        Err(record)
    }

    /// # Safety
    /// The caller owns `cell`.
    #[inline]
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

    /// The next position and its cell, unless the ring is full.
    #[inline]
    pub(super) fn vacancy(&self) -> Option<(u64, usize)> {
        loop {
            let tail = self.tail();
            // Acquire: pairs with `issue`, after which the consumer is done with the cell.
            let (issued, cell) = unpair(self.position(tail).load(Acquire));
            match (issued.wrapping_sub(tail as u32) as i32).cmp(&0) {
                Ordering::Equal => return Some((tail, cell)),
                Ordering::Less => return None,
                Ordering::Greater => {}
            }
        }
    }

    /// Also finds the position that the consumer owes, if it has stopped between taking a record and
    /// issuing the room. Without this, taking the last ephemeral record could cause an overflow.
    fn vacancy_or_debt(&self) -> Option<(u64, usize)> {
        let tail = self.tail();
        let owed = self.cells[self.hand().0].state() == State::taken(tail);
        let (_, spare) = self.hand();
        // The hand moves on only after the position is issued; then this finds it, or it is claimed.
        self.vacancy().or(owed.then_some((tail, spare)))
    }

    /// The cell that the consumer last reached for, and its spare.
    pub(super) fn hand(&self) -> (usize, usize) {
        // Acquire: pairs with `reach_for`, before which the consumer emptied the spare.
        let (cell, spare) = unpair(self.consumer.hand.load(Acquire));
        (cell as usize, spare)
    }

    fn next_ticket(&self) -> Ticket {
        Ticket(self.tail() + self.producers.evictions.load(SeqCst))
    }

    /// The ticket of a record that takes a victim's room.
    pub(super) fn eviction_ticket(&self) -> Ticket {
        Ticket(self.producers.evictions.fetch_add(1, SeqCst) + self.tail())
    }
}

/// The consumer's side.
impl Ring {
    /// The cell of an issued position that the consumer has not passed.
    #[inline]
    pub(super) fn cell_at(&self, position: u64) -> usize {
        // Relaxed: the consumer wrote it.
        unpair(self.position(position).load(Relaxed)).1
    }

    /// Tells producers which cell is about to be taken or pinned, and where the spare is.
    #[inline]
    pub(super) fn reach_for(&self, cell: usize, spare: usize) {
        // Release: pairs with `hand`.
        self.consumer.hand.store(pair(cell as u64, spare), Release);
    }

    /// Gives the empty `cell` to the producer that claims `position`.
    #[inline]
    pub(super) fn issue(&self, position: u64, cell: usize) {
        // Relaxed: a count, which guards no data.
        self.consumer.issued.store(position + 1, Relaxed);
        // Release: pairs with `vacancy`.
        self.position(position).store(pair(position, cell), Release);
    }
}

/// The end of a ring.
impl Ring {
    pub(super) fn announce_retirement(&self) {
        self.phase.fetch_max(RETIRING, SeqCst);
    }

    /// Empties a ring that has been replaced, and counts what it held.
    pub(super) fn retire(&self) -> usize {
        self.phase.store(RETIRED, SeqCst);
        shim::write_then_read();
        self.cells.iter().filter(|cell| cell.discard()).count()
    }

    #[inline]
    pub(super) fn is_surely_current(&self) -> bool {
        self.phase.load(SeqCst) == CURRENT
    }

    #[inline]
    pub(super) fn is_retired(&self) -> bool {
        self.phase.load(SeqCst) == RETIRED
    }
}
