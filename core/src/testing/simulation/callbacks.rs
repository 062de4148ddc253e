//! Wakers and a subscriber that panic, which must change nothing at all.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::coverage::Kind;
use super::disk::Disk;
use super::world::World;
use crate::call::driver::Waitable;
use crate::sync::line::Room;

/// A task that sleeps, and is never polled again.
pub(super) type Sleeper = Pin<Box<dyn Future<Output = ()>>>;

/// Counts its panics, and keeps them from the panic hook.
pub(super) struct Panicking(pub(super) Disk);

impl Panicking {
    fn panic(&self, kind: Kind) {
        self.0.count(|coverage| coverage.count(kind));
        resume_unwind(Box::new(kind))
    }
}

impl World {
    /// Has a task sleep on a queue or on the log's syncs, until the engine's life ends.
    pub(super) fn add_a_panicking_sleeper(&mut self) {
        let Some(name) = self.any_queue() else { return };
        let (queue, shared) = (self.queue(name).state.clone(), self.engine().shared().clone());
        let choice = self.dice.below(3);
        let mut sleeper: Sleeper = Box::pin(async move {
            let syncs = &shared.log.status().sync_ended;
            let mut place = queue
                .producers()
                .filter(|_| choice == 1)
                .map(|line| line.join(Room::default(), None));
            let signal = if choice == 0 { syncs } else { queue.deliverable() };
            let in_line = place.as_mut().and_then(|place| place.sleeper.take());
            in_line.unwrap_or_else(|| signal.listen()).wait_async(None).await;
        });
        let waker = Waker::from(Arc::new(Panicking(self.disk.clone())));
        assert!(sleeper.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        self.sleepers.push(sleeper);
    }
}

impl Wake for Panicking {
    fn wake(self: Arc<Self>) {
        self.panic(Kind::PanickingWaker);
    }
}

impl Subscriber for Panicking {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, _: &Event<'_>) {
        self.panic(Kind::PanickingSubscriber);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
