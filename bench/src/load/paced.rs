//! The time from when a message was due to be sent until a consumer has it.
//!
//! A producer that stalls does not move the schedule, so every message that it held up counts as late. The peers
//! in `bench/outside` compile this file too.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

const INTERVAL: Duration = Duration::from_micros(10);

/// Which processors the producer and the consumer have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// A thread each, on different processors.
    Apart,
    /// One thread sends each message and takes it.
    Together,
}

/// Sends messages for `time`, after a warm-up of a tenth of that, and returns how late each was. `receive` is asked
/// for each message in turn, until it says when that one arrived.
pub(crate) fn latencies(
    layout: Layout,
    time: Duration,
    mut send: impl FnMut(u64) -> Result<()> + Send,
    mut receive: impl FnMut(u64) -> Result<Option<Instant>> + Send,
) -> Result<Vec<Duration>> {
    let timed = time.div_duration_f64(INTERVAL) as u32;
    let warm_up = timed / 10;
    // Filled, so that the consumer takes no page fault on it.
    let mut latencies = vec![Duration::MAX; (warm_up + timed) as usize];
    let start = Instant::now() + Duration::from_millis(2);
    let schedule = || (0..warm_up + timed).map(|at| (u64::from(at), start + INTERVAL * at));
    let mut produce = |(number, due): (u64, Instant)| {
        while Instant::now() < due {
            spin_loop();
        }
        send(number)
    };
    let has_ended = AtomicBool::new(layout == Layout::Together);
    let mut consume = |((number, due), latency): ((u64, Instant), &mut Duration)| {
        poll(|| receive(number), &has_ended).map(|arrival| *latency = arrival - due)
    };
    let mut each = schedule().zip(&mut latencies);
    let panicked = |_| anyhow!("a thread has panicked");
    if layout == Layout::Together {
        let both = || {
            pin(0).and_then(|()| each.try_for_each(|it| produce(it.0).and_then(|()| consume(it))))
        };
        thread::scope(|scope| scope.spawn(both).join()).map_err(panicked)??;
    } else {
        thread::scope(|scope| {
            let consumer = scope.spawn(|| pin(1).and_then(|()| each.try_for_each(consume)));
            let produced =
                scope.spawn(|| pin(0).and_then(|()| schedule().try_for_each(produce))).join();
            has_ended.store(true, SeqCst);
            produced.map_err(panicked)?.and(consumer.join().map_err(panicked)?)
        })?;
    }
    Ok(latencies.split_off(warm_up as usize))
}

fn poll(
    mut receive: impl FnMut() -> Result<Option<Instant>>,
    has_ended: &AtomicBool,
) -> Result<Instant> {
    loop {
        let is_last_try = has_ended.load(SeqCst);
        match receive()? {
            Some(arrival) => return Ok(arrival),
            None if is_last_try => bail!("a message never arrived"),
            None => spin_loop(),
        }
    }
}

/// Keeps this thread to every second processor. Two spinning threads that shared one would measure
/// the scheduler's time slice.
#[cfg(target_os = "linux")]
fn pin(parity: usize) -> Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
    let (allowed, mut chosen) = (sched_getaffinity(None)?, CpuSet::new());
    let processors = (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor));
    processors.skip(parity).step_by(2).for_each(|processor| chosen.set(processor));
    Ok(sched_setaffinity(None, if chosen.count() == 0 { &allowed } else { &chosen })?)
}

#[cfg(not(target_os = "linux"))]
fn pin(_parity: usize) -> Result<()> {
    Ok(())
}
