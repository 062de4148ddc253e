//! How a handle's receivers wait for a store that cannot hold a call open.
//!
//! Those that wait for a queue stand in a line, and only the first asks the store: after news of a change, at the queue's
//! next timer, or when a poll is due. When it leaves, the next takes over. So a thousand receivers cost the store what one
//! does, and an async one holds no thread between its asks.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::port::{QueueStore, Seal};
use crate::api::Receive;
use crate::error::Result;
use crate::sync::locks::Mutex;
use crate::sync::signal::{Signal, Sleeper};

pub(crate) const SHORTEST_POLL: Duration = Duration::from_millis(1);
/// How long a store that says it tells of every change is trusted.
const SLOW_POLL: Duration = Duration::from_secs(90);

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
        self.change(|state| (state.news, state.empty) = (News(state.news.0 + 1), None));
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
        let first = state.line.values().next().cloned();
        drop(state);
        first.inspect(|first| first.notify(1));
    }

    fn is_quiet(&self, now: Instant) -> bool {
        self.0.lock().empty.and_then(|empty| empty.sure_until).is_some_and(|until| now < until)
    }

    /// When the receiver at `place` is to ask, if it is the first.
    fn ask_at(&self, place: u64, is_told: bool, now: Instant) -> Option<Instant> {
        let state = self.0.lock();
        let time = |empty: Empty| empty.sure_until.filter(|_| is_told).unwrap_or(empty.poll_at);
        (state.line.keys().next() == Some(&place)).then(|| state.empty.map_or(now, time))
    }
}

impl Wait {
    /// `None` if `request` does not wait, or `store` holds its calls open by itself. It may block.
    pub(crate) fn begin<'a>(
        store: &(impl QueueStore + ?Sized),
        queues: impl IntoIterator<Item = &'a str>,
        request: &Receive,
    ) -> Result<Option<Self>> {
        let wait = request.parts().wait;
        if wait.is_zero() {
            return Ok(None);
        }
        let deadline = Instant::now().checked_add(wait);
        let queues = queues
            .into_iter()
            .map(|queue| store.waits(queue, Seal))
            .collect::<Result<Option<_>>>()?;
        Ok(queues.map(|queues| Self {
            queues,
            places: Vec::new(),
            signal: Signal::new().into(),
            deadline,
            has_begun: false,
        }))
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
            .map(|(queue, &place)| queue.ask_at(place, is_told, now));
        let times: Vec<_> = times.collect();
        match times.iter().flatten().min() {
            Some(&first) if first <= now => {
                Next::Ask(times.iter().map(|time| time.is_none_or(|time| now < time)).collect())
            }
            first => Next::Sleep(sleeper, first.copied().into_iter().chain(self.deadline).min()),
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        for (queue, place) in self.queues.iter().zip(&self.places) {
            queue.change(|state| drop(state.line.remove(place)));
        }
    }
}

impl fmt::Debug for Waits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waits").finish_non_exhaustive()
    }
}
