//! A batch in flight: before its dispatch, and after.

use std::fmt;
use std::iter;
use std::sync::Arc;

use super::batch::{Batch, InitialOutcomes, Outcome};
use super::channel::Channel;
use super::dispatcher::{Dispatcher, Entry};
use super::limiter::{Limiter, Permit};
use super::report::Report;
use crate::sync::contain::contain;
use crate::sync::locks::Mutex;

/// A batch that holds in-flight room. It is the only way to the handler, and takes no other items, so
/// a new batch or a replacement goes through `reserve` again.
#[must_use = "nothing reaches the handler until it is dispatched"]
pub struct Admitted<'a, T> {
    pub(super) channel: &'a Channel<T>,
    pub(super) permit: Permit<&'a Limiter>,
    pub(super) batch: Batch<T>,
    pub(super) initial: InitialOutcomes,
}

impl<T> Admitted<'_, T> {
    /// The items.
    pub fn batch(&self) -> &Batch<T> {
        &self.batch
    }

    /// Hands the batch to the channel's threads, without blocking. Its room returns when it settles.
    pub fn dispatch(self) -> Delivery<T> {
        self.dispatch_part(|_, _| true)
    }

    /// As [`dispatch`](Self::dispatch), for the items that `is_wanted` picks by index and value. The
    /// others end as not attempted. Those that could not be decoded go to the policy unasked.
    pub fn dispatch_part(self, mut is_wanted: impl FnMut(usize, &T) -> bool) -> Delivery<T> {
        let initial = self.initial.into_iter().flatten().chain(iter::repeat(Outcome::NotAttempted));
        let entry = |(index, (item, outcome)): (usize, (T, Outcome))| {
            let is_open = outcome.failure().is_some() || is_wanted(index, &item);
            Entry::new(index, item, outcome, is_open)
        };
        let entries =
            self.batch.into_items().into_iter().zip(initial).enumerate().map(entry).collect();
        let permit = self.permit.into_owned(self.channel.limiter().clone());
        let (report, receiver) = oneshot::channel();
        let sent = self.channel.dispatched.send(Dispatched { entries, permit, report });
        assert!(sent.is_ok(), "a channel's threads outlive its handles");
        Delivery { report: Mutex::new(receiver) }
    }

    /// Settles with nothing dispatched: returns the room, as a drop does, and gives the batch back.
    #[inline]
    pub fn settle(self) -> Batch<T> {
        self.batch
    }
}

/// A batch on its way to a channel's thread.
pub(super) struct Dispatched<T> {
    entries: Vec<Entry<T>>,
    permit: Permit<Arc<Limiter>>,
    report: oneshot::Sender<Report<T>>,
}

impl<T: Send + Sync> Dispatched<T> {
    pub(super) fn settle(self, dispatcher: &Dispatcher<T>) {
        let Self { entries, permit, report } = self;
        let ended = dispatcher.run(entries);
        if report.is_closed() && !ended.is_complete() {
            contain(|| {
                tracing::warn!(
                    "a delivery that nobody waits for ended with items that were not handled"
                );
            });
        }
        // Before the report is sent: `Delivery::wait` promises that the room has been returned.
        drop(permit);
        // If the `Delivery` is gone, the failed send drops the items here. Their destructors are users'
        // code, and a panic in one must not end the channel's thread.
        contain(|| drop(report.send(ended)));
    }
}

/// A dispatched batch. Dropping it cancels nothing, but nobody then learns how the items ended.
pub struct Delivery<T> {
    /// The receiver is not `Sync`. The lock lets threads share a `Delivery` to ask `is_settled`.
    report: Mutex<oneshot::Receiver<Report<T>>>,
}

const ALWAYS_REPORTED: &str = "a channel's thread reports on every batch that it takes";

impl<T> Delivery<T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_settled(&self) -> bool {
        self.report.lock().has_message()
    }

    /// Blocks until every item has ended. The batch's room has then been returned.
    pub fn wait(self) -> Report<T> {
        self.report.into_inner().recv().expect(ALWAYS_REPORTED)
    }

    /// The async twin of [`wait`](Self::wait).
    pub async fn wait_async(self) -> Report<T> {
        self.report.into_inner().await.expect(ALWAYS_REPORTED)
    }
}

impl<T> fmt::Debug for Admitted<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admitted").field(&self.batch).finish()
    }
}

impl<T> fmt::Debug for Delivery<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("is_settled", &self.is_settled()).finish()
    }
}
