//! The engine's five background threads. Each sleeps until it has work, or for about a second.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::breather::Breather;
use super::duty::{self, Duty, Next};
use crate::engine::shared::Shared;
use crate::error::{Error, Result};
use crate::sync::background;
use crate::sync::contain::contain;

/// What the program wants run first on each.
#[derive(Clone)]
pub(crate) struct ThreadHook(pub(crate) Arc<dyn Fn() + Send + Sync>);

impl fmt::Debug for ThreadHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ThreadHook")
    }
}

/// Starts the threads, adding each to `threads`, and waits for `hook` on each. They end once the log has stopped.
pub(crate) fn start(
    shared: &Arc<Shared>,
    hook: Option<&ThreadHook>,
    threads: &mut Vec<JoinHandle<()>>,
) -> Result<()> {
    let (failed, failures) = mpsc::channel();
    for mut duty in duty::all(shared) {
        let (name, shared, hook) =
            (duty.name(), shared.clone(), hook.cloned().map(|it| (it, failed.clone())));
        let thread = background::spawn(name, move || {
            if let Some((hook, failed)) = hook
                && catch_unwind(AssertUnwindSafe(|| hook.0())).is_err()
            {
                let _ = failed.send(name);
                return;
            }
            contain(|| shared.log.status().fail_on_panic(|| run(&shared, &mut *duty)));
            // The log may have failed under callers who sleep.
            shared.wake_all();
        });
        threads.push(thread.map_err(|error| Error::io("start a background thread", error))?);
    }
    // The channel closes when each thread is past its hook.
    drop(failed);
    let panicked =
        |name| Error::invalid(format!("the on_thread_start hook has panicked on thread {name}"));
    failures.recv().map_or(Ok(()), |name| Err(panicked(name)))
}

fn run(shared: &Shared, duty: &mut dyn Duty) {
    let log = &*shared.log;
    let (mut breather, mut has_stepped) = (Breather::new(log), false);
    loop {
        let next = duty.next(shared, Instant::now());
        // After `next`, which may have taken the wake-up that says so.
        if log.check().is_err() {
            return;
        }
        if let Next::Idle(until) = next {
            let (linger, start) = (duty.linger(), Instant::now());
            while !duty.wakeup(shared).is_pending() && start.elapsed() < linger {
                thread::yield_now();
            }
            duty.wakeup(shared).await_pending(until);
            (breather, has_stepped) = (Breather::new(log), false);
            continue;
        }
        if std::mem::replace(&mut has_stepped, true) {
            breather.rest(log, || duty.is_behind(shared));
        }
        let is_behind = next == Next::Disk && duty.is_behind(shared);
        duty.step(shared, &mut || {
            breather.rest(log, || is_behind || log.space.is_short(&log.segments))
        });
    }
}
