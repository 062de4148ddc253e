//! Reclaiming disk space, oldest segment first.
//!
//! A cursor follows the tail at a distance, stepping over records that nothing needs. Whatever is
//! behind it can be deleted. At a record that is still needed it either waits or carries the record
//! forward, depending on how much garbage lies beyond.

use std::collections::HashMap;

use super::shared::Shared;
use super::subject::{self, Subject};
use crate::error::{ErrorKind, Result};
use crate::log::{Log, Position, framed};
use crate::queue::{Footprint, Stall, Step};
use crate::sync::shim::pin;

/// A plain backlog that is drained as fast as it is filled has the records of a lease and an ack for
/// each message. This is what they add to a footprint's own margin, and is no reason to copy.
const SETTLING_BYTES: u64 = 56;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// Keep the log within twice its live bytes and a few segments.
    Routine,
    /// A caller has been refused space, and any segment that can be won is worth the copying.
    Full,
}

impl Urgency {
    /// The length of the log from `cursor` on. As a rule a tiny segment counts for more, since it costs a
    /// mapping. A full log can make no other kind, and would be copied again and again.
    fn span_bytes(self, log: &Log, cursor: Position) -> u64 {
        log.bytes_from(cursor, if self == Self::Full { 0 } else { log.config.segment_bytes / 64 })
    }
}

pub(super) struct Cleaner {
    /// Nothing before it is needed.
    cursor: Position,
    /// The length of the log past the cursor when the last round ended.
    last_span_bytes: u64,
    /// By how much the last compaction of a full log missed its goal, having copied everything. Without
    /// it, the next refused call would copy everything again for nothing.
    stubborn_bytes: u64,
}

impl Cleaner {
    pub(super) fn new(log: &Log) -> Self {
        Self { cursor: log.head(), last_span_bytes: 0, stubborn_bytes: 0 }
    }
}

/// One pass of the cursor.
struct Round<'a> {
    shared: &'a Shared,
    urgency: Urgency,
    cursor: &'a mut Position,
    start_span_bytes: u64,
    last_span_bytes: u64,
    stubborn_bytes: &'a mut u64,
    /// Once copying has been found worthwhile: the span at which it stops being so.
    goal_bytes: Option<u64>,
    /// How much has been carried since segments were last deleted.
    carried_bytes: u64,
}

/// The subjects that one round has met. `None` stands for one that has been dropped.
#[derive(Default)]
struct Subjects {
    others: HashMap<u32, Option<Subject>>,
    /// The one last asked, which the next record most likely belongs to as well.
    recent: Option<(u32, Option<Subject>)>,
}

/// The most by which retries make a message outgrow its record. Its states take up to 104 bytes before
/// they count as garbage. Its copy then takes 96 more, while those states still wait for the cursor.
const STATE_BYTES: u64 = 200;

impl Shared {
    /// Sizes the reserve for the messages that are held, and has the next segment ready. Blocks.
    pub(super) fn prepare(&self) -> Result<()> {
        self.count_messages();
        self.log.prepare()
    }

    /// Tells the log what its reserve has to cover when it next grows.
    pub(super) fn count_messages(&self) {
        self.log.expect_settling(self.footprint().messages * STATE_BYTES);
    }

    /// Deletes the segments that are free, or are worth freeing. Blocks.
    pub(super) fn reclaim(&self, urgency: Urgency) -> Result<()> {
        let cleaner = &mut *self.cleaner.lock();
        self.log.check()?;
        if urgency == Urgency::Full {
            self.log.await_readers();
            self.tidy()?;
            self.log.seal_if_spent(self.footprint().bytes);
        }
        let end = self.log.published()?.segment();
        let round = Round {
            shared: self,
            urgency,
            start_span_bytes: urgency.span_bytes(&self.log, cleaner.cursor),
            last_span_bytes: cleaner.last_span_bytes,
            stubborn_bytes: &mut cleaner.stubborn_bytes,
            cursor: &mut cleaner.cursor,
            goal_bytes: None,
            carried_bytes: 0,
        };
        round.run(end)?;
        cleaner.last_span_bytes = Urgency::Routine.span_bytes(&self.log, cleaner.cursor);
        (cleaner.cursor.segment()..end).try_for_each(|number| self.log.cut_after_end(number))
    }

    /// Applies what time has brought to subjects that nobody calls, which may free their records.
    pub(super) fn tidy(&self) -> Result<()> {
        for queue in self.catalog.all() {
            self.attempt(|| queue.tidy().map(|()| true))?;
        }
        for stream in self.catalog.streams() {
            self.attempt(|| stream.tidy().map(|()| true))?;
        }
        Ok(())
    }

    /// Runs a step of reclaiming, which cannot wait for reclaiming to make it room. False if it has to
    /// be left for later.
    pub(super) fn attempt(&self, mut step: impl FnMut() -> Step<bool>) -> Result<bool> {
        loop {
            let failure = match step() {
                Ok(is_done) => return Ok(is_done),
                Err(Stall::Room(demand)) => {
                    match self.log.grow(demand.bytes).or_else(|_| self.log.dip(demand)) {
                        Ok(()) => continue,
                        Err(error) => error,
                    }
                }
                Err(stall) => stall.into_error(),
            };
            return match failure.kind() {
                ErrorKind::NoQueue | ErrorKind::NoStream => Ok(true),
                ErrorKind::Full => Ok(false),
                _ => Err(failure),
            };
        }
    }
}

impl Round<'_> {
    fn run(mut self, end: u64) -> Result<()> {
        let log = &self.shared.log;
        let mut subjects = Subjects::default();
        while self.cursor.segment() < end && self.clear_segment(&mut subjects)? {
            // Copies take room, so a long compaction gives room back as it goes.
            if self.carried_bytes > 0
                && self.carried_bytes > log.largest_segment_bytes() / 8
                && !self.delete()?
            {
                return Ok(());
            }
            self.goal_bytes =
                self.goal_bytes.filter(|&goal| self.urgency.span_bytes(log, *self.cursor) > goal);
        }
        if let Some(goal_bytes) = self.goal_bytes.filter(|_| self.cursor.segment() >= end) {
            *self.stubborn_bytes +=
                self.urgency.span_bytes(log, *self.cursor).saturating_sub(goal_bytes);
        }
        self.delete().map(drop)
    }

    fn delete(&mut self) -> Result<bool> {
        self.carried_bytes = 0;
        let (log, head) = (&self.shared.log, self.cursor.segment());
        let frees_blocks = head > log.head().segment();
        let is_deleted = log.delete_before(head)?;
        if frees_blocks && self.urgency == Urgency::Full {
            log.await_readers();
        }
        Ok(is_deleted)
    }

    /// Moves the cursor to the next segment. False if it had to stop before.
    fn clear_segment(&mut self, subjects: &mut Subjects) -> Result<bool> {
        let (log, number) = (&*self.shared.log, self.cursor.segment());
        // Declarations, positions and windows are small, and would otherwise hold every segment back.
        let mut allowance_bytes = log.config.segment_bytes as usize / 64 + 512;
        let mut guard = pin();
        for steps in 1_usize.. {
            let (record, next) =
                log.step(*self.cursor, &guard).map_err(|error| log.fail(&error))?;
            if subject::may_be_live(record.kind())
                && let Some(subject) = subjects.get(self.shared, record.subject())?
                && subject.needs(&record, &guard)
            {
                let bytes = framed(record.body().len());
                let rest_bytes = allowance_bytes.checked_sub(bytes);
                match rest_bytes.filter(|_| !subject::is_bulk(record.kind())) {
                    Some(rest_bytes) => allowance_bytes = rest_bytes,
                    None if self.is_worth_copying() => {}
                    None => return Ok(false),
                }
                if !self.shared.attempt(|| subject.carry(&record, &guard))? {
                    return Ok(false);
                }
                self.carried_bytes += bytes as u64;
            }
            *self.cursor = next;
            if next.segment() != number {
                break;
            }
            if steps.is_multiple_of(4096) {
                guard.repin();
            }
        }
        Ok(true)
    }

    fn is_worth_copying(&mut self) -> bool {
        if self.goal_bytes.is_none() {
            self.goal_bytes = self.goal();
        }
        self.goal_bytes.is_some()
    }

    /// The span to compact the log down to, if it is long enough to compact.
    fn goal(&mut self) -> Option<u64> {
        let log = &self.shared.log;
        let segment_bytes = u64::from(log.config.segment_bytes);
        let span_bytes = self.urgency.span_bytes(log, *self.cursor);
        let grown_bytes = self.start_span_bytes.saturating_sub(self.last_span_bytes);
        let is_draining = self.start_span_bytes.saturating_sub(span_bytes) > grown_bytes / 2;
        if self.urgency == Urgency::Routine && (is_draining || span_bytes <= segment_bytes) {
            return None;
        }
        let Footprint { bytes: live_bytes, plain_messages, .. } = self.shared.footprint();
        let (start_bytes, goal_bytes) = match self.urgency {
            Urgency::Routine => (2 * live_bytes + 2 * segment_bytes, live_bytes + live_bytes / 2),
            Urgency::Full => {
                *self.stubborn_bytes = (*self.stubborn_bytes).min(live_bytes / 8);
                let least_bytes =
                    live_bytes + plain_messages * SETTLING_BYTES + *self.stubborn_bytes;
                let gain_bytes = (log.largest_segment_bytes() / 2).max(live_bytes / 64);
                (least_bytes + gain_bytes, least_bytes + gain_bytes / 2)
            }
        };
        (span_bytes > start_bytes).then_some(goal_bytes)
    }
}

impl Subjects {
    #[inline]
    fn get(&mut self, shared: &Shared, number: u32) -> Result<Option<&mut Subject>> {
        if self.recent.as_ref().is_none_or(|recent| recent.0 != number) {
            let known = self.others.remove(&number);
            let subject = known.map_or_else(|| Subject::numbered(shared, number), Ok)?;
            self.others.extend(self.recent.replace((number, subject)));
        }
        Ok(self.recent.as_mut().and_then(|recent| recent.1.as_mut()))
    }
}
