//! Wake-ups that cost one load while nobody sleeps.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use super::contain::{contained, take_failed_wakes};
use super::shim::{self, AtomicUsize, Event, EventListener, Listener, Ordering::SeqCst};
use crate::sync::timer::Delay;

/// A place where threads and tasks wait for a condition.
///
/// A waiter calls [`listen`](Self::listen), checks the condition again, and only then sleeps. Whoever
/// makes the condition true does so with a `SeqCst` write, or under a lock that the check takes too,
/// and then calls [`notify`](Self::notify). One of the two always sees the other.
pub(crate) struct Signal {
    sleepers: AtomicUsize,
    event: Event,
}

impl Signal {
    pub(crate) fn new() -> Self {
        Self { sleepers: AtomicUsize::new(0), event: Event::new() }
    }

    pub(crate) fn listen(&self) -> Sleeper<'_> {
        Sleeper::new(self.event.listen(), &self.sleepers)
    }

    #[inline]
    pub(crate) fn has_sleepers(&self) -> bool {
        shim::write_then_read();
        self.sleepers.load(SeqCst) > 0
    }

    /// Wakes up to `count` sleepers that have not been woken yet.
    #[inline]
    pub(crate) fn notify(&self, count: usize) {
        if self.has_sleepers() {
            self.wake(count);
        }
    }

    /// A waker that panics has woken nobody, so its wake-up goes to the next sleeper.
    #[inline(never)]
    fn wake(&self, mut count: usize) {
        while count > 0 {
            shim::wake(&self.event, count);
            count = take_failed_wakes();
        }
    }

    #[inline]
    pub(crate) fn notify_all(&self) {
        self.notify(usize::MAX);
    }
}

/// One waiter. Dropped with a wake-up that it never used, it passes that on to the next.
pub(crate) struct Sleeper<'a> {
    listener: EventListener,
    _counted: Counted<'a>,
}

impl<'a> Sleeper<'a> {
    /// Counts itself among `sleepers` until it is dropped.
    pub(super) fn new(listener: EventListener, sleepers: &'a AtomicUsize) -> Self {
        sleepers.fetch_add(1, SeqCst);
        shim::fence(SeqCst);
        Self { listener, _counted: Counted(sleepers) }
    }

    /// Blocks until woken, or until `deadline`.
    pub(crate) fn wait(self, deadline: Option<Instant>) {
        match deadline {
            Some(deadline) => drop(self.listener.wait_deadline(deadline)),
            None => self.listener.wait(),
        }
    }

    /// The async twin of [`wait`](Self::wait).
    pub(crate) async fn wait_async(mut self, deadline: Option<Instant>) {
        let mut timer = deadline.map(|at| Delay::new(at.saturating_duration_since(Instant::now())));
        std::future::poll_fn(|cx: &mut Context<'_>| {
            let waker = contained(cx.waker());
            let cx = &mut Context::from_waker(&waker);
            match (Pin::new(&mut self.listener).poll(cx), &mut timer) {
                (Poll::Pending, Some(timer)) => Pin::new(timer).poll(cx),
                (woken, _) => woken,
            }
        })
        .await;
    }
}

struct Counted<'a>(&'a AtomicUsize);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
