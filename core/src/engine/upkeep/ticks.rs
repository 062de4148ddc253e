//! The enqueues that the engine makes itself: the ticks of schedules, and dead letters that move to another queue.
//! They may wait for room in the log, which no alarm may, so they have their own duty.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::duty::{Duty, Next};
use crate::call::Stall;
use crate::clock::Millis;
use crate::engine::shared::Shared;
use crate::error::{Error, ErrorKind};
use crate::log::Demand;
use crate::queue::QueueState;
use crate::sync::notify::Notify;

/// A sleep notices neither a suspend nor a step of the wall clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(super) struct Ticks {
    /// When the next is due, as a wall time.
    due: Option<Millis>,
    /// The room that the last try at it has lacked.
    demand: Option<Demand>,
    /// The queue whose dead letters have their turn, and the room that they have lacked.
    outbound: Option<(Arc<QueueState>, Option<Demand>)>,
    /// Set while they wait, after a failure that may pass.
    retry: Option<Retry>,
}

#[derive(Clone, Copy)]
enum Retry {
    Wanted,
    At(Instant),
}

impl Ticks {
    pub(super) fn new(shared: &Shared) -> Self {
        shared.log.time.watch(&shared.schedules.changed);
        Self { due: shared.schedules.due(), demand: None, outbound: None, retry: None }
    }

    fn tick(&mut self, shared: &Shared) {
        let Shared { log, schedules, reclaimer, .. } = shared;
        if let Some(Err(error)) = self.demand.take().map(|demand| reclaimer.make_room(demand)) {
            schedules.refuse_first(error, log.time.wall_now());
        } else if let Err(Stall::Room(demand)) = schedules.tick(shared) {
            self.demand = Some(demand);
        }
        self.due = schedules.due();
    }

    fn route(&mut self, shared: &Shared) {
        let Some((queue, demand)) = self.outbound.take_if(|_| self.retry.is_none()) else { return };
        let no_room = demand.and_then(|demand| shared.reclaimer.make_room(demand).err());
        let is_full = |error: &Error| matches!(error.kind(), ErrorKind::Full | ErrorKind::TooLarge);
        if !no_room.as_ref().is_none_or(is_full) {
            return self.retry_later(shared, queue);
        }
        match shared.route_slice(&queue, no_room.as_ref()) {
            Err(Stall::Room(demand)) if no_room.is_none() => {
                self.outbound = Some((queue, Some(demand)))
            }
            // Not even their states have room.
            Err(Stall::Room(demand)) if shared.reclaimer.make_room(demand).is_err() => {
                self.retry_later(shared, queue)
            }
            Err(Stall::Yield | Stall::Room(_)) => queue.announce_outbound(),
            // The queue has been dropped, or the log has stopped.
            Ok(()) | Err(_) => {}
        }
    }

    fn retry_later(&mut self, shared: &Shared, queue: Arc<QueueState>) {
        if shared.log.check().is_ok() {
            (self.outbound, self.retry) = (Some((queue, None)), Some(Retry::Wanted));
        }
    }
}

impl Duty for Ticks {
    fn name(&self) -> &'static str {
        "leaseq-ticks"
    }

    fn wakeup<'a>(&self, shared: &'a Shared) -> &'a Notify {
        &shared.schedules.changed
    }

    fn next(&mut self, Shared { log, schedules, alarms, .. }: &Shared, now: Instant) -> Next {
        if schedules.changed.take() {
            self.due = schedules.due();
        }
        if self.outbound.is_none() {
            self.outbound = alarms.outbound.take().map(|queue| (queue, None));
        }
        let retry_at = match self.retry {
            Some(Retry::Wanted) => Some(now + LONGEST_SLEEP),
            Some(Retry::At(at)) if now < at => Some(at),
            _ => None,
        };
        self.retry = retry_at.map(Retry::At);
        match self.due.map(|due| due.since(log.time.wall_now())) {
            _ if self.demand.is_some() || matches!(self.outbound, Some((_, Some(_)))) => Next::Disk,
            _ if self.outbound.is_some() && retry_at.is_none() => Next::Quick,
            Some(left) if left.is_zero() => Next::Quick,
            left => {
                let tick_at = left.map(|left| now + left.min(LONGEST_SLEEP));
                Next::Idle(tick_at.into_iter().chain(retry_at).min())
            }
        }
    }

    fn step(&mut self, shared: &Shared, _: &mut dyn FnMut()) {
        self.tick(shared);
        self.route(shared);
    }

    fn is_behind(&self, _: &Shared) -> bool {
        false
    }
}
