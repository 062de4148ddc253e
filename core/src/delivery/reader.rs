//! The consumer's private view of a ring: which record is next, and how it leaves.
//!
//! The reader follows the ring's positions. A cell whose enqueue is unfinished, or whose record came
//! by eviction, is set aside and merged back by ticket. Each cell is in one place at a time, so what is
//! set aside never outgrows the capacity.

#![allow(unsafe_code)]

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::cell::State;
use super::record::Record;
use super::ring::Ring;

/// A queued record, as it was when seen. Sorts by ticket.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    state: State,
    cell: usize,
}

pub(super) struct Reader {
    ring: Arc<Ring>,
    /// The next position to follow.
    position: u64,
    /// The next position to issue.
    issued: u64,
    spare: usize,
    /// Once chosen, a record stays the front until it leaves. Evictors of a head rely on that.
    front: Option<Place>,
    /// Whether `front` is pinned.
    pinned: bool,
    /// An entry's ticket is a lower bound: an eviction may have raised it since.
    aside: BinaryHeap<Reverse<Place>>,
    /// Cells that a producer is writing to: at most one for each thread.
    unfinished: Vec<usize>,
}

impl Reader {
    /// The one reader of `ring`.
    pub(super) fn new(ring: Arc<Ring>) -> Self {
        Self {
            position: 0,
            issued: ring.capacity() as u64,
            spare: ring.capacity(),
            front: None,
            pinned: false,
            aside: BinaryHeap::new(),
            unfinished: Vec::new(),
            ring,
        }
    }

    #[inline]
    pub(super) fn ring(&self) -> &Arc<Ring> {
        &self.ring
    }

    /// Chooses the front record, and says whether there is one.
    #[inline(always)]
    pub(super) fn find_front(&mut self) -> bool {
        if self.front.is_none() && self.aside.is_empty() && self.unfinished.is_empty() {
            // With nothing set aside, the next position has been issued.
            let place = self.look(self.ring.cell_at(self.position));
            if place.state.is_in_turn() {
                self.position += 1;
                self.front = Some(place);
                return true;
            }
        }
        self.find_front_out_of_turn()
    }

    #[inline(never)]
    fn find_front_out_of_turn(&mut self) -> bool {
        if !self.front_stands() {
            self.front = self.merge();
        }
        self.front.is_some()
    }

    fn front_stands(&mut self) -> bool {
        // A head that was leaked has left its pin.
        self.unpin();
        let Some(front) = self.front else { return false };
        let now = self.look(front.cell);
        if now != front {
            self.set_aside(now);
        }
        now == front
    }

    /// Moves on to the first position whose record is in its turn, if there is one.
    #[inline]
    fn next_in_turn(&mut self) -> Option<Place> {
        while self.position < self.issued {
            let place = self.look(self.ring.cell_at(self.position));
            if place.state.is_in_turn() {
                return Some(place);
            }
            // An unfinished enqueue is passed only if there is another behind it.
            if !place.state.is_queued() && self.ring.tail() <= self.position + 1 {
                break;
            }
            self.set_aside(place);
            self.position += 1;
        }
        None
    }

    /// Takes the earliest of the ring's next record and those set aside.
    fn merge(&mut self) -> Option<Place> {
        loop {
            let next = self.next_in_turn();
            // Only after the candidates are known: a producer may have finished one of these and then
            // enqueued a candidate.
            if self.collect_finished() {
                continue;
            }
            match self.aside.peek() {
                Some(&Reverse(aside)) if next.is_none_or(|next| aside < next) => {
                    self.aside.pop();
                    let now = self.look(aside.cell);
                    if now == aside {
                        return Some(aside);
                    }
                    self.set_aside(now);
                }
                _ => {
                    self.position += u64::from(next.is_some());
                    return next;
                }
            }
        }
    }

    fn collect_finished(&mut self) -> bool {
        let before = self.unfinished.len();
        self.unfinished.retain(|&cell| {
            let state = self.ring.cells[cell].state();
            if state.is_queued() {
                self.aside.push(Reverse(Place { state, cell }));
            }
            !state.is_queued()
        });
        self.unfinished.len() < before
    }

    fn set_aside(&mut self, place: Place) {
        if place.state.is_queued() {
            self.aside.push(Reverse(place));
        } else {
            self.unfinished.push(place.cell);
        }
    }

    #[inline]
    fn look(&self, cell: usize) -> Place {
        Place { state: self.ring.cells[cell].state(), cell }
    }
}

/// What can be done with the record that [`find_front`](Self::find_front) chose.
impl Reader {
    /// Removes the front record, pinned or not, unless it has left already.
    #[inline(always)]
    pub(super) fn take_front(&mut self) -> Option<Record> {
        let Place { state, cell } = self.front?;
        let state = if self.pinned { state.pinned() } else { state };
        // Producers need to know only of a record that they could have evicted.
        let after = if state.is_ephemeral() {
            self.ring.reach_for(cell, self.spare);
            State::taken(self.issued)
        } else {
            State::VACANT
        };
        if !self.ring.cells[cell].change(state, after) {
            return None;
        }
        self.ring.issue(self.issued, self.spare);
        self.issued += 1;
        self.keep_as_spare(cell)
    }

    /// Lets [`pinned`](Self::pinned) lend the front record, unless it has left already.
    #[inline]
    pub(super) fn pin_front(&mut self) -> bool {
        let Some(Place { state, cell }) = self.front else { return false };
        if state.is_ephemeral() {
            self.ring.reach_for(cell, self.spare);
        }
        self.pinned = self.ring.cells[cell].change(state, state.pinned());
        self.pinned
    }

    #[inline]
    pub(super) fn pinned(&self) -> Option<&Record> {
        let front = self.front.filter(|_| self.pinned)?;
        // SAFETY: the cell is pinned, and unpinning takes `&mut self`.
        unsafe { self.ring.cells[front.cell].peek() }
    }

    /// Ends a pin, if there is one, and drops the record if it left the queue meanwhile.
    #[inline]
    pub(super) fn unpin(&mut self) {
        let Some(Place { state, cell }) = self.front.filter(|_| self.pinned) else { return };
        self.pinned = false;
        if !self.ring.cells[cell].change(state.pinned(), state) {
            // The evictor has the spare now. In a retired ring nobody has, which does no harm.
            self.unfinished.push(self.spare);
            drop(self.keep_as_spare(cell));
        }
    }

    /// Empties the front's cell, whose record has left the queue and was not given to anyone else.
    #[inline]
    fn keep_as_spare(&mut self, cell: usize) -> Option<Record> {
        (self.spare, self.front, self.pinned) = (cell, None, false);
        // SAFETY: this reader either removed the record itself, or had the cell pinned when the
        // record left. It owns the cell until it next reaches for another.
        unsafe { self.ring.cells[cell].take() }
    }
}
