//! What the shipped code relies on in `event_listener`, on loom's primitives: listeners are woken in
//! order, and one that is dropped with an unused wake-up passes it on.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use crate::shim::Mutex;

enum Entry {
    Waiting(Option<Waker>),
    Woken,
    Gone,
}

pub(crate) struct Event(Arc<Mutex<Vec<Entry>>>);

impl Event {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Vec::new())))
    }

    pub(crate) fn listen(&self) -> EventListener {
        let mut entries = self.0.lock();
        entries.push(Entry::Waiting(None));
        EventListener { event: Self(self.0.clone()), index: entries.len() - 1, used: false }
    }
}

pub(crate) fn wake(event: &Event, count: usize) {
    let mut entries = event.0.lock();
    let waiting = entries.iter_mut().filter(|entry| matches!(entry, Entry::Waiting(_)));
    for entry in waiting.take(count) {
        if let Entry::Waiting(Some(waker)) = std::mem::replace(entry, Entry::Woken) {
            waker.wake();
        }
    }
}

pub(crate) struct EventListener {
    event: Event,
    index: usize,
    used: bool,
}

pub(crate) trait Listener {
    fn wait(self);
    fn wait_deadline(self, deadline: Instant) -> Option<()>;
}

impl Listener for EventListener {
    fn wait(self) {
        loom::future::block_on(self);
    }

    /// No time passes in a model, so a lost wake-up shows as a deadlock.
    fn wait_deadline(self, _deadline: Instant) -> Option<()> {
        self.wait();
        Some(())
    }
}

impl Future for EventListener {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let woken = match &mut self.event.0.lock()[self.index] {
            Entry::Waiting(waker) => {
                *waker = Some(cx.waker().clone());
                false
            }
            Entry::Woken | Entry::Gone => true,
        };
        self.used = woken;
        if woken { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for EventListener {
    fn drop(&mut self) {
        if self.used || std::thread::panicking() {
            return;
        }
        let entry = std::mem::replace(&mut self.event.0.lock()[self.index], Entry::Gone);
        if matches!(entry, Entry::Woken) {
            wake(&self.event, 1);
        }
    }
}
