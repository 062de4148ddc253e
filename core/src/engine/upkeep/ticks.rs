//! Storing the ticks of schedules. A tick may wait for room in the log, which no alarm may, so it has its own duty.

use std::time::{Duration, Instant};

use super::duty::{Duty, Next};
use crate::call::Stall;
use crate::clock::Millis;
use crate::engine::shared::Shared;
use crate::log::Demand;
use crate::sync::notify::Notify;

/// A sleep notices neither a suspend nor a step of the wall clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(super) struct Ticks {
    /// When the next is due, as a wall time.
    due: Option<Millis>,
    /// The room that the last try at it has lacked.
    demand: Option<Demand>,
}

impl Ticks {
    pub(super) fn new(shared: &Shared) -> Self {
        shared.log.time.watch(&shared.schedules.changed);
        Self { due: shared.schedules.due(), demand: None }
    }
}

impl Duty for Ticks {
    fn name(&self) -> &'static str {
        "leaseq-ticks"
    }

    fn wakeup<'a>(&self, shared: &'a Shared) -> &'a Notify {
        &shared.schedules.changed
    }

    fn next(&mut self, Shared { log, schedules, .. }: &Shared, now: Instant) -> Next {
        if schedules.changed.take() {
            self.due = schedules.due();
        }
        match self.due.map(|due| due.since(log.time.wall_now())) {
            _ if self.demand.is_some() => Next::Disk,
            Some(left) if left.is_zero() => Next::Quick,
            left => Next::Idle(left.map(|left| now + left.min(LONGEST_SLEEP))),
        }
    }

    fn step(&mut self, shared: &Shared, _: &mut dyn FnMut()) {
        let Shared { log, schedules, reclaimer, .. } = shared;
        if let Some(Err(error)) = self.demand.take().map(|demand| reclaimer.make_room(demand)) {
            schedules.refuse_first(error, log.time.wall_now());
        } else if let Err(Stall::Room(demand)) = schedules.tick(shared) {
            self.demand = Some(demand);
        }
        self.due = schedules.due();
    }

    fn is_behind(&self, _: &Shared) -> bool {
        false
    }
}
