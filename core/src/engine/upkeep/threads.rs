//! The engine's four background threads. Each sleeps until it has work, or for about a second.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::engine::shared::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::queue::serve_alarms;
use crate::reclaim::Urgency;
use crate::sync::contain::contain;
use crate::sync::shim::pin;

const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// A cut syncs the active segment, so under fast writers several segments share one. A directory with a
/// limit may need their room sooner.
const CUT_INTERVAL: Duration = Duration::from_millis(100);

type Duty = fn(&Shared);

/// Starts the threads, adding each to `threads`. They end once the log has stopped.
pub(crate) fn start(shared: &Arc<Shared>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
    let duties: [(&str, Duty); 4] = [
        ("leaseq-prepare", prepare),
        ("leaseq-sync", sync),
        ("leaseq-reclaim", reclaim),
        ("leaseq-alarms", alarms),
    ];
    for (name, duty) in duties {
        let shared = shared.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || run(&shared, duty));
        threads.push(thread.map_err(|error| Error::io("start a background thread", error))?);
    }
    Ok(())
}

fn run(shared: &Shared, duty: Duty) {
    contain(|| shared.log.status().fail_on_panic(|| duty(shared)));
    // The log may have failed under callers who sleep.
    shared.wake_all();
}

/// Has the next segment ready before the active one fills.
fn prepare(shared: &Shared) {
    while shared.log.check().is_ok() {
        report(shared.log.allocator().prepare());
        shared.reclaimer.wanted.notify();
        shared.log.status().prepare_wanted.wait(None);
    }
}

/// Syncs for async callers, and flushes what nobody waits for.
fn sync(shared: &Shared) {
    let (log, interval) = (&*shared.log, shared.settings.flush_interval);
    let mut flushed_at = Instant::now();
    while log.check().is_ok() {
        report(log.serve_tickets());
        // A cut serves as the flush, and writes no garbage.
        flushed_at = shared.reclaimer.cut_at().map_or(flushed_at, |at| at.max(flushed_at));
        if flushed_at.elapsed() >= interval {
            flushed_at = Instant::now();
            report(log.flush());
        }
        log.status().sync_wanted.wait(Some(flushed_at + interval));
    }
}

/// Makes a pass when a segment has ended, and once a second tidies the subjects that are due.
fn reclaim(shared: &Shared) {
    let (log, reclaimer) = (&*shared.log, &shared.reclaimer);
    let rest = if log.config.max_disk_bytes.is_none() { CUT_INTERVAL } else { Duration::ZERO };
    let activity = || (log.segments.tail(&pin()), reclaimer.cut_at());
    let (mut tidy_at, mut seen) = (Instant::now() + TIDY_INTERVAL, activity());
    let (mut active, mut is_tidying, mut has_more) = (None, false, false);
    while log.check().is_ok() {
        let is_new_round = Instant::now() >= tidy_at;
        if is_new_round {
            tidy_at = Instant::now() + TIDY_INTERVAL;
            log.trash.empty();
            log.release_deleted();
            report(log.unshare().and(log.shrink_pool()).and(reclaimer.begin_tidying()));
        }
        let was_tidying = is_tidying || is_new_round;
        is_tidying = was_tidying && report(reclaimer.tidy());
        let has_rolled = active.replace(log.segments.active_number()) != active;
        if is_new_round || was_tidying && !is_tidying {
            has_more = report(reclaimer.reclaim(Urgency::Tidying, false));
            if std::mem::replace(&mut seen, activity()) != seen {
                // The reserve follows the log, even if no segment fills again.
                log.status().prepare_wanted.notify();
            }
        } else if has_rolled || has_more {
            // A cut is cheapest just after a segment has begun, so a rest ends with a roll.
            let is_resting = !has_more && reclaimer.cut_at().is_some_and(|at| at.elapsed() < rest);
            has_more = report(reclaimer.reclaim(Urgency::Routine, is_resting));
        }
        if !is_tidying && !has_more {
            reclaimer.wanted.wait(Some(tidy_at));
        }
    }
}

/// Wakes sleepers when a lease lapses or a delay ends.
fn alarms(shared: &Shared) {
    let (time, changed) = (&shared.log.time, &shared.alarms.changed);
    time.watch(changed);
    while shared.log.check().is_ok() {
        let next = serve_alarms(&shared.alarms, time.now().millis());
        changed.wait(next.and_then(|next| time.instant_of(next)));
    }
}

/// Nobody waits for upkeep. The caller who needs what failed tries again, and gets the error.
fn report<T: Default>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        if error.kind() != ErrorKind::Closed {
            contain(|| tracing::warn!(%error, "upkeep failed"));
        }
        T::default()
    })
}
