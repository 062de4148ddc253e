//! Data that outlives its segment's turn: what is written for it, and what comes back after an open.

mod damage;
mod pins;
mod unread;
mod writes;

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use tempfile::TempDir;

use crate::storage::Directory;
use crate::{Durability, Engine, EngineOptions, ManualClock, Page, Queue, QueueSpec, Receive};

const SEGMENT_BYTES: u64 = 32 << 10;
const HOUR: Duration = Duration::from_secs(3600);

/// A directory for engines with no threads.
struct Site {
    directory: TempDir,
    clock: ManualClock,
    options: EngineOptions,
}

impl Site {
    fn new() -> Self {
        let clock = ManualClock::new();
        let options = Engine::options().durability(Durability::Process).clock(clock.clone());
        let directory = tempfile::tempdir().unwrap();
        Self { directory, clock, options: options.segment_bytes(SEGMENT_BYTES) }
    }

    fn open(&self) -> Engine {
        self.open_with(&self.options).unwrap()
    }

    fn open_with(&self, options: &EngineOptions) -> crate::Result<Engine> {
        options.open_manual(Box::new(Directory::lock(self.directory.path())?))
    }

    /// The sizes of the files whose names end in `extension`.
    fn files(&self, extension: &str) -> BTreeMap<String, u64> {
        let files = fs::read_dir(&self.directory).unwrap().map(Result::unwrap);
        let files =
            files.map(|it| (it.file_name().into_string().unwrap(), it.metadata().unwrap().len()));
        files.filter(|file| file.0.ends_with(extension)).collect()
    }
}

fn declare(engine: &Engine, name: &str) -> Queue {
    engine.declare(QueueSpec::new(name).dedupe_window(HOUR).visibility(HOUR)).unwrap()
}

fn payload(number: u64) -> Vec<u8> {
    number.to_le_bytes().repeat(125)
}

/// Passes `count` messages of a kilobyte through the queue "busy".
fn pass_traffic(engine: &Engine, count: u64) {
    let busy = declare(engine, "busy");
    for number in 0..count {
        busy.enqueue(payload(number)).unwrap();
        assert!(busy.ack(busy.try_receive().unwrap().unwrap().receipt()).unwrap());
    }
}

/// The numbers of the messages in a queue that are not dead.
fn numbers(queue: &Queue) -> Vec<u64> {
    let mut all = Vec::new();
    loop {
        let page = all.last().map_or(Page::first(500), |&(id, _)| Page::first(500).after(id));
        let messages = queue.peek(page).unwrap();
        if messages.is_empty() {
            return all.into_iter().map(|it| it.1).collect();
        }
        for message in messages {
            let number = u64::from_le_bytes(*message.payload().first_chunk().unwrap());
            assert_eq!(message.payload(), &payload(number));
            all.push((message.id(), number));
        }
    }
}

fn ack_next(queue: &Queue, mut count: usize) {
    while count > 0 {
        let leases = queue.receive_batch(Receive::up_to(count)).unwrap();
        let acked = queue.ack_batch(leases.iter().map(|lease| lease.receipt())).unwrap();
        assert!(acked > 0 && acked == leases.len());
        count -= acked;
    }
}
