//! How far `leaseq work --until-empty` has come, for a person at a terminal.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use indicatif::ProgressBar;
use leaseq::{QueueSet, QueueStore, internal};

use super::handler::Fate;
use crate::cli::output;

/// A job's output wipes the line, and it comes back within this time.
const REDRAW: Duration = Duration::from_millis(200);

pub(super) struct Progress {
    line: ProgressBar,
    retried: AtomicU64,
    dead: AtomicU64,
}

impl Progress {
    /// `None` if nobody would see it. The total is what the queues hold now, and grows if more jobs end than that.
    pub(super) fn show(store: &dyn QueueStore, set: &QueueSet) -> Option<Self> {
        let line = Some(output::progress("{pos}/{len} jobs, {eta} left{wide_msg}"))
            .filter(|it| !it.is_hidden())?;
        let pending = set.queues().filter_map(|(queue, _)| store.stats(queue).ok());
        line.set_length(pending.map(|stats| internal::pending(&stats)).sum());
        line.enable_steady_tick(REDRAW);
        Some(Self { line, retried: 0.into(), dead: 0.into() })
    }

    pub(super) fn count(&self, fate: Fate) {
        let add = |count: &AtomicU64, is_one| {
            count.fetch_add(u64::from(is_one), SeqCst) + u64::from(is_one)
        };
        let is_dead = matches!(fate, Fate::Exhausted | Fate::Dead);
        let (retried, dead) = (add(&self.retried, fate == Fate::Retried), add(&self.dead, is_dead));
        if retried + dead > 0 {
            self.line.set_message(format!(", {retried} retried, {dead} dead"));
        }
        if is_dead || fate == Fate::Succeeded {
            self.line.inc(1);
            self.line.update(|state| state.set_len(state.len().unwrap_or(0).max(state.pos())));
        }
    }

    pub(super) fn finish(&self) {
        self.line.finish_and_clear();
    }
}
