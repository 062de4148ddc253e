//! Threads for the work that an executor must not wait for. Each process has its own, so a forked child has some too.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;
use std::time::Duration;

use event_listener::{Event, Listener};

use super::contain::contain;
use super::locks::Mutex;
use crate::storage::PerProcess;

/// With more jobs than this, the rest wait.
const MAX_THREADS: usize = 500;
const IDLE_TIME: Duration = Duration::from_millis(500);

static POOL: PerProcess<Pool> = PerProcess::new();

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    arrivals: Event,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    /// Threads that are not in a job, and will look at `jobs` before they end.
    idle: usize,
}

/// Starts `work` at once. If the future is dropped before a thread has been found, it never runs. Its panic is
/// resumed in the future.
pub fn unblock<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    work: W,
) -> impl Future<Output = T> + Send + use<T, W> {
    let (sender, answer) = oneshot::channel();
    detach(move || {
        if !sender.is_closed() {
            drop(sender.send(catch_unwind(AssertUnwindSafe(work))));
        }
    });
    async {
        let outcome = answer.await.expect("a job that is awaited runs, and its panic is caught");
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Starts work that nobody awaits.
pub(crate) fn detach(work: impl FnOnce() + Send + 'static) {
    let pool = POOL.get_or_init(Pool::default);
    let mut state = pool.state.lock();
    state.jobs.push_back(Box::new(work));
    let start = || thread::Builder::new().name("leaseq-pool".into()).spawn(|| pool.serve());
    if state.jobs.len() > state.idle && state.threads < MAX_THREADS && start().is_ok() {
        state.threads += 1;
        state.idle += 1;
    }
    // The system has refused the first thread. Blocking the caller is better than never answering it.
    let stranded = (state.threads == 0).then(|| state.jobs.pop_back()).flatten();
    drop(state);
    pool.arrivals.notify_additional(1);
    stranded.map(contain);
}

impl Pool {
    fn serve(&self) {
        let mut has_timed_out = false;
        loop {
            let mut state = self.state.lock();
            if let Some(job) = state.jobs.pop_front() {
                state.idle -= 1;
                drop(state);
                contain(job);
                self.state.lock().idle += 1;
                has_timed_out = false;
            } else if has_timed_out {
                state.idle -= 1;
                state.threads -= 1;
                return;
            } else {
                let arrival = self.arrivals.listen();
                drop(state);
                has_timed_out = arrival.wait_timeout(IDLE_TIME).is_none();
            }
        }
    }
}
