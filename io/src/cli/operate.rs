//! `leaseq purge`, `drop`, `pause` and `resume`.

use clap::Args;
use leaseq::internal::pending;
use leaseq::{QueueStats, QueueStore};
use leaseq_io::AnyStore;
use serde_json::json;

use super::choose::print_count;
use super::failure::Outcome;
use super::output::{Output, while_waiting};
use super::terminal;
use super::units::counted;

#[derive(Debug, Args)]
pub(super) struct RemoveArgs {
    /// The queue's name
    queue: String,
    /// Do not ask, even at a terminal
    #[arg(long, short)]
    yes: bool,
}

#[derive(Debug, Args)]
pub(super) struct PauseArgs {
    /// The queue's name
    queue: String,
}

impl RemoveArgs {
    pub(super) fn purge(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        self.confirm("Purge", store)?;
        print_count("purged", while_waiting("purging", || store.purge(&self.queue))?, output)
    }

    pub(super) fn drop_queue(self, store: &AnyStore, output: &mut Output) -> Outcome {
        self.confirm("Drop", store)?;
        print_count("dropped", while_waiting("dropping", || store.drop_queue(&self.queue))?, output)
    }

    fn confirm(&self, verb: &str, store: &dyn QueueStore) -> Outcome {
        if self.yes {
            return Ok(());
        }
        terminal::confirm(|| {
            let stats = store.stats(&self.queue)?;
            let QueueStats { ready, delayed, leased, dead, .. } = stats;
            Ok(format!(
                "{verb} queue {:?}, which holds {} ({ready} ready, {delayed} delayed, {leased} leased, \
                 {dead} dead)?",
                self.queue,
                counted(pending(&stats) + dead, "message")
            ))
        })
    }
}

impl PauseArgs {
    pub(super) fn set_paused(
        self,
        is_paused: bool,
        store: &dyn QueueStore,
        output: &mut Output,
    ) -> Outcome {
        if is_paused { store.pause(&self.queue) } else { store.resume(&self.queue) }?;
        let done = if is_paused { "paused" } else { "resumed" };
        output.change(format_args!("{done} {}", self.queue), json!({ "paused": is_paused }))
    }
}
