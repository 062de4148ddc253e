//! The claims' side of compaction: which old records are needed, and writing those again at the tail.

use super::Claims;
use super::record::{self, Fact};
use crate::log::{Need, Record};
use crate::queue::{Footprint, Step};

impl Claims {
    pub(crate) fn footprint(&self) -> Footprint {
        Footprint { bytes: self.ledger.lock().stored_bytes(), ..Footprint::default() }
    }

    /// Whether deleting `record` would lose something.
    pub(crate) fn needs(&self, record: &Record<'_>) -> bool {
        // A claim is found by its text, so a damaged one would pass for one that has been pruned.
        match intact(record) {
            Some(Fact::Claimed { key, .. }) => {
                self.ledger.lock().position(key) == Some(record.position())
            }
            Some(Fact::Pruned { .. }) => false,
            // Carrying it will say so.
            None => true,
        }
    }

    /// Makes a needed record unneeded.
    pub(crate) fn carry(&self, record: &Record<'_>) -> Step<()> {
        let position = record.position();
        let fact = intact(record).ok_or_else(|| self.log.fail(&self.log.damaged(position)))?;
        let mut ledger = self.lock()?;
        // Under the lock, so that no copy follows the prune that removed its claim.
        if let Fact::Claimed { key, time, .. } = fact
            && ledger.position(key) == Some(position)
        {
            let copy = self.write(Need::Settle, Fact::Claimed { key, time, is_copy: true })?;
            ledger.move_record(key, copy);
        }
        Ok(())
    }
}

fn intact<'a>(record: &Record<'a>) -> Option<Fact<'a>> {
    record.is_intact().then(|| record::decode(record))?
}
