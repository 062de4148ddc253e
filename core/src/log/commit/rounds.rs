//! Group commit: the first waiter leads a round, in which it syncs for everyone.

use std::mem;
use std::time::{Duration, Instant};

use super::completion::Completion;
use crate::error::Result;
use crate::log::append::Status;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicU64, MODEL, Mutex, MutexGuard, yield_now};

const LONGEST_GATHERING: Duration = Duration::from_micros(250);

/// Waiters yield rather than sleep if the last round was shorter than this.
const QUICK_ROUND: Duration = Duration::from_micros(400);

/// Names the first round whose sync covers everything published before the ticket was taken (C3).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

pub(crate) struct Rounds {
    state: Mutex<State>,
    /// The last round that has been synced and has run its completions (C4).
    completed: AtomicU64,
}

#[derive(Default)]
struct State {
    started: u64,
    has_leader: bool,
    /// The highest ticket given out.
    wanted: u64,
    /// The threads that are blocked on the next round.
    waiters: usize,
    /// Those that the last round served, and those that arrived during it.
    expected_waiters: usize,
    last_duration: Duration,
    /// For the next round, in the order of their tickets.
    completions: Vec<Completion>,
    /// Empty. It takes turns with `completions`, so that neither is allocated again.
    spare_completions: Vec<Completion>,
}

impl Rounds {
    pub(crate) fn new() -> Self {
        Self { state: Mutex::new(State::default()), completed: AtomicU64::new(0) }
    }

    pub(crate) fn ticket(&self, completion: Option<Completion>) -> Ticket {
        let mut state = self.state.lock();
        state.completions.extend(completion);
        state.wanted = state.started + 1;
        Ticket(state.wanted)
    }

    /// The highest ticket given out.
    pub(crate) fn wanted(&self) -> Ticket {
        Ticket(self.state.lock().wanted)
    }

    /// Whether a ticket has been given out whose round has not ended.
    pub(crate) fn is_wanted(&self) -> bool {
        self.wanted().0 > self.completed.load(SeqCst)
    }

    /// Completes every ticket, now and later: the log is sealed, and all of it is on disk.
    pub(crate) fn finish(&self) {
        self.completed.store(u64::MAX, SeqCst);
    }

    /// Blocks until the ticket's round is done, and leads it with `sync` if nobody else does. A `sync`
    /// that fails has told `status`.
    pub(crate) fn wait(
        &self,
        ticket: Ticket,
        status: &Status,
        sync: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let (mut is_counted, mut has_spun) = (false, false);
        loop {
            if let Some(outcome) = self.outcome(ticket, status) {
                return outcome;
            }
            let mut state = self.state.lock();
            debug_assert!(ticket.0 <= state.started + 1, "C3");
            if state.started < ticket.0 && !mem::replace(&mut is_counted, true) {
                state.waiters += 1;
            }
            if state.has_leader && state.last_duration < QUICK_ROUND && !has_spun && !MODEL {
                // Waking many sleepers one by one takes longer than a quick disk's sync.
                has_spun = true;
                let until = Instant::now() + 2 * QUICK_ROUND;
                let round = Ticket(self.completed.load(SeqCst) + 1);
                drop(state);
                while self.outcome(round, status).is_none() && Instant::now() < until {
                    yield_now();
                }
            } else if state.has_leader {
                // The leader takes the lock before it notifies, so listening under it misses nothing.
                let sleeper = status.sync_ended.listen();
                drop(state);
                if self.outcome(ticket, status).is_none() {
                    sleeper.wait(None);
                }
            } else if state.started < ticket.0 {
                state.has_leader = true;
                status.fail_on_panic(|| self.lead(self.gather(state), &sync));
                status.sync_ended.notify_all();
            }
        }
    }

    /// Waits for a round that another thread leads.
    pub(crate) async fn wait_async(&self, ticket: Ticket, status: &Status) -> Result<()> {
        loop {
            let sleeper = status.sync_ended.listen();
            match self.outcome(ticket, status) {
                Some(outcome) => return outcome,
                None => sleeper.wait_async(None).await,
            }
        }
    }

    fn outcome(&self, ticket: Ticket, status: &Status) -> Option<Result<()>> {
        if self.completed.load(SeqCst) >= ticket.0 {
            return Some(Ok(()));
        }
        // The ticket's records have been written, so the next open may find them or not.
        status.sync_failure().map(|failure| Err(failure.with_unknown_outcome()))
    }

    /// The threads that the last round woke come back with new tickets a moment later. If this round
    /// started without them, the writers would settle into two halves that take turns, at half the rate.
    /// So wait for them, for at most as long as that round took. A lone caller never waits here.
    fn gather<'a>(&'a self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let mut deadline = None;
        while state.waiters < state.expected_waiters && !MODEL {
            let now = Instant::now();
            if now >= *deadline.get_or_insert(now + state.last_duration.min(LONGEST_GATHERING)) {
                break;
            }
            drop(state);
            yield_now();
            state = self.state.lock();
        }
        state
    }

    fn lead(&self, mut state: MutexGuard<'_, State>, sync: impl Fn() -> Result<()>) {
        state.started += 1;
        let (round, served) = (state.started, mem::take(&mut state.waiters));
        let spare = mem::take(&mut state.spare_completions);
        let (mut completions, start) =
            (mem::replace(&mut state.completions, spare), Instant::now());
        drop(state);
        if sync().is_ok() {
            completions.drain(..).for_each(Completion::run);
            let previous = self.completed.fetch_max(round, SeqCst);
            debug_assert!(previous == round - 1 || previous == u64::MAX, "C4");
        }
        completions.clear();
        completions.shrink_to(1024);
        let mut state = self.state.lock();
        state.spare_completions = completions;
        debug_assert!(state.has_leader && state.started == round, "C3");
        (state.expected_waiters, state.last_duration) = (served + state.waiters, start.elapsed());
        state.has_leader = false;
    }
}
