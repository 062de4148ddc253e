//! Reading the records of a segment with their keys, a stretch at a time.

use super::keys::{Keys, Need};
use super::subject::Subjects;
use crate::error::Result;
use crate::log::{Log, Position, Record};
use crate::sync::shim::pin;

/// How far a walk goes under one pin: some tens of microseconds.
const STRETCH_RECORDS: usize = 4096;

#[cfg(test)]
thread_local! {
    pub(crate) static READ_RECORDS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Where a stretch has ended.
pub(super) enum Stop {
    At(Position),
    /// At a record that is unpublished, or damaged.
    Unreadable(Position),
}

/// Shows `each` all records of a segment that is wholly published, and calls `rest` between stretches. Damage
/// stops the log.
#[inline]
pub(super) fn walk<S: Subjects>(
    log: &Log,
    number: u64,
    rest: &mut dyn FnMut(),
    mut each: impl FnMut(&Record<'_>, Option<Keys>),
) -> Result<()> {
    let (mut from, end) = (Position::start_of(number), Position::start_of(number + 1));
    while from < end {
        from = match stretch::<S>(log, from, end, &mut each)? {
            Stop::At(next) => next,
            Stop::Unreadable(position) => return Err(log.fail_at(position)),
        };
        rest();
    }
    Ok(())
}

/// Shows `each` some of the records from `from` on that lie before `end`, and in the same segment.
#[inline]
pub(super) fn stretch<S: Subjects>(
    log: &Log,
    mut from: Position,
    end: Position,
    mut each: impl FnMut(&Record<'_>, Option<Keys>),
) -> Result<Stop> {
    let guard = pin();
    for record in log.segments.walk(from, &guard).take(STRETCH_RECORDS) {
        let Ok(record) = record else { return Ok(Stop::Unreadable(from)) };
        #[cfg(test)]
        READ_RECORDS.set(READ_RECORDS.get() + 1);
        each(&record, keys::<S>(log, &record)?);
        from = record.after();
        if from >= end {
            break;
        }
    }
    Ok(Stop::At(from))
}

/// Damage stops the log.
#[inline(always)]
pub(super) fn keys<S: Subjects>(log: &Log, record: &Record<'_>) -> Result<Option<Keys>> {
    match S::need(record) {
        Need::Never => Ok(None),
        Need::While(keys) => Ok(Some(keys)),
        Need::Unknown => Err(log.fail_at(record.position())),
    }
}
