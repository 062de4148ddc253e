//! Syncing for async callers, and flushing what nobody waits for.

use std::time::{Duration, Instant};

use super::duty::{Duty, Next, report};
use crate::engine::shared::Shared;
use crate::log::Position;
use crate::sync::notify::Notify;
use crate::sync::shim::pin;

/// A flush of more than this is done in one go. Slices could not keep up with such writers.
const MOST_SLICED_BYTES: u64 = 128 << 20;

/// While tickets come this soon after a sync, as a busy server's do, the thread stays awake for the next. Waking it
/// can take a third as long as the sync.
const LINGER: Duration = Duration::from_micros(300);

pub(super) struct Flush {
    /// When the last flush or cut began.
    began_at: Instant,
    /// Where the next slice starts, while a flush is under way.
    next_slice: Option<Position>,
    /// The tail when that flush began.
    end: Position,
    has_tickets: bool,
    /// When the last sync for tickets ended, and whether its ticket had come within [`LINGER`] of the one before.
    served: Option<(Instant, bool)>,
}

impl Flush {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            began_at: shared.log.time.instant(),
            next_slice: None,
            end: Position::default(),
            has_tickets: false,
            served: None,
        }
    }
}

impl Duty for Flush {
    fn name(&self) -> &'static str {
        "leaseq-sync"
    }

    fn wakeup<'a>(&self, shared: &'a Shared) -> &'a Notify {
        &shared.log.status().sync_wanted
    }

    fn next(&mut self, shared: &Shared, now: Instant) -> Next {
        self.has_tickets |= self.wakeup(shared).take() && shared.log.has_tickets();
        // A cut serves as the flush, and writes no garbage.
        self.began_at = shared
            .reclaimer
            .last_cut()
            .map_or(self.began_at, |cut| cut.began_at.max(self.began_at));
        let due_at = self.began_at + shared.settings.flush_interval;
        if now >= due_at && self.next_slice.is_none() {
            (self.began_at, self.next_slice) = (now, Some(Position::default()));
            self.end = shared.log.segments.tail(&pin());
        }
        if self.has_tickets || self.next_slice.is_some() {
            Next::Disk
        } else {
            Next::Idle(Some(due_at))
        }
    }

    fn step(&mut self, shared: &Shared, _: &mut dyn FnMut()) {
        let log = &*shared.log;
        if std::mem::take(&mut self.has_tickets) {
            let was_prompt = self.served.is_some_and(|(at, _)| at.elapsed() < LINGER);
            report(log.serve_tickets());
            self.served = Some((Instant::now(), was_prompt));
        }
        let Some(from) = self.next_slice.take() else { return };
        if log.segments.bytes_from(from.max(log.prefix.synced())) <= MOST_SLICED_BYTES {
            // Slices stop at `end`, so that the flush ends however slow the disk is.
            self.next_slice =
                report(log.prefix.sync_ahead(&log.segments, from)).filter(|&to| to <= self.end);
        }
        if self.next_slice.is_none() {
            report(log.flush());
        }
    }

    fn linger(&mut self) -> Duration {
        let served = self.served.filter(|&(_, was_prompt)| was_prompt);
        served.map_or(Duration::ZERO, |(at, _)| LINGER.saturating_sub(at.elapsed()))
    }

    /// Each step waits for the disk, which is rest enough.
    fn is_behind(&self, _: &Shared) -> bool {
        true
    }
}
