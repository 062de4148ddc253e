//! Reclaiming disk space, oldest segment first.
//!
//! A cursor follows the tail at a distance, stepping over records that nothing needs. Whatever is
//! behind it can be deleted. At a record that is still needed it either waits or carries the record
//! forward, depending on how much garbage lies beyond.

use std::collections::HashMap;
use std::sync::Arc;

use super::shared::Shared;
use crate::error::{ErrorKind, Result};
use crate::log::{Log, Position, Record, framed};
use crate::queue::{DeadRange, Footprint, QueueState, Stall, Step, record};
use crate::sync::shim::{Guard, pin};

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

pub(super) struct Cleaner {
    /// Nothing before it is needed.
    cursor: Position,
    /// The length of the log past the cursor when the last round ended.
    last_span_bytes: u64,
}

impl Cleaner {
    pub(super) fn new(log: &Log) -> Self {
        Self { cursor: log.head(), last_span_bytes: 0 }
    }
}

/// One pass of the cursor.
struct Round<'a> {
    shared: &'a Shared,
    urgency: Urgency,
    cursor: &'a mut Position,
    start_span_bytes: u64,
    last_span_bytes: u64,
    queues: HashMap<u32, Option<Subject>>,
    /// The queue last asked, which the next record most likely belongs to as well.
    recent: Option<(u32, Option<Subject>)>,
    /// Once copying has been found worthwhile: the span at which it stops being so.
    goal_bytes: Option<u64>,
    /// How much has been carried since segments were last deleted.
    carried_bytes: u64,
}

struct Subject {
    queue: Arc<QueueState>,
    dead: DeadRange,
}

impl Shared {
    /// Deletes the segments that are free, or are worth freeing. Blocks.
    pub(super) fn reclaim(&self, urgency: Urgency) -> Result<()> {
        let mut cleaner = self.cleaner.lock();
        self.log.check()?;
        if urgency == Urgency::Full {
            self.tidy()?;
        }
        let end = self.log.published()?.segment();
        let round = Round {
            shared: self,
            urgency,
            start_span_bytes: self.log.bytes_from(cleaner.cursor),
            last_span_bytes: cleaner.last_span_bytes,
            cursor: &mut cleaner.cursor,
            queues: HashMap::new(),
            recent: None,
            goal_bytes: None,
            carried_bytes: 0,
        };
        round.run(end)?;
        cleaner.last_span_bytes = self.log.bytes_from(cleaner.cursor);
        (cleaner.cursor.segment()..end).try_for_each(|number| self.log.cut_after_end(number))
    }

    /// Applies what time has brought to queues that nobody calls, which may free their records.
    pub(super) fn tidy(&self) -> Result<()> {
        let tidy = |queue: &Arc<QueueState>| self.attempt(|| queue.tidy().map(|()| true)).map(drop);
        self.catalog.all().iter().try_for_each(tidy)
    }

    /// Runs a step of reclaiming, which cannot wait for reclaiming to make it room. False if it has to
    /// be left for later.
    fn attempt(&self, mut step: impl FnMut() -> Step<bool>) -> Result<bool> {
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
                ErrorKind::NoQueue => Ok(true),
                ErrorKind::Full => Ok(false),
                _ => Err(failure),
            };
        }
    }
}

impl Round<'_> {
    fn run(mut self, end: u64) -> Result<()> {
        let log = &self.shared.log;
        while self.cursor.segment() < end && self.clear_segment()? {
            // Copies take room, so a long compaction gives room back as it goes.
            if self.carried_bytes > u64::from(log.config.segment_bytes) / 8 && !self.delete()? {
                return Ok(());
            }
            self.goal_bytes = self.goal_bytes.filter(|&goal| log.bytes_from(*self.cursor) > goal);
        }
        self.delete().map(drop)
    }

    fn delete(&mut self) -> Result<bool> {
        self.carried_bytes = 0;
        self.shared.log.delete_before(self.cursor.segment())
    }

    /// Moves the cursor to the next segment. False if it had to stop before.
    fn clear_segment(&mut self) -> Result<bool> {
        let (log, number) = (&*self.shared.log, self.cursor.segment());
        // Declarations and windows are small, and would otherwise hold every segment back.
        let mut allowance_bytes = log.config.segment_bytes as usize / 64 + 512;
        let mut guard = pin();
        for steps in 1_usize.. {
            let (record, next) =
                log.step(*self.cursor, &guard).map_err(|error| log.fail(&error))?;
            if let Some(queue) = self.queue_that_needs(&record, &guard) {
                let bytes = framed(record.body().len());
                let rest_bytes = allowance_bytes.checked_sub(bytes);
                match rest_bytes.filter(|_| !record::is_message(record.kind())) {
                    Some(rest_bytes) => allowance_bytes = rest_bytes,
                    None if self.is_worth_copying() => {}
                    None => return Ok(false),
                }
                if !self.shared.attempt(|| queue.carry(&record, &guard))? {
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

    #[inline]
    fn queue_that_needs(&mut self, record: &Record<'_>, guard: &Guard) -> Option<Arc<QueueState>> {
        if !record::may_be_live(record.kind()) {
            return None;
        }
        let number = record.subject();
        if let Some((other, subject)) = self.recent.take_if(|recent| recent.0 != number) {
            self.queues.insert(other, subject);
        }
        let (_, subject) = self.recent.get_or_insert_with(|| {
            let look_up = || {
                let queue = self.shared.catalog.numbered(number)?;
                Some(Subject { queue, dead: DeadRange::default() })
            };
            (number, self.queues.remove(&number).unwrap_or_else(look_up))
        });
        let Subject { queue, dead } = subject.as_mut()?;
        queue.needs(record, dead, guard).then(|| queue.clone())
    }

    fn is_worth_copying(&mut self) -> bool {
        if self.goal_bytes.is_none() {
            self.goal_bytes = self.goal();
        }
        self.goal_bytes.is_some()
    }

    /// The span to compact the log down to, if it is long enough to compact.
    fn goal(&self) -> Option<u64> {
        let log = &self.shared.log;
        let segment_bytes = u64::from(log.config.segment_bytes);
        let span_bytes = log.bytes_from(*self.cursor);
        let grown_bytes = self.start_span_bytes.saturating_sub(self.last_span_bytes);
        let is_draining = self.start_span_bytes.saturating_sub(span_bytes) > grown_bytes / 2;
        if span_bytes <= segment_bytes || is_draining && self.urgency == Urgency::Routine {
            return None;
        }
        let footprints = self.shared.catalog.all().into_iter().map(|queue| queue.footprint());
        let (live_bytes, messages) = footprints
            .fold((0, 0), |sum, Footprint { bytes, messages }| (sum.0 + bytes, sum.1 + messages));
        let (start_bytes, goal_bytes) = match self.urgency {
            Urgency::Routine => (2 * live_bytes + 2 * segment_bytes, live_bytes + live_bytes / 2),
            Urgency::Full => {
                let least_bytes = live_bytes + messages * SETTLING_BYTES;
                (least_bytes + 2 * segment_bytes, least_bytes + segment_bytes)
            }
        };
        (span_bytes > start_bytes).then_some(goal_bytes)
    }
}
