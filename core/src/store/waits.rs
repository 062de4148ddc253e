//! How a handle's receivers wait for a store that cannot hold a call open.
//!
//! Those that wait for a queue stand in a line, and only the first asks the store: after news of a change, at the queue's
//! next timer, or when a poll is due. When it leaves, the next takes over. So a thousand receivers cost the store what one
//! does, and an async one holds no thread between its asks.
//!
//! The first may stall, as a future does that is kept and not polled. So the others wake now and then, and one that finds an
//! ask long overdue takes over.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::port::{QueueStore, Seal};
use crate::error::Result;
use crate::sync::locks::Mutex;
use crate::sync::signal::{Signal, Sleeper};

pub(crate) const SHORTEST_POLL: Duration = Duration::from_millis(1);
/// How long a store that says it tells of every change is trusted.
const SLOW_POLL: Duration = Duration::from_secs(90);
/// An ask that is this late has stalled.
const STALL: Duration = Duration::from_secs(1);

/// One queue's line, and what is known of the queue.
#[derive(Default)]
pub struct Waits(Mutex<State>);

#[derive(Default)]
struct State {
    news: News,
    /// What an ask has found that began after the latest news.
    empty: Option<Empty>,
    line: BTreeMap<u64, Arc<Signal>>,
    next_place: u64,
    /// Those before this place have stalled.
    lead: u64,
    /// Since when news has waited for an ask, or the first has been the first, whichever is later.
    stirred_at: Option<Instant>,
}

/// How many changes had been heard of at some moment.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct News(u64);

/// The queue had nothing to deliver.
#[derive(Clone, Copy)]
struct Empty {
    /// It doubles with each poll that finds nothing.
    pause: Duration,
    poll_at: Instant,
    /// Until when there is no need to ask, if the store tells of every change.
    sure_until: Option<Instant>,
}

/// One receive's wait, for one queue or several.
pub(crate) struct Wait {
    queues: Vec<Arc<Waits>>,
    /// Its place in each of their lines, once it has asked in vain.
    places: Vec<u64>,
    signal: Arc<Signal>,
    deadline: Option<Instant>,
    has_begun: bool,
}

pub(crate) enum Next<'a> {
    /// Ask the store, and pass over the queues that are marked here.
    Ask(Vec<bool>),
    Sleep(Sleeper<'a>, Option<Instant>),
    GiveUp,
}

impl Waits {
    /// To be read before the store is asked.
    pub(crate) fn news(&self) -> News {
        self.0.lock().news
    }

    /// The queue may have a message.
    pub(crate) fn stir(&self) {
        self.change(|state| {
            if state.empty.take().is_some() {
                state.stirred_at = Some(Instant::now());
            }
            state.news.0 += 1;
        });
    }

    /// An ask that began at `news` has found nothing, and a timer in `span`. `is_sure` if all else would be news.
    pub(crate) fn found_empty(
        &self,
        news: News,
        span: Duration,
        is_sure: bool,
        poll_interval: Duration,
    ) {
        let after =
            |most: Duration| Instant::now() + span.min(most).min(SLOW_POLL).max(SHORTEST_POLL);
        self.change(|state| {
            let pause = state
                .empty
                .map_or(poll_interval / 16, |old| old.pause.saturating_mul(2).min(poll_interval));
            let empty = Empty {
                pause,
                poll_at: after(pause),
                sure_until: is_sure.then(|| after(SLOW_POLL)),
            };
            state.empty = if state.news == news { Some(empty) } else { state.empty };
        });
    }

    /// Wakes the first in the line afterwards, outside the lock.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        let first = state.first().map(|first| first.1.clone());
        drop(state);
        first.inspect(|first| first.notify(1));
    }

    fn is_quiet(&self, now: Instant) -> bool {
        self.0.lock().empty.and_then(|empty| empty.sure_until).is_some_and(|until| now < until)
    }

    /// When the receiver at `place` is to look again. If that is not after `now`, it is to ask.
    fn look_at(&self, place: u64, is_told: bool, now: Instant) -> Instant {
        let mut state = self.0.lock();
        let ask_at =
            state.empty.map(|empty| empty.sure_until.filter(|_| is_told).unwrap_or(empty.poll_at));
        if state.first().is_some_and(|first| *first.0 == place) {
            return ask_at.unwrap_or(now);
        }
        if ask_at.max(state.stirred_at).is_some_and(|due_at| due_at + STALL < now) {
            (state.lead, state.stirred_at) = (place, Some(now));
            return now;
        }
        state.stirred_at.get_or_insert(now);
        // All together wake a thousand times a second at most.
        now + STALL + Duration::from_millis(state.line.len() as u64)
    }
}

impl State {
    fn first(&self) -> Option<(&u64, &Arc<Signal>)> {
        self.line.range(self.lead..).next().or(self.line.first_key_value())
    }
}

impl Wait {
    /// `None` if `wait` is zero, or `store` has no line for one of the queues. It never blocks.
    pub(crate) fn begin<'a>(
        store: &(impl QueueStore + ?Sized),
        queues: impl IntoIterator<Item = &'a str>,
        wait: Duration,
    ) -> Option<Self> {
        let queues = (!wait.is_zero())
            .then_some(queues)?
            .into_iter()
            .map(|queue| store.waits(queue, Seal))
            .collect::<Option<_>>()?;
        let deadline = Instant::now().checked_add(wait);
        Some(Self {
            queues,
            places: Vec::new(),
            signal: Signal::new().into(),
            deadline,
            has_begun: false,
        })
    }

    /// Blocks until `ask` gives something, or the time is up.
    pub(crate) fn run<T>(
        mut self,
        store: &(impl QueueStore + ?Sized),
        ask: impl Fn(Vec<bool>) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        loop {
            match self.next(store) {
                Next::Ask(quiet) => match ask(quiet)? {
                    found if found.is_empty() => {}
                    found => return Ok(found),
                },
                Next::Sleep(sleeper, until) => sleeper.wait(until),
                Next::GiveUp => return Ok(Vec::new()),
            }
        }
    }

    /// It never blocks.
    pub(crate) fn next(&mut self, store: &(impl QueueStore + ?Sized)) -> Next<'_> {
        // A receiver joins no line before it has asked, so those of a busy queue ask side by side.
        if !std::mem::replace(&mut self.has_begun, true) {
            let (is_told, now) = (store.is_told(Seal), Instant::now());
            let quiet: Vec<_> =
                self.queues.iter().map(|queue| is_told && queue.is_quiet(now)).collect();
            if quiet.contains(&false) {
                return Next::Ask(quiet);
            }
        }
        if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Next::GiveUp;
        }
        for queue in &self.queues[self.places.len()..] {
            let state = &mut *queue.0.lock();
            state.next_place += 1;
            state.line.insert(state.next_place, self.signal.clone());
            self.places.push(state.next_place);
        }
        let (sleeper, is_told, now) = (self.signal.listen(), store.is_told(Seal), Instant::now());
        let times = self
            .queues
            .iter()
            .zip(&self.places)
            .map(|(queue, &place)| queue.look_at(place, is_told, now));
        let times: Vec<_> = times.collect();
        match times.iter().min() {
            Some(&first) if first <= now => {
                Next::Ask(times.iter().map(|&time| now < time).collect())
            }
            first => Next::Sleep(sleeper, first.copied().into_iter().chain(self.deadline).min()),
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        for (queue, place) in self.queues.iter().zip(&self.places) {
            queue.change(|state| {
                // The next gets as long for its ask as any first.
                if state.first().is_some_and(|first| first.0 == place) {
                    state.stirred_at = Some(Instant::now());
                }
                state.line.remove(place);
            });
        }
    }
}

impl fmt::Debug for Waits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waits").finish_non_exhaustive()
    }
}
