//! What the tests set up again and again.

use std::thread;
use std::time::{Duration, Instant};

use leaseq::worker::{Backoff, Worker};
use leaseq::{Page, Queue, QueueSpec};

use crate::wrapped::Bench;

/// Longer than anything that works takes.
pub(crate) const AGES: Duration = Duration::from_secs(30);

/// Waits for another thread to make `holds` true.
#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < AGES, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

/// The queue "jobs", with 3 attempts, 30 s leases and these messages.
pub(crate) fn jobs(payloads: &[&str]) -> (Bench, Queue) {
    let bench = Bench::new();
    let queue = bench.engine.declare(QueueSpec::new("jobs").max_attempts(3)).unwrap();
    for payload in payloads {
        queue.enqueue(*payload).unwrap();
    }
    (bench, queue)
}

/// A worker for "jobs" on the bench's clock, which retries at once.
pub(crate) fn worker(bench: &Bench) -> Worker {
    Worker::new(bench.engine.clone(), "jobs").clock(bench.clock.clone()).backoff(Backoff::NONE)
}

/// The attempts and the reason of each dead letter.
pub(crate) fn dead(queue: &Queue) -> Vec<(u32, String)> {
    let letters = queue.dead_letters(Page::first(100)).unwrap();
    letters.iter().map(|letter| (letter.attempts(), letter.reason().to_owned())).collect()
}
