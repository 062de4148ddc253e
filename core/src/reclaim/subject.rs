//! Whatever a record is about, as reclaiming sees it.

use std::sync::Arc;

use super::keys::{Family, Need, Page};
use crate::call::{Stall, Step};
use crate::clock::Millis;
use crate::error::{ErrorKind, Result};
use crate::log::{ColdWriter, Log, Position, Record};

/// How many pages of keys a subject is asked about under one hold of its lock.
pub(super) const SLICE_PAGES: usize = 32;

/// A queue, a stream or the claims. Each call holds its lock for a bounded time, and fails as missing once
/// the subject has been dropped.
pub(crate) trait Subject {
    /// How many messages it holds. It takes no lock.
    fn messages(&self) -> u64 {
        0
    }

    /// Applies what time has brought, and gives back unused memory. Returns when to do that again, unless
    /// the subject changes before.
    fn tidy(&self) -> Step<Option<Millis>> {
        Ok(None)
    }

    /// Writes down what it has let go of in memory alone, so that those records are no longer needed.
    fn log_removals(&self) -> Step<()> {
        Ok(())
    }

    /// Writes down what replay would otherwise learn only from records that are never needed.
    fn restate(&self) -> Step<()> {
        Ok(())
    }

    /// No `Numbered` key from this one on has a record yet.
    fn next_key(&self) -> u64 {
        u64::MAX
    }

    /// Clears the keys that are dead in up to [`SLICE_PAGES`]. `family` is not `Placed`.
    fn retain(&self, family: Family, pages: &mut [Page]) -> Step<()>;

    /// Whether it needs a `Placed` record.
    fn needs(&self, _record: &Record<'_>) -> Step<bool> {
        Ok(false)
    }

    /// False if a `Numbered` record among `pages` belongs to a call that has not finished.
    fn can_move(&self, _pages: &[Page]) -> bool {
        true
    }

    /// Points to the copies of some dozens of records from now on, unless it has let go of them.
    fn follow(&self, moves: &[Move<'_>]) -> Step<()>;
}

pub(crate) struct Move<'a> {
    pub(crate) from: Position,
    pub(crate) copy: Record<'a>,
}

/// All of an engine's subjects.
pub(crate) trait Subjects {
    fn need(record: &Record<'_>) -> Need;
    /// Of a `State` record. A newer one has no lower version.
    fn version(record: &Record<'_>) -> u64;
    /// Writes what an intact record says of one of its keys.
    fn copy(record: &Record<'_>, key: u64, cold: &mut ColdWriter<'_>) -> Position;
    /// `None` if it has been dropped.
    fn numbered(&self, number: u32) -> Option<Arc<dyn Subject>>;
}

pub(super) enum Outcome<T> {
    Done(T),
    /// One slice is done.
    Yielded,
    Dropped,
    NoRoom,
}

/// Runs a step of reclaiming, which cannot wait for reclaiming to make it room.
pub(super) fn attempt<T>(log: &Log, mut step: impl FnMut() -> Step<T>) -> Result<Outcome<T>> {
    loop {
        let failure = match step() {
            Ok(value) => return Ok(Outcome::Done(value)),
            Err(Stall::Yield) => return Ok(Outcome::Yielded),
            Err(Stall::Room(demand)) => {
                let grown = log.allocator().grow(demand);
                match grown.or_else(|_| log.allocator().grow_from_reserve(demand)) {
                    Ok(()) => continue,
                    Err(error) => error,
                }
            }
            Err(stall) => stall.into_error(),
        };
        return match failure.kind() {
            ErrorKind::NoQueue | ErrorKind::NoStream => Ok(Outcome::Dropped),
            ErrorKind::Full => Ok(Outcome::NoRoom),
            _ => Err(failure),
        };
    }
}

/// As [`attempt`], through all its slices.
pub(super) fn finish<T>(log: &Log, mut step: impl FnMut() -> Step<T>) -> Result<Outcome<T>> {
    loop {
        match attempt(log, &mut step)? {
            Outcome::Yielded => {}
            outcome => return Ok(outcome),
        }
    }
}
