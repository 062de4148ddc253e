//! Storing the ticks of a store's schedules, whether or not anyone receives from their queues.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use leaseq::QueueStore;
use leaseq::internal::Seal;

const PAUSE: Duration = Duration::from_secs(1);

/// The work of a thread, which ends when the sender is dropped. It also logs when the store fails, fails in another way, and comes back.
pub(super) fn keep(store: Arc<dyn QueueStore>) -> (Sender<()>, impl FnOnce() -> io::Result<()>) {
    let (running, has_ended) = mpsc::channel();
    let run = move || {
        let mut last = None;
        while has_ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            let error = store.tick(Seal).err().map(|error| error.to_string());
            match &error {
                _ if error == last => {}
                Some(error) => tracing::warn!(%error, "the store does not answer"),
                None => tracing::info!("the store answers again"),
            }
            last = error;
        }
        Ok(())
    };
    (running, run)
}
