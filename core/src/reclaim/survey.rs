//! Noting the keys of new records and whose they are, in slices. A record is read once at most, and not at
//! all if a [`glance`] finds its segment dead.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use super::glance::{Glance, glance};
use super::inventory::Inventory;
use super::sheet::Sheet;
use super::subject::Subjects;
use super::walk::{Stop, keys, stretch, walk};
use crate::error::Result;
use crate::log::{Log, Position};
use crate::sync::shim::pin;

/// How far a survey goes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// Through the segments that have ended. It stops at a young one with live messages, which may soon be dead.
    Ended,
    /// To the end of the published prefix.
    Tail,
}

pub(super) struct Survey {
    /// See K1, which holds once the survey is over.
    pub(super) cursor: Position,
    /// Kept segments whose shares were lost to damage.
    unlisted: Vec<u64>,
    /// Of the survey that is under way, with the position at which it ends.
    goal: Option<(Reach, Position)>,
    /// The keys of the cursor's segment that are not yet in the inventory.
    sheet: Sheet,
    met: BTreeSet<u32>,
    /// Whether a glance at the cursor's segment has not been enough.
    is_reading: bool,
    /// The tail at the last round of tidying.
    tail_at_round: Position,
    /// The segments before this had ended by the round before that one, and are no longer young.
    young_from: u64,
}

impl Survey {
    pub(super) fn new(cursor: Position, unlisted: Vec<u64>) -> Self {
        let (goal, sheet, met, is_reading, tail_at_round, young_from) = Default::default();
        Self { cursor, unlisted, goal, sheet, met, is_reading, tail_at_round, young_from }
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.goal.is_some()
    }

    /// Begins a survey, or has the one that is under way go further.
    pub(super) fn begin(&mut self, log: &Log, reach: Reach) {
        let end = match reach {
            Reach::Ended => Position::start_of(log.segments.active_number()),
            Reach::Tail => log.segments.tail(&pin()),
        };
        self.goal = self.goal.max(Some((reach, end)));
        self.is_reading &= reach == Reach::Ended;
    }

    /// Begins the survey for a round of tidying, which must meet every subject that has changed. While writers
    /// are at work their marks say which those are, so it need go no further than `least_reach`.
    pub(super) fn begin_round(&mut self, log: &Log, least_reach: Reach) {
        let guard = pin();
        let tail = log.segments.tail(&guard);
        let before = replace(&mut self.tail_at_round, tail);
        self.young_from = before.segment();
        let numbers = self.cursor.segment()..=log.segments.active_number();
        let mut unseen = numbers.filter_map(|number| log.segments.get(number, &guard));
        let is_marked = before != tail
            && unseen.all(|segment| {
                self.met.extend(segment.marks.subjects().map(|(subject, _)| subject));
                !segment.marks.has_overflowed()
            });
        self.begin(log, if is_marked { least_reach } else { Reach::Tail });
    }

    /// Does a slice. After the last it returns the subjects that the survey has met.
    pub(super) fn step<S: Subjects>(
        &mut self,
        log: &Log,
        subjects: &S,
        inventory: &mut Inventory,
    ) -> Result<Option<BTreeSet<u32>>> {
        if let Some(&number) = self.unlisted.last() {
            let mut sheet = Sheet::default();
            walk::<S>(log, number, &mut || {}, |record, keys| {
                self.met.extend((!record.is_own()).then(|| record.subject()));
                keys.into_iter().for_each(|keys| sheet.add(record.subject(), keys));
            })?;
            sheet.into_shares(number).for_each(|(subject, share)| inventory.add(subject, share));
            self.unlisted.pop();
            return Ok(None);
        }
        let number = self.cursor.segment();
        let has_moved = match self.goal {
            Some((reach, end)) if self.cursor < end => self.advance(log, subjects, reach, end)?,
            _ => false,
        };
        if has_moved && self.cursor.segment() == number {
            return Ok(None);
        }
        // A stretch may end inside a batch, but a segment and a survey do not.
        log.prefix.raise_published(self.cursor);
        let shares = take(&mut self.sheet).into_shares(number);
        shares.for_each(|(subject, share)| inventory.add_newest(subject, share));
        self.is_reading = false;
        self.goal = self.goal.filter(|_| has_moved);
        Ok((!has_moved).then(|| take(&mut self.met)))
    }

    /// False if the cursor stays where it is for now.
    fn advance<S: Subjects>(
        &mut self,
        log: &Log,
        subjects: &S,
        reach: Reach,
        end: Position,
    ) -> Result<bool> {
        let number = self.cursor.segment();
        if !self.is_reading {
            let has_ended = number < log.segments.active_number();
            match if has_ended { glance(log, subjects, number)? } else { Glance::Unknown } {
                Glance::Dead { subjects, positions } if self.read_only::<S>(log, &positions)? => {
                    self.met.extend(subjects);
                    self.cursor = Position::start_of(number + 1);
                    return Ok(true);
                }
                Glance::Alive if reach == Reach::Ended && self.can_wait(log) => return Ok(false),
                _ => self.is_reading = true,
            }
            log.segments.get(number, &pin()).inspect(|it| log.prefix.close_side_chunk(it));
        }
        let Stop::Unreadable(position) = self.read::<S>(log, end)? else { return Ok(true) };
        // A writer is in mid-append there, or has just finished, or the record is damaged.
        log.prefix.raise_published(position);
        if log.published()? <= position {
            return Ok(false);
        }
        match self.read::<S>(log, end)? {
            Stop::Unreadable(again) if again == position => Err(log.fail_at(position)),
            _ => Ok(true),
        }
    }

    fn read<S: Subjects>(&mut self, log: &Log, end: Position) -> Result<Stop> {
        let mut recent = [None; 64];
        let stop = stretch::<S>(log, self.cursor, end, |record, keys| {
            let subject = record.subject();
            if !record.is_own() && recent[subject as usize % 64].replace(subject) != Some(subject) {
                self.met.insert(subject);
            }
            keys.into_iter().for_each(|keys| self.sheet.add(subject, keys));
        })?;
        let (Stop::At(position) | Stop::Unreadable(position)) = stop;
        self.cursor = position;
        Ok(stop)
    }

    /// Notes the keys of the records at `positions` that the cursor has not passed. False, with none noted, if one
    /// is unreadable, as the member of a batch that was given up may be.
    fn read_only<S: Subjects>(&mut self, log: &Log, positions: &[Position]) -> Result<bool> {
        let (guard, positions) = (pin(), positions.iter().filter(|&&at| at >= self.cursor));
        let records: Option<Vec<_>> =
            positions.map(|&at| log.read_unverified(at, &guard)).collect();
        for record in records.iter().flatten() {
            keys::<S>(log, record)?.inspect(|&keys| self.sheet.add(record.subject(), keys));
        }
        Ok(records.is_some())
    }

    /// The subjects of the segments that the survey has left for later, as far as their marks are complete, and
    /// where that ends.
    pub(super) fn marked(&self, log: &Log) -> (Vec<u32>, Position) {
        let (published, guard) = (log.prefix.published_unread(&log.segments), pin());
        let (mut subjects, mut end) = (Vec::new(), self.cursor);
        while end.segment() < published.segment()
            && let Some(segment) = log.segments.get(end.segment(), &guard)
            && !segment.marks.has_overflowed()
        {
            subjects.extend(segment.marks.subjects().map(|(subject, _)| subject));
            end = Position::start_of(end.segment() + 1);
        }
        (subjects, end)
    }

    fn can_wait(&self, log: &Log) -> bool {
        self.cursor.segment() >= self.young_from
            && self.unseen_bytes(log) <= log.space.patience_bytes()
    }

    /// The size of the segments that have ended, from the cursor on.
    pub(super) fn unseen_bytes(&self, log: &Log) -> u64 {
        let active = Position::start_of(log.segments.active_number());
        log.segments.bytes_from(self.cursor).saturating_sub(log.segments.bytes_from(active))
    }
}
