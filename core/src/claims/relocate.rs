//! The claims' side of compaction: which of their records are needed, and following them to their copies.

use super::Claims;
use super::record::{self, ClaimRecord};
use crate::call::Step;
use crate::reclaim::{Family, Move, Page, Subject};

impl Subject for Claims {
    fn retain(&self, _: Family, pages: &mut [Page]) -> Step<()> {
        let floor = self.lock()?.floor();
        pages.iter_mut().for_each(|page| page.remove_below(floor.0));
        Ok(())
    }

    fn follow(&self, moves: &[Move<'_>]) -> Step<()> {
        let mut ledger = self.lock()?;
        for Move { from, copy } in moves {
            if let Some(ClaimRecord::Claimed { key, .. }) = record::decode(copy) {
                ledger.move_record(key, *from, copy.position());
            }
        }
        Ok(())
    }
}
