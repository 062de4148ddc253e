//! How a worker is told to shut down.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::admission::limiter::Limiter;
use crate::sync::locks::Mutex;
use crate::sync::notify::Notify;

/// Shuts a [`Worker`](super::Worker) down, from any thread or from its own handler.
#[derive(Clone)]
pub struct Stopper {
    state: Arc<Mutex<State>>,
    skips_grace: Arc<AtomicBool>,
    /// Wakes the worker's heartbeat.
    pub(super) wakeup: Arc<Notify>,
}

enum State {
    Unstarted,
    Running(Arc<Limiter>),
    Stopped,
}

impl Stopper {
    pub(super) fn new() -> Self {
        Self {
            state: Arc::new(Mutex::new(State::Unstarted)),
            skips_grace: Arc::default(),
            wakeup: Arc::new(Notify::new()),
        }
    }

    /// Begins the shutdown, and does not block: the worker's `run` returns when it is over. A worker
    /// that is stopped before it runs takes nothing.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        if let State::Running(limiter) = &*state {
            limiter.close();
        }
        *state = State::Stopped;
        drop(state);
        self.wakeup.notify();
    }

    /// As [`stop`](Self::stop), and ends the grace period at once, even one that has begun.
    pub fn stop_now(&self) {
        self.skips_grace.store(true, SeqCst);
        self.stop();
    }

    pub(super) fn skips_grace(&self) -> bool {
        self.skips_grace.load(SeqCst)
    }

    pub(super) fn attach(&self, limiter: &Arc<Limiter>) {
        match &mut *self.state.lock() {
            State::Stopped => limiter.close(),
            state => *state = State::Running(limiter.clone()),
        }
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopper").finish_non_exhaustive()
    }
}
