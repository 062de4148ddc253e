//! The one walk over each new record, which notes its keys and whose it is.

use std::collections::BTreeSet;

use super::inventory::Inventory;
use super::keys::{Keys, Need};
use super::sheet::Sheet;
use super::subject::Subjects;
use crate::error::Result;
use crate::log::{Log, Position, Record};
use crate::sync::shim::pin;

/// How far a walk goes under one pin: some tens of microseconds.
const STRETCH_RECORDS: usize = 4096;

pub(super) struct Survey {
    /// See K1.
    pub(super) cursor: Position,
    /// Kept segments whose shares were lost to damage.
    pub(super) unlisted: Vec<u64>,
}

impl Survey {
    /// Walks to the end of the published prefix, and returns the subjects that it has met.
    pub(super) fn advance<S: Subjects>(
        &mut self,
        log: &Log,
        inventory: &mut Inventory,
    ) -> Result<BTreeSet<u32>> {
        let mut met = BTreeSet::new();
        while let Some(&number) = self.unlisted.last() {
            let sheet = read::<S>(log, Position::start_of(number), Position(u64::MAX), &mut met)?;
            sheet.into_shares(number).for_each(|(subject, share)| inventory.add(subject, share));
            self.unlisted.pop();
        }
        let end = log.published()?;
        while self.cursor < end {
            let number = self.cursor.segment();
            for (subject, share) in read::<S>(log, self.cursor, end, &mut met)?.into_shares(number)
            {
                inventory.add_newest(subject, share);
            }
            self.cursor = end.min(Position::start_of(number + 1));
        }
        Ok(met)
    }
}

fn read<S: Subjects>(
    log: &Log,
    from: Position,
    end: Position,
    met: &mut BTreeSet<u32>,
) -> Result<Sheet> {
    let (mut sheet, mut recent) = (Sheet::default(), [None; 64]);
    walk::<S>(log, from, end, |record, keys| {
        let subject = record.subject();
        if !record.is_own() && recent[subject as usize % 64].replace(subject) != Some(subject) {
            met.insert(subject);
        }
        keys.into_iter().for_each(|keys| sheet.add(subject, keys));
    })?;
    Ok(sheet)
}

/// Shows `each` the published records from `from` to `end` or the end of their segment, with their keys.
/// Damage stops the log.
#[inline]
pub(super) fn walk<S: Subjects>(
    log: &Log,
    mut from: Position,
    end: Position,
    mut each: impl FnMut(&Record<'_>, Option<Keys>),
) -> Result<()> {
    let end = end.min(Position::start_of(from.segment() + 1));
    while from < end {
        let guard = pin();
        for record in log.segments.walk(from, &guard).take(STRETCH_RECORDS) {
            let record = record.map_err(|error| log.status().fail(&error))?;
            let keys = match S::need(&record) {
                Need::Never => None,
                Need::While(keys) => Some(keys),
                Need::Unknown => return Err(log.fail_at(from)),
            };
            each(&record, keys);
            from = record.after();
            if from >= end {
                break;
            }
        }
    }
    Ok(())
}
