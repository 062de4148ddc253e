//! Large engines: opening one at the run's scale, filling it quickly, and letting it come to rest.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leaseq::{Durability, Engine, EngineOptions, Lease, Message, Queue, QueueSpec, Receive};

use super::payloads::BATCH;
use crate::harness::{Round, interrupt};
use crate::probes::processor;

pub(crate) const MIB: u64 = 1 << 20;
/// Longer than any row lasts, on the real clock or a manual one.
pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
/// Every timer from [`soon`] has ended after this long, and no lease of the default length has.
pub(crate) const PAST_SOON: Duration = Duration::from_secs(3);

/// `Process` mode, and otherwise the defaults. Only a run that is scaled down sets the segments' size.
pub(crate) fn options(round: Round<'_>) -> EngineOptions {
    let options = Engine::options().durability(Durability::Process);
    if round.scale < 1.0 { options.segment_bytes(segment_bytes(round)) } else { options }
}

pub(crate) fn segment_bytes(round: Round<'_>) -> u64 {
    round.scaled(32 * MIB).max(MIB / 4)
}

/// From 1 to 2 s, so that timers end in another order than that of their messages.
pub(crate) fn soon(number: u64) -> Duration {
    Duration::from_millis(1000 + number * 617 % 1000)
}

/// The numbers below `count`, a batch at a time.
pub(crate) fn batches(count: u64) -> impl Iterator<Item = Range<u64>> {
    (0..count).step_by(BATCH).map(move |first| first..count.min(first + BATCH as u64))
}

/// Enqueues `count` messages, each made from its number.
pub(crate) fn fill<'a>(
    queue: &Queue,
    count: u64,
    message: impl Fn(u64) -> Message<'a>,
) -> Result<()> {
    batches(count).try_for_each(|numbers| {
        queue.enqueue_batch(numbers.map(&message))?;
        interrupt::check()
    })
}

/// Leases the next `count` messages for a [`DAY`], and gives them to `settle` a batch at a time.
pub(crate) fn lease(
    queue: &Queue,
    count: u64,
    mut settle: impl FnMut(Vec<Lease>) -> Result<()>,
) -> Result<()> {
    batches(count).try_for_each(|numbers| {
        let (wanted, mut leases) = (numbers.count(), Vec::new());
        // A batch ends early rather than wait for a segment.
        while let rest @ 1.. = wanted - leases.len() {
            let count = queue.receive_into(&Receive::up_to(rest).visibility(DAY), &mut leases)?;
            ensure!(count > 0, "{} of {wanted} messages were delivered", leases.len());
        }
        settle(leases).and_then(|()| interrupt::check())
    })
}

pub(crate) fn ack_all(queue: &Queue, leases: &[Lease]) -> Result<()> {
    let held = queue.ack_batch(leases.iter().map(Lease::receipt))?;
    ensure!(held == leases.len(), "only {held} of {} acks held", leases.len());
    Ok(())
}

/// Declares 100,000 queues, the most that an engine may have, and returns them.
pub(crate) fn most_queues(round: Round<'_>, engine: &Engine) -> Result<Vec<Queue>> {
    let declare = |number| {
        interrupt::check()?;
        Ok(engine.declare(QueueSpec::new(format!("queue-{number}")))?)
    };
    (0..round.scaled(100_000)).map(declare).collect()
}

/// Syncs, and waits until the background threads use under a tenth of a processor, so that what
/// follows does not pay for what went before. It gives up after five rounds' time.
pub(crate) fn come_to_rest(round: Round<'_>, engine: &Engine) -> Result<()> {
    engine.sync()?;
    let (look, deadline) = (round.time / 40, Instant::now() + round.time * 5);
    loop {
        let before = processor::of_process();
        thread::sleep(look);
        if processor::of_process() - before < look / 10 || Instant::now() >= deadline {
            return interrupt::check();
        }
    }
}

/// Sleeps, but not through Ctrl-C.
pub(crate) fn sleep(time: Duration) -> Result<()> {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        thread::sleep(left.min(Duration::from_millis(250)));
        interrupt::check()?;
    }
    Ok(())
}
