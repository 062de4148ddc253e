//! The claims that no work on a queue grows with its size. Each test counts entries, steps or wake-ups.

mod holds;
mod producers;
mod replay;
mod ring;
mod segments;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tempfile::TempDir;

use crate::storage::Directory;
use crate::sync::stepping::{Step, watch};
use crate::{Durability, Engine, ManualClock, Message, Queue, QueueSpec};

const SECOND: Duration = Duration::from_secs(1);

/// An engine without threads, and its queue.
struct Site {
    engine: Engine,
    jobs: Queue,
    clock: ManualClock,
    directory: TempDir,
}

fn spec() -> QueueSpec {
    QueueSpec::new("jobs")
}

impl Site {
    fn new(spec: QueueSpec) -> Self {
        Self::in_mode(Durability::Process, spec)
    }

    fn in_mode(durability: Durability, spec: QueueSpec) -> Self {
        let (directory, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let options = Engine::options().durability(durability).clock(clock.clone());
        let engine = options.open_manual(Box::new(Directory::lock(directory.path()).unwrap()));
        let engine = engine.unwrap();
        Self { jobs: engine.declare(spec).unwrap(), engine, clock, directory }
    }

    /// Enqueues `count` messages whose payloads are their numbers.
    fn fill(&self, count: u64, dress: impl Fn(Message<'static>, u64) -> Message<'static>) {
        for number in 0..count {
            self.jobs
                .enqueue(dress(Message::owned(number.to_string().into_bytes()), number))
                .unwrap();
        }
    }
}

/// How many steps of one kind `work` takes.
fn count_steps(kind: Step, work: impl FnOnce()) -> usize {
    let count = Rc::new(Cell::new(0));
    let counter = count.clone();
    watch(move |step| counter.set(counter.get() + usize::from(step == kind)), work);
    count.get()
}
