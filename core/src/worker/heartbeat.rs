//! Keeps a worker's deadlines: each extension, the lapse of a lease, the time limit and the grace period.
//!
//! It has a thread to itself, so neither a store that hangs nor a handler that blocks its executor makes
//! it late.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::callers::{Callers, catch_store_panic};
use super::extension;
use super::job::{Interruption, JobState};
use super::shared::Shared;
use super::shutdown::{Shutdown, Unfinished};
use super::slot::{HeldLease, Slot, Stage};
use super::summary::Summary;
use crate::api::MessageId;
use crate::clock::Millis;
use crate::error::Result;

/// A sleep does not count the time that the machine is suspended, and a lease does.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// Runners do not announce a new [`Stage`], so a shutdown looks for it.
const LONGEST_SLEEP_IN_SHUTDOWN: Duration = Duration::from_millis(50);

/// One look at every slot.
struct Pass<'a> {
    shared: &'a Arc<Shared>,
    shutdown: Option<&'a Shutdown>,
    callers: &'a mut Callers,
    /// The messages that have been cancelled since the last pass.
    cancelled: HashSet<MessageId>,
    now: Millis,
    wake_at: Millis,
    unfinished: Unfinished,
}

/// Returns when every runner has ended or been given up.
pub(super) fn run(shared: &Arc<Shared>, mut callers: Callers) -> Result<Summary> {
    let mut shutdown = None;
    loop {
        let now = shared.now();
        if shared.limiter.is_closed() {
            let begin = || Shutdown::begin(now.plus(shared.grace_ms));
            shutdown.get_or_insert_with(begin).advance(shared, now);
        }
        let mut pass = Pass {
            shared,
            shutdown: shutdown.as_ref(),
            callers: &mut callers,
            cancelled: shared.cancelled.iter().flat_map(|it| it.take()).collect(),
            now,
            // A job that starts after `now` needs us no sooner than this, so its runner need not wake us.
            wake_at: now.plus(shared.extend_after_ms().div_ceil(2).min(shared.time_limit_ms)),
            unfinished: Unfinished::default(),
        };
        (0..shared.slots.len()).for_each(|index| pass.visit(index));
        let Pass { mut wake_at, mut unfinished, .. } = pass;
        unfinished.calls = callers.unfinished();

        let mut longest_sleep = LONGEST_SLEEP;
        if let Some(shutdown) = &mut shutdown {
            if shutdown.is_over(shared, unfinished) {
                callers.finish();
                return shared.outcome();
            }
            wake_at = wake_at.min(shutdown.grace_ends_at);
            longest_sleep = LONGEST_SLEEP_IN_SHUTDOWN;
        }
        let latest = Instant::now() + longest_sleep;
        let wake_at = shared.timeline.instant_of(wake_at).map_or(latest, |at| at.min(latest));
        shared.stopper.wakeup.wait(Some(wake_at));
    }
}

impl Pass<'_> {
    fn visit(&mut self, index: usize) {
        let shared = self.shared;
        let mut slot = shared.slots[index].lock();
        let is_handling = slot.stage == Stage::Handling;
        let interruptions = if is_handling { self.interruptions(&slot) } else { Vec::new() };
        if is_handling && self.shutdown.is_some_and(|it| it.abandons_handlers(shared)) {
            slot.stage = Stage::Abandoned;
        }
        let (mut is_extension_due, mut left_behind) = (false, Vec::new());
        match slot.stage {
            Stage::Receiving => self.unfinished.receiving += 1,
            Stage::Handling => {
                self.unfinished.handling += 1;
                let is_kept = shared.has_obedient_handlers || self.now < self.limit_at(&slot);
                is_extension_due = is_kept && self.has_come(slot.extend_at);
            }
            Stage::Settling => {
                self.unfinished.settling += 1;
                is_extension_due = self.has_come(slot.extend_at);
            }
            Stage::Abandoned | Stage::Ended => {
                left_behind = mem::take(&mut slot.held);
                // An abandoned handler may still commit, so each lease is looked at once.
                let acked = left_behind.extract_if(.., |held| held.state.is_acked()).count();
                slot.summary.succeeded += acked as u64;
                slot.summary.lost += left_behind.len() as u64;
            }
        }
        if is_extension_due {
            slot.extend_at = Millis::NEVER;
        }
        let serial = slot.serial;
        // An interruption runs a user's waker, which may poll the runner, which takes this lock.
        drop(slot);

        interruptions.into_iter().for_each(|(state, reason)| state.interrupt(reason));
        if is_extension_due {
            self.submit(move |shared| extension::extend(shared, index, serial));
        }
        for held in left_behind {
            held.state.interrupt(Interruption::Shutdown);
            self.submit(move |shared| release(shared, index, &held));
        }
    }

    /// What the handler of `slot` is to be told now.
    fn interruptions(&mut self, slot: &Slot) -> Vec<(Arc<JobState>, Interruption)> {
        let for_all = if self.has_come(self.limit_at(slot)) {
            Some(Interruption::TimeLimit)
        } else {
            self.shutdown.is_some_and(Shutdown::is_grace_over).then_some(Interruption::Shutdown)
        };
        let notice_ms = self.shared.notice_ms();
        let interruption = |held: &HeldLease| {
            let is_lapsing = !held.state.is_acked()
                && self.has_come(Millis(held.state.lapses_at().0.saturating_sub(notice_ms)));
            let is_cancelled = self.cancelled.contains(&held.receipt.id());
            if is_cancelled {
                held.state.refuse();
            }
            let reason =
                for_all.or((is_lapsing || is_cancelled).then_some(Interruption::LeaseLost))?;
            Some((held.state.clone(), reason))
        };
        slot.held.iter().filter_map(interruption).collect()
    }

    fn limit_at(&self, slot: &Slot) -> Millis {
        slot.started_at.plus(self.shared.time_limit_ms)
    }

    /// Whether `deadline` has come. If not, the heartbeat will wake for it.
    fn has_come(&mut self, deadline: Millis) -> bool {
        if self.now < deadline {
            self.wake_at = self.wake_at.min(deadline);
        }
        self.now >= deadline
    }

    fn submit(&mut self, call: impl FnOnce(&Shared) + Send + 'static) {
        let shared = self.shared.clone();
        self.callers.submit(move || {
            if let Err(error) = catch_store_panic(|| call(&shared)) {
                shared.fail(error);
            }
        });
    }
}

/// Gives back a lease that its runner will not settle. It counts as lost until the store has agreed.
fn release(shared: &Shared, index: usize, held: &HeldLease) {
    match shared.source.queues[held.queue].release_blocking(held.receipt) {
        Ok(true) => {
            let summary = &mut shared.slots[index].lock().summary;
            (summary.lost, summary.released) = (summary.lost - 1, summary.released + 1);
        }
        Ok(false) => {}
        Err(error) => shared.store_failed("release", error),
    }
}
