//! The engine's own inbox claims, as an in-memory view of the log.
//!
//! One short lock guards them all and keeps their records in order in the log. Only calls that name a
//! claim take it, and they take it last. As with queues, no call here waits for the disk.

#[cfg(feature = "testing")]
pub(crate) mod fuzz;
mod key;
mod ledger;
mod plan;
pub(crate) mod record;
mod relocate;
pub(crate) mod summary;

use std::sync::Arc;

pub(crate) use key::{Key, check};
pub(crate) use ledger::Ledger;
pub(crate) use plan::Plan;

use crate::call::{Done, Stall, Step};
use crate::clock::Millis;
use crate::error::Result;
use crate::log::{Encode, Log, Position, SpaceClass, Ticket};
use crate::sync::locks::{Mutex, MutexGuard};
use crate::sync::shim::pin;
use record::ClaimRecord;

/// About how many claims one record of a prune removes.
const PRUNE_CLAIMS: usize = 4096;

pub(crate) struct Claims {
    log: Arc<Log>,
    ledger: Mutex<Ledger>,
}

impl Claims {
    pub(crate) fn new(ledger: Ledger, log: Arc<Log>) -> Self {
        Self { log, ledger: Mutex::new(ledger) }
    }

    pub(crate) fn contains(&self, key: &Key) -> Step<Done<bool>> {
        let position = self.lock()?.position(key.as_str());
        Ok(Done(position.is_some(), position.and_then(|position| self.ticket_for(position))))
    }

    /// Does a slice of removing the claims made before `cutoff`, oldest first, and adds to `count`. The
    /// step that finds none left waits for the disk, for all the steps.
    pub(crate) fn prune(&self, cutoff: Millis, count: &mut u64) -> Step<Done<u64>> {
        let mut ledger = self.lock()?;
        if ledger.is_swept() {
            let Some(before) = ledger.end_of_oldest(PRUNE_CLAIMS, cutoff) else {
                return Ok(Done(*count + ledger.take_pruned(), self.log.commit()));
            };
            self.write(SpaceClass::Free, ClaimRecord::Pruned { before })?;
            ledger.raise_floor(before);
        }
        ledger.sweep();
        *count += ledger.take_pruned();
        MutexGuard::unlock_fair(ledger);
        Err(Stall::Yield)
    }

    fn lock(&self) -> Result<MutexGuard<'_, Ledger>> {
        let ledger = self.ledger.lock();
        self.log.check().map(|()| ledger)
    }

    /// Writes one record at the tail. The caller holds the lock.
    fn write(&self, class: SpaceClass, change: ClaimRecord<'_>) -> Step<Position> {
        Ok(self.log.allocate(class, change.framed_bytes(), &pin())?.write(&change))
    }

    /// What to wait for before anyone is told of the claim at `position`.
    fn ticket_for(&self, position: Position) -> Option<Ticket> {
        (!self.log.is_synced(position)).then(|| self.log.commit())?
    }
}
