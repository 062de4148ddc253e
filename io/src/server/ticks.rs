//! Storing the ticks of a store's schedules, whether or not anyone receives from their queues.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use leaseq::QueueStore;
use leaseq::internal::Seal;

const PAUSE: Duration = Duration::from_secs(1);

/// The work of a thread, which ends when the sender is dropped. It also logs when the store goes away and comes back.
pub(super) fn keep(store: Arc<dyn QueueStore>) -> (Sender<()>, impl FnOnce() -> io::Result<()>) {
    let (running, has_ended) = mpsc::channel();
    let run = move || {
        let mut was_away = false;
        while has_ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            let outcome = store.tick(Seal);
            match (&outcome, was_away) {
                (Err(error), false) => tracing::warn!(%error, "the store does not answer"),
                (Ok(()), true) => tracing::info!("the store answers again"),
                _ => {}
            }
            was_away = outcome.is_err();
        }
        Ok(())
    };
    (running, run)
}
