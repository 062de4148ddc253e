//! The engine's four background threads. Each sleeps until it has work, or for about a second.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::cleaner::Urgency;
use super::shared::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::log::Deletion;
use crate::sync::shim::pin;

const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// How many tidy intervals an idle engine lets pass between visits to its queues.
const IDLE_INTERVALS: u32 = 60;
/// Each deletion syncs the active segment, so under fast writers several segments share one. A directory
/// with a limit may need their room sooner.
const DELETION_INTERVAL: Duration = Duration::from_millis(100);

type Duty = fn(&Shared);

/// Starts the threads, adding each to `threads`. They end once the log has stopped.
pub(super) fn start(shared: &Arc<Shared>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
    let duties: [(&str, Duty); 4] = [
        ("leaseq-prepare", prepare),
        ("leaseq-sync", sync),
        ("leaseq-reclaim", reclaim),
        ("leaseq-alarms", alarms),
    ];
    for (name, duty) in duties {
        let shared = shared.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || duty(&shared));
        threads.push(thread.map_err(|error| Error::io("start a background thread", error))?);
    }
    Ok(())
}

/// Has the next segment ready before the active one fills.
fn prepare(shared: &Shared) {
    while shared.log.check().is_ok() {
        note(shared.prepare());
        shared.reclaim_wanted.ring();
        shared.log.prepare_wanted.wait(None);
    }
    // The log may have failed under callers who sleep.
    shared.wake_all();
}

/// Syncs for async callers, flushes what nobody waits for, and deletes what the cleaner has left to it.
fn sync(shared: &Shared) {
    let (mut delete_at, mut flush_at) = (Instant::now(), Instant::now() + shared.flush_interval);
    while shared.log.check().is_ok() {
        note(shared.log.serve_tickets());
        if Instant::now() >= flush_at {
            flush_at = Instant::now() + shared.flush_interval;
            note(shared.flush());
        } else if Instant::now() >= delete_at {
            let deletion = shared.delete_what_is_left();
            if matches!(deletion, Ok(Deletion::Done)) && shared.log.config.max_disk_bytes.is_none()
            {
                delete_at = Instant::now() + DELETION_INTERVAL;
            }
            note(deletion.map(drop));
        }
        shared.log.sync_wanted.wait(Some(flush_at));
    }
}

fn reclaim(shared: &Shared) {
    let (mut tidy_at, mut tail) = (Instant::now() + TIDY_INTERVAL, shared.log.tail(&pin()));
    let mut idle_intervals = 0;
    while shared.log.check().is_ok() {
        let is_tidying = Instant::now() >= tidy_at;
        if is_tidying {
            tidy_at = Instant::now() + TIDY_INTERVAL;
            let old_tail = std::mem::replace(&mut tail, shared.log.tail(&pin()));
            idle_intervals = if tail == old_tail { idle_intervals % IDLE_INTERVALS + 1 } else { 0 };
            if idle_intervals > 1 {
                shared.log.unmap_deleted();
                shared.reclaim_wanted.wait(Some(tidy_at));
                continue;
            }
        }
        note(reclaim_once(shared, is_tidying));
        if is_tidying {
            // The reserve shrinks with the log, even if no segment fills again.
            shared.log.prepare_wanted.ring();
        }
        shared.reclaim_wanted.wait(Some(tidy_at));
    }
}

pub(super) fn reclaim_once(shared: &Shared, is_tidying: bool) -> Result<()> {
    let mut tidied = Ok(());
    if is_tidying {
        tidied = shared.tidy();
        shared.catalog.all().iter().for_each(|queue| queue.shrink());
    }
    shared.reclaim(Urgency::Routine).and(tidied)
}

/// Wakes sleepers when a lease lapses or a delay ends.
fn alarms(shared: &Shared) {
    let (time, bell) = (&shared.log.time, &shared.alarms.bell);
    time.watch(bell);
    while shared.log.check().is_ok() {
        let next = shared.alarms.serve(time.now().millis());
        bell.wait(next.and_then(|next| time.instant_of(next)));
    }
}

/// Nobody waits for upkeep. The caller who needs what failed tries again, and gets the error.
fn note(outcome: Result<()>) {
    match outcome {
        Err(error) if error.kind() != ErrorKind::Closed => tracing::warn!(%error, "upkeep failed"),
        _ => {}
    }
}
