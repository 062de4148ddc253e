//! Whether waking one of many costs more than waking one of few: a lease's timer, or a blocked producer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use futures_lite::StreamExt;
use futures_util::stream::FuturesUnordered;
use leaseq::{ManualClock, Message, Queue, QueueSpec};

use crate::harness::metric::{Metric, P50};
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::cycle::{self, QUEUE};
use crate::load::large;
use crate::load::payloads::{SMALL, TINY};

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "ring-timer",
        about: "the receive that finds one lapsed lease, in a backlog of plain messages",
        plan: |_| Ok(timers()),
    },
    Row {
        name: "producers",
        about: "a message through a queue at its cap, with async producers waiting for room",
        plan: |_| Ok(producers()),
    },
];

const EACH: Metric = Metric::seconds("a message");
const VISIBILITY: Duration = Duration::from_millis(10);

fn timers() -> Plan {
    Plan::default()
        .peer("100,000", |round| lapses(round, 100_000))
        .ours("500,000", |round| lapses(round, 500_000))
        .ratio(P50)
        .at_most(2.0)
        .ours("5 M", |round| lapses(round, 5_000_000))
        .ratio(P50)
        .at_most(2.0)
}

/// Each step lets the lease of the oldest message lapse, takes it again, and replaces it.
fn lapses(round: Round<'_>, messages: u64) -> Result<Figures> {
    let clock = ManualClock::new();
    let engine = large::options(round).clock(clock.clone()).open(round.dir)?;
    let queue = engine.declare(QueueSpec::new(QUEUE).visibility(VISIBILITY))?;
    large::fill(&queue, round.scaled(messages), |number| Message::new(TINY.get(number)))?;
    large::come_to_rest(round, &engine)?;
    let mut times = Vec::new();
    round.short().count(|number| {
        queue.try_receive()?;
        clock.advance(2 * VISIBILITY);
        let start = Instant::now();
        let lease = queue.try_receive()?.context("a message was not delivered")?;
        times.push(start.elapsed());
        ensure!(lease.attempt() == 2, "a lapsed message did not come first");
        queue.enqueue(TINY.get(number))?;
        cycle::ack(&queue, &lease)
    })?;
    Ok(Figures::default().with_percentiles(times))
}

fn producers() -> Plan {
    Plan::default()
        .peer("50 blocked", |round| blocked(round, 50))
        .ours("5,000 blocked", |round| blocked(round, 5000))
        .ratio(EACH)
        .at_most(2.0)
}

/// One thread is the consumer and polls the producers, so each producer that is woken adds to the time.
fn blocked(round: Round<'_>, producers: usize) -> Result<Figures> {
    let engine = large::options(round).open(round.dir)?;
    let queue = engine.declare(QueueSpec::new(QUEUE).max_messages(1))?;
    let mut tasks: FuturesUnordered<_> = (0..producers).map(|_| produce(&queue)).collect();
    let woken = Arc::new(Woken(AtomicBool::new(true)));
    let waker = Waker::from(woken.clone());
    let rate = round.short().rate(|_| {
        while woken.0.swap(false, SeqCst) {
            if let Poll::Ready(ended) = tasks.poll_next(&mut Context::from_waker(&waker)) {
                bail!("a producer ended with {ended:?}");
            }
        }
        let Some(lease) = queue.try_receive()? else {
            // The producer whose turn it is may be waiting for a segment.
            let deadline = Instant::now() + Duration::from_secs(10);
            while !woken.0.load(SeqCst) {
                ensure!(Instant::now() < deadline, "no producer took the room that an ack made");
                std::thread::yield_now();
            }
            return Ok(0);
        };
        SMALL.check(0, lease.payload())?;
        cycle::ack(&queue, &lease)
    })?;
    Ok(Figures::default().with(EACH, 1.0 / rate))
}

async fn produce(queue: &Queue) -> leaseq::Error {
    loop {
        if let Err(error) = queue.enqueue_timeout_async(SMALL.get(0), Duration::MAX).await {
            return error;
        }
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}
