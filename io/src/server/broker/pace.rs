//! Letting the other clients run in the middle of one client's work.

use futures_lite::future::yield_now;

/// The work between two yields, in bytes copied. It takes about a quarter of a millisecond.
pub(super) const SLICE_BYTES: usize = 256 << 10;
/// What a put, a get, an ack or one row of a listing costs beside its payload.
pub(super) const STEP_COST: usize = 512;
/// What a call costs that takes a lock to look at one thing.
pub(super) const LOOK_COST: usize = 4 << 10;
/// What any other call is taken to cost.
pub(crate) const ADMIN_COST: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Pace {
    spent: usize,
}

impl Pace {
    /// Takes note that the task has just been polled.
    pub(crate) fn restart(&mut self) {
        self.spent = 0;
    }

    /// Counts work that is about to be done, and yields first if the slice has no room for it.
    #[inline]
    pub(crate) async fn spend(&mut self, cost: usize) {
        self.spent += cost;
        if self.spent > SLICE_BYTES {
            self.spent = cost;
            yield_now().await;
        }
    }
}
