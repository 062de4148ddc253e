//! Data that lies long on the disk: what it costs a busy queue beside it, and how fast it is read back.

use std::thread;
use std::time::Instant;

use anyhow::{Context, Ok, Result, ensure};
use leaseq::{Durability, Engine, Message, Queue, QueueSpec, Stream, StreamSpec};

use crate::harness::metric::{Metric, Unit};
use crate::harness::{Figures, Plan, Round, Row, interrupt};
use crate::load::bystanders::Longest;
use crate::load::cycle::{self, QUEUE};
use crate::load::large::{self, MIB};
use crate::load::payloads::{BATCH, LARGE, LARGE_BYTES};
use crate::probes::files;
use crate::probes::transfers::Transfers;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "cold",
        about: "a paced queue in Process mode, beside data that fills three quarters of 1 GiB",
        plan: |_| Ok(neighbours()),
    },
    Row {
        name: "cold-drain",
        about: "draining 512 MiB in Disk mode, once its pages have left memory",
        plan: |_| Ok(drains()),
    },
];

const WRITTEN: Metric = Metric { name: "bytes a byte", unit: Unit::Number };
const CYCLE: Metric = Metric::seconds("longest cycle");
const EACH_MIB: Metric = Metric::seconds("a MiB");

/// Data that moves takes one message, and loses its oldest, for this many cycles of the busy queue.
const CYCLES_A_MOVE: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    IdleBacklog,
    MovingBacklog,
    FullStream,
}

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Apart,
    /// With a cycle of the busy queue after each message.
    Mixed,
}

fn neighbours() -> Plan {
    let cases = [
        ("idle backlog", Shape::IdleBacklog, Arrival::Apart),
        ("idle backlog, mixed", Shape::IdleBacklog, Arrival::Mixed),
        ("full stream", Shape::FullStream, Arrival::Apart),
        ("moving backlog, mixed", Shape::MovingBacklog, Arrival::Mixed),
    ];
    cases.into_iter().fold(Plan::default(), |plan, (name, shape, arrival)| {
        plan.ours(name, move |round| beside(round, shape, arrival))
            .figure(WRITTEN)
            .at_most(2.5)
            .figure(CYCLE)
            .at_most(0.1)
    })
}

enum Cold {
    Backlog(Queue),
    Stream(Stream),
}

impl Cold {
    fn declare(engine: &Engine, shape: Shape, bytes: u64) -> leaseq::Result<Self> {
        match shape {
            Shape::FullStream => {
                engine.declare_stream(StreamSpec::new("cold").max_bytes(bytes)).map(Self::Stream)
            }
            _ => engine.declare(QueueSpec::new("cold")).map(Self::Backlog),
        }
    }

    fn add(&self, number: u64) -> leaseq::Result<()> {
        match self {
            Self::Backlog(queue) => queue.enqueue(LARGE.get(number)).map(drop),
            Self::Stream(stream) => stream.append(LARGE.get(number)).map(drop),
        }
    }

    /// A stream's retention does this by itself.
    fn remove_oldest(&self, number: u64) -> Result<()> {
        let Self::Backlog(queue) = self else { return Ok(()) };
        let lease = queue.try_receive()?.context("the backlog is empty")?;
        LARGE.check(number, lease.payload())?;
        cycle::ack(queue, &lease).map(drop)
    }
}

/// The busy queue passes as many bytes as the limit, in five rounds' time if the engine keeps up.
/// If not, it stops after three times as long.
fn beside(round: Round<'_>, shape: Shape, arrival: Arrival) -> Result<Figures> {
    let limit = round.scaled(1024 * MIB).max(4 * MIB);
    let (held, cycles) = (limit / 4 * 3 / LARGE_BYTES, limit / LARGE_BYTES);
    let engine = large::options(round).max_disk_bytes(limit).open(round.dir)?;
    let cold = Cold::declare(&engine, shape, held * LARGE_BYTES)?;
    let busy = engine.declare(QueueSpec::new(QUEUE))?;
    let one_cycle = |number| cycle::one(&busy, &LARGE, number, |message| message);
    for number in 0..held {
        cold.add(number)?;
        if arrival == Arrival::Mixed {
            one_cycle(number)?;
        }
        interrupt::check()?;
    }
    engine.sync()?;

    let (start, mut longest, mut done, mut moves) = (Instant::now(), Longest::default(), 0, 0);
    let batch_time = (round.time * 5).mul_f64(BATCH as f64 / cycles as f64);
    let (passed, transfers) = Transfers::during(|| {
        for numbers in large::batches(cycles) {
            // From now, so that no burst makes up for a stall.
            let due = Instant::now() + batch_time;
            for number in numbers {
                done += longest.time(|| one_cycle(number))?;
                if shape != Shape::IdleBacklog && number % CYCLES_A_MOVE == 0 {
                    longest.time(|| {
                        cold.remove_oldest(moves).and_then(|()| Ok(cold.add(held + moves)?))
                    })?;
                    moves += 1;
                }
            }
            thread::sleep(due.saturating_duration_since(Instant::now()));
            interrupt::check()?;
            if start.elapsed() > round.time * 15 {
                break;
            }
        }
        large::come_to_rest(round, &engine)
    });
    passed?;
    let written = transfers.filter(|it| it.dirtied > 0.0).map(Transfers::written);
    let enqueued = ((done + moves) * LARGE_BYTES) as f64;
    Ok(Figures::default()
        .with(WRITTEN, written.map(|bytes| bytes / enqueued))
        .with_time(CYCLE, longest.0))
}

fn drains() -> Plan {
    Plan::default()
        .peer("after a reopen", |round| drain(round, true))
        .ours("as written", |round| drain(round, false))
        .ratio(EACH_MIB)
        .at_most(1.25)
}

/// Stops after two rounds' time, if the queue is not empty by then.
fn drain(round: Round<'_>, is_reopened: bool) -> Result<Figures> {
    let open = || large::options(round).durability(Durability::Disk).open(round.dir);
    let (mut engine, messages) = (open()?, round.scaled(512 * MIB).div_ceil(LARGE_BYTES));
    let queue = engine.declare(QueueSpec::new(QUEUE))?;
    large::fill(&queue, messages, |number| Message::new(LARGE.get(number)))?;
    drop(queue);
    if is_reopened {
        engine.close()?;
        drop(engine);
        engine = open()?;
    }
    large::come_to_rest(round, &engine)?;
    files::evict(round.dir)?;

    let (queue, start, mut drained) = (engine.queue(QUEUE)?, Instant::now(), 0);
    let (result, transfers) = Transfers::during(|| {
        while drained < messages && start.elapsed() < round.time * 2 {
            large::lease(&queue, (messages - drained).min(BATCH as u64), |leases| {
                for lease in &leases {
                    LARGE.check(drained, lease.payload())?;
                    drained += 1;
                }
                large::ack_all(&queue, &leases)
            })?;
        }
        Ok(start.elapsed())
    });
    let (time, bytes) = (result?, (drained * LARGE_BYTES) as f64);
    ensure!(queue.stats()?.ready == messages - drained, "the rest of the messages are not waiting");
    // If most came from memory after all, as on tmpfs, the time says nothing of the disk.
    let is_from_disk = transfers.is_some_and(|it| it.read > bytes / 2.0);
    let each = time.as_secs_f64() * MIB as f64 / bytes;
    Ok(Figures::default().with(EACH_MIB, is_from_disk.then_some(each)))
}
