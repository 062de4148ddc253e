//! The loop of one unit of concurrency: reserve, receive, run the handler, settle.
//!
//! A runner is a future. A plain worker gives each a thread, and an async one polls them all.

use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::empty_check::{self, EmptyCheck};
use super::job::{Job, JobState};
use super::settle::{HandlerOutcome, Settlement};
use super::shared::Shared;
use super::slot::{HeldLease, Slot, Stage};
use super::source::Received;
use super::span::Spans;
use crate::admission::limiter::{Limiter, Permit, Want};
use crate::admission::span::ContainedSpan;
use crate::admission::{Backoff, Outcome};
use crate::api::Lease;
use crate::clock::Millis;
use crate::error::Result;
use crate::sync::locks::MutexGuard;

/// The wait between receives that fail.
const RETRY: Backoff = Backoff::exponential(Duration::from_millis(50), Duration::from_secs(5));

pub(super) struct Runner {
    shared: Arc<Shared>,
    index: usize,
}

impl Runner {
    pub(super) fn all(shared: &Arc<Shared>) -> Vec<Self> {
        (0..shared.slots.len()).map(|index| Self { shared: shared.clone(), index }).collect()
    }

    /// Works until the limiter closes. `handle` is given at least one job, and does not panic.
    /// A runner that drains also ends when nothing can be delivered.
    pub(super) async fn run<F: Future<Output = HandlerOutcome>>(
        &self,
        handle: impl Fn(Vec<Job>, &ContainedSpan) -> F,
    ) {
        let shared = &*self.shared;
        let (mut received, mut settlement) = (Received::default(), Settlement::default());
        loop {
            // The limiter has room for every runner, so only a shutdown denies any.
            let mut permit = Permit::empty(&*shared.limiter);
            if permit.try_take(Want::Pending(shared.request.parts().count)).is_err() {
                return;
            }
            let cancellations = shared.cancellations();
            let (asked_at, leases) = (receive(shared, &mut received).await, &mut received.leases);
            if leases.is_empty() && shared.is_draining {
                return;
            }
            shared.learn_limits(leases).await;
            let leased_at = match asked_at {
                Some(asked_at) => Some(self.confirm(leases, asked_at).await),
                None => None,
            };
            if leases.is_empty() {
                continue;
            }
            let is_admitted = permit.try_take(Want::InFlight(leases.len())).is_ok();
            let jobs = self.start(leases, leased_at, cancellations, is_admitted);
            let spans = Spans::new(jobs.as_deref().unwrap_or_default(), shared.span_hook.as_ref());
            let handled = match jobs {
                Some(jobs) => {
                    spans.whole.around(pin!(async { handle(jobs, &spans.whole).await })).await
                }
                None => HandlerOutcome::All(Outcome::NotAttempted),
            };
            if !self.begin_settling(&mut settlement, cancellations) {
                return;
            }
            let summary =
                spans.whole.around(pin!(settlement.send(shared, handled, &spans.each))).await;
            drop(spans);
            {
                let mut slot = self.slot();
                slot.stage = Stage::Receiving;
                slot.held.clear();
                slot.summary.add(summary);
            }
            if !shared.source.may_block {
                futures_lite::future::yield_now().await;
            }
        }
    }

    fn slot(&self) -> MutexGuard<'_, Slot> {
        self.shared.slots[self.index].lock()
    }

    /// Returns a time from which every lease is known to run.
    ///
    /// The store granted them at some time since `asked_at`. If that is long ago, its answer may have
    /// been on its way for so long that somebody else has the messages, so they are extended first.
    async fn confirm(&self, leases: &mut Vec<(usize, Lease)>, asked_at: Millis) -> Millis {
        let shared = &*self.shared;
        if shared.now() < asked_at.plus(shared.extend_after_ms()) {
            return asked_at;
        }
        let mut earliest = Millis::NEVER;
        for (index, lease) in mem::take(leases) {
            let (queue, receipt) = (&shared.source.queues[index], lease.receipt());
            let extend = || async move {
                let asked_at = shared.now();
                Ok(queue.extend(receipt, shared.visibility()).await?.then_some(asked_at))
            };
            match shared.persist("extend", extend).await.and_then(|answer| answer.value) {
                Some(asked_at) => {
                    earliest = earliest.min(asked_at);
                    leases.push((index, lease));
                }
                None => self.slot().summary.lost += 1,
            }
        }
        earliest
    }

    /// Puts the leases in the slot. Gives no jobs after a shutdown, when the handler must not start: the
    /// heartbeat may have made its last pass, and nobody would interrupt it.
    fn start(
        &self,
        leases: &mut Vec<(usize, Lease)>,
        leased_at: Option<Millis>,
        cancellations_before: u64,
        is_admitted: bool,
    ) -> Option<Vec<Job>> {
        let shared = &*self.shared;
        let mut jobs = Vec::with_capacity(leases.len());
        let mut slot = self.slot();
        // Read the time under the lock. Read earlier, it could precede the heartbeat's last look at this
        // slot, and the time limit could then fall before the time at which the heartbeat plans to wake.
        let now = shared.now();
        let leased_at = leased_at.unwrap_or(now);
        for (queue, lease) in leases.drain(..) {
            let state = Arc::new(JobState::new());
            state.renew(leased_at.plus(shared.visibility_ms));
            let (receipt, attempt) = (lease.receipt(), lease.attempt());
            slot.held.push(HeldLease { queue, receipt, attempt, state: state.clone() });
            jobs.push(Job { lease, origin: shared.origins[queue].clone(), state });
        }
        slot.serial += 1;
        (slot.started_at, slot.extend_at) = (now, leased_at.plus(shared.extend_after_ms()));
        // The heartbeat may have looked for one of these messages before it was here. An extension will tell.
        if shared.cancellations() != cancellations_before {
            slot.extend_at = now;
            shared.stopper.wakeup.notify();
        }
        let may_start = is_admitted && !shared.limiter.is_closed();
        slot.stage = if may_start { Stage::Handling } else { Stage::Settling };
        may_start.then_some(jobs)
    }

    /// False if the heartbeat has abandoned the handler, and so has released its leases.
    fn begin_settling(&self, settlement: &mut Settlement, cancellations: u64) -> bool {
        let mut slot = self.slot();
        if slot.stage == Stage::Abandoned {
            return false;
        }
        slot.stage = Stage::Settling;
        settlement.fill(&slot.held, cancellations);
        true
    }
}

/// However a runner ends, a worker that does not drain ends with it.
impl Drop for Runner {
    fn drop(&mut self) {
        let mut slot = self.slot();
        if slot.stage == Stage::Settling {
            // An ack may be on its way, and a release by the heartbeat could overtake it.
            let held = mem::take(&mut slot.held);
            slot.summary.add_unsettled(&held);
        }
        slot.stage = Stage::Ended;
        drop(slot);
        if !self.shared.is_draining {
            self.shared.stopper.stop();
        }
    }
}

/// Waits for leases, through any outage of the store, and ends with none only if the limiter has closed
/// or the worker drains. Returns when it asked for them, unless they were granted just now.
async fn receive(shared: &Shared, received: &mut Received) -> Option<Millis> {
    let (mut failures, mut asked_at) = (0u32, None);
    while received.leases.is_empty() && !shared.limiter.is_closed() {
        asked_at = (!shared.source.is_engine()).then(|| shared.now());
        match receive_once(shared, received).await {
            Ok(()) if shared.is_draining => break,
            Ok(()) => failures = 0,
            Err(error) => {
                shared.store_failed("receive", error);
                failures = failures.saturating_add(1);
                shared.limiter.wait_until_async(Limiter::is_closed, RETRY.delay(failures)).await;
            }
        }
    }
    asked_at
}

async fn receive_once(shared: &Shared, received: &mut Received) -> Result<()> {
    let wait = match shared.empty_check {
        _ if shared.is_draining => Duration::ZERO,
        Some(_) => empty_check::INTERVAL,
        None => Duration::MAX,
    };
    shared.source.receive(&shared.request, wait, &shared.limiter, received).await?;
    let is_quiet = || shared.limiter.counts().in_flight == 0;
    let check = shared.empty_check.as_ref().filter(|_| received.leases.is_empty() && is_quiet());
    if let Some(_turn) = check.and_then(EmptyCheck::turn)
        && shared.source.is_drained(is_quiet).await?
    {
        shared.stopper.stop();
    }
    Ok(())
}
