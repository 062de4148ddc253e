//! Running a call to its end, blocking or async. Every public call is a thin door to one of these two.

use std::time::{Duration, Instant};

use super::step::{Done, Stall, Step};
use crate::clock::Millis;
use crate::error::Result;
use crate::log::{Demand, Log, Ticket};
use crate::sync::line::{Line, Place, Room};
use crate::sync::shim::Backoff;
use crate::sync::signal::{Signal, Sleeper};
use crate::sync::wait;

/// A timer that is set while it sleeps is late by the longer of these at most.
const NAP: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_millis(10);

/// What a call needs from the engine.
pub(crate) trait Host {
    fn log(&self) -> &Log;
    /// Blocks until an allocation for `demand` is worth another try.
    fn make_room(&self, demand: Demand) -> Result<()>;
    fn make_room_async(&self, demand: Demand) -> impl Future<Output = Result<()>> + Send;

    /// Whether no thread would wake a sleeper for a timer.
    fn has_no_threads(&self) -> bool {
        false
    }

    /// Does upkeep that the program was to run and has forgotten. It may block.
    fn keep_up(&self) {}

    /// Has another thread do that.
    fn keep_up_elsewhere(&self) {}

    /// Has another thread do the syncs that tickets have asked for.
    fn sync_elsewhere(&self) {
        self.log().status().sync_wanted.notify();
    }
}

/// A queue or a set of them, as a call that has to wait sees it.
pub(crate) trait Waitable: Sync {
    /// Where to wait for a message.
    fn deliverable(&self) -> &Signal;
    /// Where to wait for room under a cap, if it takes enqueues.
    fn producers(&self) -> Option<&Line> {
        None
    }
    /// Wakes one producer, if one fits into the room that is left. Follows each woken producer's try.
    fn hand_on_room(&self) {}
    /// Has the sleepers woken when the next timer is due. Follows each sleeper's arrival.
    fn set_alarm(&self) {}
    /// No timer is earlier.
    fn next_timer(&self) -> Millis;
}

/// How long a call may wait for a message, or for room under a cap.
#[derive(Clone, Copy)]
pub(crate) struct WaitLimit<'q> {
    queue: Option<&'q dyn Waitable>,
    wait: Duration,
    /// The first part of `wait`, in which it polls for a message.
    spin: Duration,
}

/// A call that has stalled. Most never do, and pay nothing for this.
struct Stalled<'q> {
    limit: WaitLimit<'q>,
    /// Set when first needed, so that a call that never waits reads no clock for it.
    deadline: Option<Option<Instant>>,
    /// The same for the end of `WaitLimit::spin`.
    spin_until: Option<Option<Instant>>,
    sleeper: Option<Sleeper<'q>>,
    /// The signal whose wake-up this call has taken and not yet used.
    woken_by: Option<&'q Signal>,
    /// A producer keeps its place until it has tried again.
    place: Option<Place<'q>>,
}

enum Next<'q> {
    Retry,
    /// Retry, once the executor has run its other tasks.
    Yield,
    MakeRoom(Demand),
    Sync(Ticket),
    Sleep(Sleeper<'q>, Option<Instant>),
    GiveUp,
}

impl<'q> WaitLimit<'q> {
    #[inline]
    pub(crate) fn none() -> Self {
        Self { queue: None, wait: Duration::ZERO, spin: Duration::ZERO }
    }

    #[inline]
    pub(crate) fn on(queue: &'q dyn Waitable, wait: Duration) -> Self {
        Self { queue: Some(queue), wait, spin: Duration::ZERO }
    }

    #[inline]
    pub(crate) fn spinning(self, spin: Duration) -> Self {
        Self { spin, ..self }
    }

    /// When a sleeper has to look again. With no threads, nobody else may notice a timer or an overdue flush.
    fn nap(self, host: &impl Host, deadline: Option<Instant>) -> Option<Instant> {
        let Some(queue) = self.queue.filter(|_| host.has_no_threads()) else { return deadline };
        let nap = queue.next_timer().since(host.log().time.now().millis());
        let end = Instant::now() + nap.clamp(*NAP.start(), *NAP.end());
        Some(deadline.map_or(end, |deadline| deadline.min(end)))
    }
}

impl<'q> Stalled<'q> {
    fn new(limit: WaitLimit<'q>) -> Self {
        Self { limit, deadline: None, spin_until: None, sleeper: None, woken_by: None, place: None }
    }

    /// A message often comes within microseconds, so a thread spins a little before it sleeps.
    #[cold]
    fn after(&mut self, stall: Stall, backoff: Option<&Backoff>) -> Result<Next<'q>> {
        let refusal = match stall {
            Stall::Room(demand) => return Ok(Next::MakeRoom(demand)),
            Stall::Failed(error) => return Err(error),
            Stall::Yield => return Ok(Next::Yield),
            Stall::Sync(ticket) => return Ok(Next::Sync(ticket)),
            Stall::Empty => None,
            Stall::AtCap(error, need) => Some((error, need)),
        };
        self.woken_by = None;
        let Some((queue, deadline)) = self.limit.queue.zip(self.time_left()) else {
            return refusal.map_or(Ok(Next::GiveUp), |(error, _)| Err(error));
        };
        let spin = self.limit.spin;
        if !spin.is_zero()
            && !wait::has_passed(*self.spin_until.get_or_insert_with(|| wait::deadline(spin)))
        {
            std::hint::spin_loop();
            return Ok(Next::Yield);
        }
        if let Some(backoff) = backoff.filter(|backoff| !backoff.is_completed()) {
            backoff.snooze();
            return Ok(Next::Retry);
        }
        if let Some((_, need)) = refusal {
            return Ok(self.wait_for_room(queue, need, deadline));
        }
        let signal = queue.deliverable();
        if let Some(sleeper) = self.sleeper.take() {
            self.woken_by = Some(signal);
            return Ok(Next::Sleep(sleeper, deadline));
        }
        self.sleeper = Some(signal.listen());
        queue.set_alarm();
        Ok(Next::Retry)
    }

    fn wait_for_room(
        &mut self,
        queue: &'q dyn Waitable,
        need: Room,
        deadline: Option<Instant>,
    ) -> Next<'q> {
        let place = self.place.as_mut().filter(|place| place.need == need);
        if let Some(sleeper) = place.and_then(|place| place.sleeper.take()) {
            return Next::Sleep(sleeper, deadline);
        }
        let ticket = self.place.as_ref().and_then(|place| place.ticket);
        let was_woken = self.leave_line();
        self.place = queue.producers().map(|line| line.join(need, ticket.filter(|_| !was_woken)));
        queue.set_alarm();
        Next::Retry
    }

    /// Says whether it had been woken.
    fn leave_line(&mut self) -> bool {
        let was_woken = self.place.take().is_some_and(|mut place| place.leave());
        if let Some(queue) = self.limit.queue.filter(|_| was_woken) {
            queue.hand_on_room();
        }
        was_woken
    }

    /// `None` once the time is up, and otherwise the deadline if there is one.
    fn time_left(&mut self) -> Option<Option<Instant>> {
        let WaitLimit { wait, .. } = self.limit;
        if wait.is_zero() {
            return None;
        }
        let deadline = *self.deadline.get_or_insert_with(|| wait::deadline(wait));
        (!wait::has_passed(deadline)).then_some(deadline)
    }

    /// The call has used its wake-up, so dropping it need not hand that on.
    fn succeed(mut self) {
        self.woken_by = None;
    }
}

impl Drop for Stalled<'_> {
    /// A call that was woken, and then failed or was cancelled, hands its wake-up on.
    fn drop(&mut self) {
        if let Some(signal) = self.woken_by {
            signal.notify(1);
        }
        self.leave_line();
    }
}

/// Runs `step` until it is done and durable. `None` if there was nothing to receive in time.
#[inline]
pub(crate) fn run<T>(
    host: &impl Host,
    limit: WaitLimit<'_>,
    mut step: impl FnMut() -> Step<Done<T>>,
) -> Result<Option<T>> {
    host.log().status().check_process()?;
    let (backoff, mut stalled) = (Backoff::new(), None);
    loop {
        host.keep_up();
        match step() {
            Ok(Done(value, ticket)) => {
                if let Some(stalled) = stalled {
                    Stalled::succeed(stalled);
                }
                return ticket
                    .map_or(Ok(()), |ticket| host.log().wait(ticket))
                    .map(|()| Some(value));
            }
            Err(stall) => match stalled
                .get_or_insert_with(|| Stalled::new(limit))
                .after(stall, Some(&backoff))?
            {
                Next::Retry | Next::Yield => {}
                Next::MakeRoom(demand) => host.make_room(demand)?,
                Next::Sync(ticket) => host.log().wait(ticket)?,
                Next::Sleep(sleeper, deadline) => sleeper.wait(limit.nap(host, deadline)),
                Next::GiveUp => return Ok(None),
            },
        }
    }
}

/// The async twin of [`run`]. Dropped at any await, it leaves nothing half done.
pub(crate) async fn run_async<T>(
    host: &impl Host,
    limit: WaitLimit<'_>,
    mut step: impl FnMut() -> Step<Done<T>>,
) -> Result<Option<T>> {
    let mut stalled = None;
    loop {
        host.log().status().check_process()?;
        host.keep_up_elsewhere();
        match step() {
            Ok(Done(value, ticket)) => {
                if let Some(stalled) = stalled {
                    Stalled::succeed(stalled);
                }
                if let Some(ticket) = ticket {
                    sync_async(host, ticket).await?;
                }
                return Ok(Some(value));
            }
            Err(stall) => {
                match stalled.get_or_insert_with(|| Stalled::new(limit)).after(stall, None)? {
                    Next::Retry => {}
                    Next::Yield => futures_lite::future::yield_now().await,
                    Next::MakeRoom(demand) => host.make_room_async(demand).await?,
                    Next::Sync(ticket) => sync_async(host, ticket).await?,
                    Next::Sleep(sleeper, deadline) => {
                        sleeper.wait_async(limit.nap(host, deadline)).await
                    }
                    Next::GiveUp => return Ok(None),
                }
            }
        }
    }
}

async fn sync_async(host: &impl Host, ticket: Ticket) -> Result<()> {
    host.sync_elsewhere();
    host.log().wait_async(ticket).await
}

/// The outcome of a call that cannot come back empty.
#[inline]
pub(crate) fn answered<T>(outcome: Result<Option<T>>) -> Result<T> {
    outcome?.ok_or_else(|| Stall::Empty.into_error())
}
