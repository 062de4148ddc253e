//! `leaseq export`.

use clap::Args;
use leaseq::QueueStore;
use leaseq_io::operator::Filter;

use super::failure::Outcome;
use super::output::{Output, Row};
use super::sweep::Sweep;

/// Print a queue's messages as JSON lines, with every attribute, for `leaseq import`
///
/// It removes nothing. Pause the queue first if the copy must be exact.
#[derive(Debug, Args)]
pub(super) struct Export {
    /// The queue's name
    queue: String,
    /// Print the dead letters, and not the ready, delayed and leased messages
    #[arg(long)]
    dead: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Export {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        let sweep = Sweep::new(store, &self.queue, &self.filter, self.dead)?;
        if output.is_terminal() {
            sweep.hide_progress();
        }
        match self.dead {
            true => sweep.dead(store, |letters| print(letters, output)),
            false => sweep.alive(store, |messages| print(messages, output)),
        }?;
        drop(sweep);
        // The queue may be purged next, and this is then the only copy.
        output.sync()?;
        let dead = store.stats(&self.queue)?.dead;
        if !self.dead && dead > 0 {
            super::output::note(format_args!(
                "the queue also has dead letters ({dead}); --dead exports those"
            ));
        }
        Ok(())
    }
}

fn print(rows: &[impl Row], output: &mut Output) -> Outcome {
    rows.iter().try_for_each(|row| output.json(&row.json()))
}
