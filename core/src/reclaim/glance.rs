//! Telling from a segment's marks, without reading it, that none of its messages is alive.

use std::ops::Range;

use super::keys::{Family, Page};
use super::subject::{Outcome, SLICE_PAGES, Subject, Subjects, finish};
use crate::error::Result;
use crate::log::{Log, Position};
use crate::sync::shim::{MODEL, pin, yield_now};

/// How often the processor is given to a writer who may have been preempted in the segment.
const YIELDS: usize = if MODEL { 0 } else { 8 };

pub(super) enum Glance {
    /// It is wholly published, and no marked key is alive. These subjects have records in it, of which only those
    /// at `positions` may be needed.
    Dead { subjects: Vec<u32>, positions: Vec<Position> },
    /// A marked key is alive.
    Alive,
    /// Only reading it can tell.
    Unknown,
}

/// For a segment that has ended.
pub(super) fn glance(log: &Log, subjects: &impl Subjects, number: u64) -> Result<Glance> {
    // First, since the marks are complete only then.
    let is_published = || log.prefix.published_unread(&log.segments).segment() > number;
    let is_published =
        is_published() || std::iter::repeat_with(yield_now).take(YIELDS).any(|()| is_published());
    let guard = pin();
    let Some(segment) = log.segments.get(number, &guard).filter(|it| !it.marks.has_overflowed())
    else {
        return Ok(Glance::Unknown);
    };
    let marked: Vec<_> = segment.marks.subjects().collect();
    let positions = segment.marks.offsets().map(|offset| Position::new(number, offset)).collect();
    // The lease of one very old message makes a range so wide that reading is cheaper.
    let most_keys = u64::from(segment.size() / 8).max(4096);
    drop(guard);
    for (subject, keys) in marked.iter().filter(|(_, keys)| !keys.is_empty()) {
        if keys.end - keys.start > most_keys {
            return Ok(Glance::Unknown);
        }
        if subjects.numbered(*subject).map_or(Ok(false), |it| has_any(log, &*it, keys.clone()))? {
            return Ok(Glance::Alive);
        }
    }
    let subjects = marked.into_iter().map(|(subject, _)| subject).collect();
    Ok(if is_published { Glance::Dead { subjects, positions } } else { Glance::Unknown })
}

/// The newest keys are the likeliest to be alive, so it asks for those first.
fn has_any(log: &Log, subject: &dyn Subject, keys: Range<u64>) -> Result<bool> {
    let keys = keys.start..keys.end.min(subject.next_key());
    let mut numbers = (keys.start / 64..keys.end.div_ceil(64)).rev();
    let mut pages = Vec::with_capacity(SLICE_PAGES);
    loop {
        pages.clear();
        pages.extend(numbers.by_ref().take(SLICE_PAGES).map(|number| Page::within(number, &keys)));
        if pages.is_empty() {
            return Ok(false);
        }
        if let Outcome::Dropped = finish(log, || subject.retain(Family::Numbered, &mut pages))? {
            return Ok(false);
        }
        if pages.iter().any(|page| page.bits != 0) {
            return Ok(true);
        }
    }
}
