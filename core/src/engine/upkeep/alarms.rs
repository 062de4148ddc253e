//! Waking sleepers when a lease lapses or a delay ends, and storing the ticks of schedules.

use std::time::Instant;

use super::duty::{Duty, Next};
use crate::call::Stall;
use crate::clock::Millis;
use crate::engine::shared::Shared;
use crate::log::Demand;
use crate::queue::serve_alarms;
use crate::sync::notify::Notify;

pub(super) struct Alarms {
    /// When the first is due.
    first: Option<Millis>,
    /// When the next tick is due, as a wall time.
    tick_at: Option<Millis>,
    /// The room that the last try at that tick has lacked.
    demand: Option<Demand>,
}

impl Alarms {
    pub(super) fn new(shared: &Shared) -> Self {
        shared.log.time.watch(&shared.alarms.changed);
        Self { first: Some(Millis(0)), tick_at: None, demand: None }
    }
}

impl Duty for Alarms {
    fn name(&self) -> &'static str {
        "leaseq-alarms"
    }

    fn wakeup<'a>(&self, shared: &'a Shared) -> &'a Notify {
        &shared.alarms.changed
    }

    fn next(&mut self, shared: &Shared, _: Instant) -> Next {
        if shared.alarms.changed.take() {
            self.first = Some(Millis(0));
        }
        let (time, mut first) = (&shared.log.time, self.first);
        if let Some(tick_at) = self.tick_at.filter(|_| self.demand.is_none()) {
            let left_ms = tick_at.0.saturating_sub(time.wall_now().0);
            first = Some(first.unwrap_or(Millis::NEVER).min(time.now().millis().plus(left_ms)));
        }
        match first {
            Some(first) if first <= time.now().millis() => Next::Quick,
            _ if self.demand.is_some() => Next::Disk,
            first => Next::Idle(first.and_then(|first| time.instant_of(first))),
        }
    }

    fn step(&mut self, shared: &Shared, _: &mut dyn FnMut()) {
        let (Shared { log, schedules, .. }, now) = (shared, shared.log.time.now().millis());
        // Only with no alarm due has `next` announced a step that may wait for the disk.
        if self.first.is_none_or(|first| first > now)
            && let Some(demand) = self.demand.take()
            && let Err(error) = shared.reclaimer.make_room(demand)
        {
            schedules.refuse_first(error, log.time.wall_now());
        }
        self.first = serve_alarms(&shared.alarms, now);
        if self.demand.is_none()
            && let Err(Stall::Room(demand)) = schedules.tick(shared)
        {
            self.demand = Some(demand);
        }
        self.tick_at = schedules.due();
    }

    /// Somebody waits for each alarm.
    fn is_behind(&self, _: &Shared) -> bool {
        true
    }
}
