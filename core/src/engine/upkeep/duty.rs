//! What the schedulers know of each kind of upkeep.

use std::time::{Duration, Instant};

use super::{alarms, flush, prepare, reclaim, ticks};
use crate::engine::shared::Shared;
use crate::error::{ErrorKind, Result};
use crate::sync::contain::contain;
use crate::sync::notify::Notify;

pub(super) trait Duty: Send {
    /// That of its thread.
    fn name(&self) -> &'static str;

    /// Notified when [`next`](Self::next) may have news. It takes the wake-up itself.
    fn wakeup<'a>(&self, shared: &'a Shared) -> &'a Notify;

    /// It never blocks.
    fn next(&mut self, shared: &Shared, now: Instant) -> Next;

    /// Does the step that `next` has just announced. A long one calls `rest` now and then.
    fn step(&mut self, shared: &Shared, rest: &mut dyn FnMut());

    /// Whether callers would soon have to wait if it rested.
    fn is_behind(&self, shared: &Shared) -> bool;

    /// How long its thread should poll for a wake-up before it sleeps.
    fn linger(&mut self) -> Duration {
        Duration::ZERO
    }

    /// Whether its next step would wait for a caller who is doing the same work.
    fn is_blocked(&self, _shared: &Shared) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// Some tens of microseconds in memory.
    Quick,
    /// It may sync, or make, rename or remove a file.
    Disk,
    /// Nothing, until a wake-up or this time.
    Idle(Option<Instant>),
}

pub(super) const COUNT: usize = 5;
/// Where [`all`] has the duty to flush.
pub(super) const FLUSH: usize = 1;

pub(super) fn all(shared: &Shared) -> [Box<dyn Duty>; COUNT] {
    [
        Box::new(prepare::Prepare::Stock),
        Box::new(flush::Flush::new(shared)),
        Box::new(reclaim::Reclaim::new(shared)),
        Box::new(alarms::Alarms::new(shared)),
        Box::new(ticks::Ticks::new(shared)),
    ]
}

/// Nobody waits for upkeep. The caller who needs what failed tries again, and gets the error.
pub(super) fn report<T: Default>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        if error.kind() != ErrorKind::Closed {
            contain(|| tracing::warn!(%error, "upkeep failed"));
        }
        T::default()
    })
}
