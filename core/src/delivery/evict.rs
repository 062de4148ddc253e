//! How an arrival takes the room of an ephemeral record.
//!
//! One CAS takes the victim out and gives its cell to the arrival, so there is no tombstone and no
//! moment at which the room is free. The best victim comes from [`Victims`], which serves one producer
//! at a time. Another producer does not wait for it, but takes any ephemeral record (D8).

#![allow(unsafe_code)]

use super::cell::{State, Ticket};
use super::record::Record;
use super::ring::Ring;
use super::victims::Victims;
use crate::sync::shim::{Backoff, MODEL, MutexGuard};

/// How often a producer asks for the ranking before it does without: a few microseconds' worth.
const RANKING_TRIES: u32 = if MODEL { 1 } else { 8 };

/// A cell that this thread owns, and the record that was evicted for it. A lent one stays with its head.
struct FreedCell {
    cell: usize,
    victim: Option<Record>,
}

enum Attempt {
    Evicted(FreedCell),
    /// The ring is no longer full.
    Needless,
    /// The cell holds no such record.
    Missed,
}

/// FreedCell that an eviction has won, and the ranking if that chose it.
pub(super) struct Eviction<'a> {
    ring: &'a Ring,
    freed: FreedCell,
    ranking: Option<MutexGuard<'a, Option<Victims>>>,
}

impl Eviction<'_> {
    /// Queues `record` in the victim's place.
    #[inline]
    pub(super) fn fill(self, record: Record) {
        let Self { ring, freed: FreedCell { cell, victim }, ranking } = self;
        let key = record.key();
        let state = State::queued(ring.eviction_ticket(), record.class()).out_of_turn();
        // SAFETY: the eviction gave the cell to this thread (D2b, D2c).
        unsafe { ring.publish(cell, record, state) };
        match ranking {
            Some(mut ranking) => ranking.iter_mut().for_each(|it| it.update(cell, state, key)),
            None if state.is_ephemeral() => ring.unranked.insert(cell),
            None => {}
        }
        // Dropping `Bytes` can run its owner's code, which may be slow or may enqueue. The `match` has
        // unlocked the ranking, so that cannot keep other producers from it (D8).
        drop(victim);
    }
}

impl Ring {
    /// Takes a victim out. `None` if there is none, or room without one.
    ///
    /// `arrival` is borrowed, not moved: the caller has just written it field by field, and a copy
    /// would stall the processor until those stores complete.
    #[inline]
    pub(super) fn evict_for(&self, arrival: &Record) -> Option<Eviction<'_>> {
        if self.ephemeral.is_empty() {
            return None;
        }
        if let Some(mut ranking) = self.try_ranking() {
            let victims = ranking.get_or_insert_with(|| Victims::new(self.cells.len()));
            if let Some(freed) = self.evict_best(victims, arrival) {
                return Some(Eviction { ring: self, freed, ranking: Some(ranking) });
            }
        }
        Some(Eviction { ring: self, freed: self.evict_any()?, ranking: None })
    }

    fn try_ranking(&self) -> Option<MutexGuard<'_, Option<Victims>>> {
        let backoff = Backoff::new();
        for _ in 0..RANKING_TRIES {
            if let Some(guard) = self.victims.try_lock() {
                return Some(guard);
            }
            backoff.spin();
        }
        None
    }

    fn evict_best(&self, victims: &mut Victims, arrival: &Record) -> Option<FreedCell> {
        if !self.unranked.is_empty() {
            self.rank_the_unranked(victims);
        }
        if let Some(key) = arrival.key() {
            victims.supersede_newest(key);
        }
        loop {
            let (cell, ticket) = victims.best()?;
            match self.try_evict(cell, Some(ticket)) {
                Attempt::Evicted(freed) => return Some(freed),
                Attempt::Needless => return None,
                Attempt::Missed => victims.update(cell, State::VACANT, None),
            }
        }
    }

    #[inline(never)]
    fn rank_the_unranked(&self, victims: &mut Victims) {
        victims.update_all(|seen| {
            self.unranked.search(|at| {
                seen.push((self.cells[at].state(), at, self.cells[at].key()));
                None::<()>
            });
        });
    }

    fn evict_any(&self) -> Option<FreedCell> {
        self.ephemeral.search(|cell| match self.try_evict(cell, None) {
            Attempt::Evicted(freed) => Some(Some(freed)),
            Attempt::Needless => Some(None),
            Attempt::Missed => None,
        })?
    }

    /// Evicts the ephemeral record in cell `at`, provided that it has the `expected` ticket.
    #[inline]
    fn try_evict(&self, at: usize, expected: Option<Ticket>) -> Attempt {
        let cell = &self.cells[at];
        loop {
            let state = cell.state();
            if !state.is_ephemeral() || expected.is_some_and(|ticket| ticket != state.ticket()) {
                return Attempt::Missed;
            }
            if self.vacancy().is_some() {
                return Attempt::Needless;
            }
            // A head is reading a lent record, so the arrival gets the consumer's spare instead (D2c).
            // Read it before the CAS: only while the record is queued does `announced` name it (D5).
            let spare = state.is_lent().then(|| self.announced().1);
            if cell.change(state, State::VACANT) {
                return Attempt::Evicted(match spare {
                    Some(spare) => FreedCell { cell: spare, victim: None },
                    // SAFETY: the record was not lent, so the CAS gave us the cell (D2b).
                    None => FreedCell { cell: at, victim: unsafe { cell.take() } },
                });
            }
        }
    }
}
