//! Latency at a paced rate: with every processor of a small machine busy, and with one free.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_queue::ArrayQueue;
use leaseq::Durability::Process;
use leaseq::{Engine, Queue, QueueSpec, Upkeep, UpkeepBudget, UpkeepLeft};

use crate::harness::metric::{P50, P99, P999};
use crate::harness::{Chart, Figures, Plan, Round, Row, interrupt};
use crate::load::paced::{Layout, latencies};
use crate::load::payloads::{BATCH, SMALL};
use crate::load::{cycle, threads};
use crate::peers::outside;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "latency",
        about: "enqueue to lease at a paced 100 k/s, Process, from the intended send time",
        plan: |_| Ok(apart()),
    },
    Row {
        name: "latency-free",
        about: "the same on one thread, which leaves the other processors free",
        plan: |_| Ok(together()),
    },
];

/// The consumer runs upkeep after one message in this many, which is about every millisecond.
const UPKEEP_EVERY: u64 = 97;
/// Three seconds of messages.
const PREALLOCATED_BYTES: u64 = 64 << 20;

fn apart() -> Plan {
    let plan = Plan::default()
        .ours("blocking", |round| with_threads(round, Layout::Apart, Duration::from_secs(1)))
        .figure(P50)
        .figure(P99)
        .figure(P999)
        .peer("ArrayQueue", |round| array_queue(round, Layout::Apart))
        .ours("manual upkeep", by_hand);
    let plan =
        ratios(plan).ours("polling", |round| with_threads(round, Layout::Apart, Duration::ZERO));
    let plan = ratios(plan).peer("disruptor", |round| outside::latencies(round, "disruptor"));
    ratios(ratios(plan).peer("Aeron IPC", |round| outside::latencies(round, "aeron")))
        .shown_in(Chart::Latency)
}

fn together() -> Plan {
    let plan = Plan::default().peer("ArrayQueue", |round| array_queue(round, Layout::Together));
    ratios(plan.ours("leaseq", |round| with_threads(round, Layout::Together, Duration::ZERO)))
}

fn ratios(plan: Plan) -> Plan {
    plan.ratio(P50).ratio(P99).ratio(P999)
}

fn with_threads(round: Round<'_>, layout: Layout, wait: Duration) -> Result<Figures> {
    let (_engine, queue) = cycle::open(round.dir, Process)?;
    paced(round, layout, |number| send(&queue, number), |number| take(&queue, number, wait))
}

/// The consumer runs the steps in memory, and wakes a thread of the program's for those on the disk.
fn by_hand(round: Round<'_>) -> Result<Figures> {
    let options = Engine::options().durability(Process).upkeep(Upkeep::Manual);
    let engine = options.preallocate(PREALLOCATED_BYTES).open(round.dir)?;
    let (queue, is_over) = (engine.declare(QueueSpec::new(cycle::QUEUE))?, AtomicBool::new(false));
    let on_disk = || {
        while !is_over.load(SeqCst) {
            engine.run_upkeep(UpkeepBudget::new(Duration::ZERO).may_wait_for_disk(true))?;
            thread::park();
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        let helper = scope.spawn(on_disk);
        let receive = |number| {
            let arrival = take(&queue, number, Duration::ZERO)?;
            let is_time = arrival.is_some() && number % UPKEEP_EVERY == 0;
            if is_time && engine.run_upkeep(Duration::ZERO)? == UpkeepLeft::DiskSteps {
                helper.thread().unpark();
            }
            Ok(arrival)
        };
        let figures = paced(round, Layout::Apart, |number| send(&queue, number), receive);
        is_over.store(true, SeqCst);
        helper.thread().unpark();
        threads::join(helper).and(figures)
    })
}

fn send(queue: &Queue, number: u64) -> Result<()> {
    Ok(queue.enqueue(SMALL.get(number)).map(drop)?)
}

fn take(queue: &Queue, number: u64, wait: Duration) -> Result<Option<Instant>> {
    let Some(lease) = queue.receive_timeout(wait)? else { return Ok(None) };
    let arrival = Instant::now();
    SMALL.check(number, lease.payload())?;
    cycle::ack(queue, &lease).map(|_| Some(arrival))
}

fn array_queue(round: Round<'_>, layout: Layout) -> Result<Figures> {
    let (queue, payloads) = (ArrayQueue::new(1 << 17), SMALL.uncounted());
    let send = |number| {
        let payload = payloads[number as usize % BATCH].clone();
        queue.push(payload).map_err(|_| anyhow!("the consumer fell over a second behind"))
    };
    paced(round, layout, send, |number| {
        let Some(payload) = queue.pop() else { return Ok(None) };
        let arrival = Instant::now();
        SMALL.check(number, &payload).map(|()| Some(arrival))
    })
}

fn paced(
    round: Round<'_>,
    layout: Layout,
    send: impl Fn(u64) -> Result<()> + Sync,
    receive: impl FnMut(u64) -> Result<Option<Instant>> + Send,
) -> Result<Figures> {
    let send = |number| interrupt::check().and_then(|()| send(number));
    Ok(Figures::default().with_percentiles(latencies(layout, round.time, send, receive)?))
}
