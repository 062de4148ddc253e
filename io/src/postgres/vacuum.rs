//! Vacuuming after many changes. Each change leaves a dead index entry where receives begin to look, and
//! autovacuum comes once a minute at best.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use leaseq::internal::Mutex;

use super::pool::Pool;

/// The entries of so many changes fill about a hundred pages.
const CHANGES: usize = 10_000;
/// A vacuum reads every index, so it is followed by a rest this many times as long.
const REST_FACTOR: u32 = 20;

#[derive(Default)]
pub(super) struct Vacuum(Mutex<State>);

#[derive(Default)]
struct State {
    changes: usize,
    is_running: bool,
    rest_until: Option<Instant>,
}

/// Counts changed rows, and starts a vacuum on a thread of its own when one is due.
pub(super) fn count(pool: &Arc<Pool>, changes: usize) {
    let mut state = pool.vacuum.0.lock();
    state.changes = state.changes.saturating_add(changes);
    let is_rested = || state.rest_until.is_none_or(|until| until <= Instant::now());
    if state.changes >= CHANGES && !state.is_running && is_rested() {
        let pool = pool.clone();
        let thread = thread::Builder::new().name("leaseq-vacuum".into()).spawn(move || run(&pool));
        *state = State { changes: 0, is_running: thread.is_ok(), rest_until: None };
    }
}

/// It has a connection of its own, so that no call waits for it.
fn run(pool: &Pool) {
    let start = Instant::now();
    let vacuumed = pool.connect().and_then(|connection| {
        let sql = "VACUUM (SKIP_LOCKED) leaseq_documents";
        let done = connection.call(async |client| client.batch_execute(sql).await);
        done.map_err(|failure| pool.explain("vacuum", &failure))
    });
    if let Err(error) = vacuumed {
        tracing::debug!(%error, "the table is left to autovacuum");
    }
    let mut state = pool.vacuum.0.lock();
    state.is_running = false;
    state.rest_until = Some(Instant::now() + start.elapsed() * REST_FACTOR);
}
