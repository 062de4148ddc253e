//! The claims' side of compaction: which old records are needed, and writing those again at the tail.

use super::Claims;
use super::record::{self, ClaimRecord};
use crate::call::Step;
use crate::log::{Record, SpaceClass};
use crate::reclaim::{Footprint, KnownDead, Subject};
use crate::sync::shim::Guard;

impl Subject for Claims {
    fn footprint(&self) -> Footprint {
        Footprint { bytes: self.ledger.lock().stored_bytes(), ..Footprint::default() }
    }

    fn needs(&self, record: &Record<'_>, _: &mut KnownDead, _: &Guard) -> bool {
        // A claim is found by its text, so a damaged one would pass for one that has been pruned.
        match intact(record) {
            Some(ClaimRecord::Claimed { key, .. }) => {
                self.ledger.lock().position(key) == Some(record.position())
            }
            Some(ClaimRecord::Pruned { .. }) => false,
            // `relocate` will say so.
            None => true,
        }
    }

    fn relocate(&self, records: &[Record<'_>], _: &Guard) -> Step<bool> {
        let [record, ..] = records else { return Ok(true) };
        let position = record.position();
        let change = intact(record).ok_or_else(|| self.log.fail_at(position))?;
        let mut ledger = self.lock()?;
        // Under the lock, so that no copy follows the prune that removed its claim.
        if let ClaimRecord::Claimed { key, time, .. } = change
            && ledger.position(key) == Some(position)
        {
            let copy =
                self.write(SpaceClass::Settle, ClaimRecord::Claimed { key, time, is_copy: true })?;
            ledger.move_record(key, position, copy);
        }
        Ok(true)
    }
}

fn intact<'a>(record: &Record<'a>) -> Option<ClaimRecord<'a>> {
    record.is_intact().then(|| record::decode(record))?
}
