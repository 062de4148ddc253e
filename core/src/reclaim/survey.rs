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
            let (sheet, _) = read::<S>(log, Position::start_of(number), Until::End, &mut met)?;
            sheet.into_shares(number).for_each(|(subject, share)| inventory.add(subject, share));
            self.unlisted.pop();
        }
        // This walk can tell for itself that a segment is wholly published, so `published` need not.
        for number in self.cursor.segment()..log.segments.active_number() {
            log.segments.get(number, &pin()).inspect(|segment| segment.close_side_chunk());
            self.step::<S>(log, inventory, Until::Unreadable, &mut met)?;
            if self.cursor.segment() == number {
                break;
            }
            log.note_published(number);
        }
        let end = log.published()?;
        while self.cursor < end {
            self.step::<S>(log, inventory, Until::Position(end), &mut met)?;
        }
        Ok(met)
    }

    fn step<S: Subjects>(
        &mut self,
        log: &Log,
        inventory: &mut Inventory,
        until: Until,
        met: &mut BTreeSet<u32>,
    ) -> Result<()> {
        let (sheet, end) = read::<S>(log, self.cursor, until, met)?;
        let shares = sheet.into_shares(std::mem::replace(&mut self.cursor, end).segment());
        shares.for_each(|(subject, share)| inventory.add_newest(subject, share));
        Ok(())
    }
}

/// Where a walk stops, if that comes before the end of its segment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    End,
    Position(Position),
    /// At a record that is unpublished, or damaged.
    Unreadable,
}

fn read<S: Subjects>(
    log: &Log,
    from: Position,
    until: Until,
    met: &mut BTreeSet<u32>,
) -> Result<(Sheet, Position)> {
    let (mut sheet, mut recent) = (Sheet::default(), [None; 64]);
    let end = walk::<S>(log, from, until, |record, keys| {
        let subject = record.subject();
        if !record.is_own() && recent[subject as usize % 64].replace(subject) != Some(subject) {
            met.insert(subject);
        }
        keys.into_iter().for_each(|keys| sheet.add(subject, keys));
    })?;
    Ok((sheet, end))
}

/// Shows `each` the records from `from` on with their keys, and returns where it has stopped. Damage
/// that it has to pass stops the log.
#[inline]
pub(super) fn walk<S: Subjects>(
    log: &Log,
    mut from: Position,
    until: Until,
    mut each: impl FnMut(&Record<'_>, Option<Keys>),
) -> Result<Position> {
    let next = Position::start_of(from.segment() + 1);
    let end = if let Until::Position(end) = until { end.min(next) } else { next };
    while from < end {
        let guard = pin();
        for record in log.segments.walk(from, &guard).take(STRETCH_RECORDS) {
            let record = match record {
                Ok(record) => record,
                Err(_) if until == Until::Unreadable => return Ok(from),
                Err(error) => return Err(log.status().fail(&error)),
            };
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
    Ok(from)
}
