//! The disk that an engine takes while a busy queue passes many times what it holds.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Ok, Result, ensure};
use leaseq::{Queue, QueueSpec, StreamSpec, Update};

use crate::harness::metric::{Metric, RATE, Unit};
use crate::harness::{Figures, Plan, Round, Row, interrupt};
use crate::load::bystanders::Longest;
use crate::load::cycle::{self, QUEUE};
use crate::load::large::{self, MIB};
use crate::load::payloads::{LARGE, LARGE_BYTES, SMALL};
use crate::load::threads;
use crate::probes::files;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "retained",
        about: "the directory's peak size, with 1,000 MiB retained beside an unpaced queue",
        plan: |_| {
            let plan = Plan::default().ours("leaseq", retained);
            Ok(plan.over(PEAK, BOUND).at_most(1.0).figure(RATE).figure(CYCLE))
        },
    },
    Row {
        name: "pinned",
        about: "the disk in use under a limit of 256 MiB, with deleted files that are still mapped",
        plan: |_| Ok(pins()),
    },
];

const PEAK: Metric = Metric { name: "peak", unit: Unit::Bytes };
const BOUND: Metric = Metric { name: "documented bound", unit: Unit::Bytes };
const LIMIT: Metric = Metric { name: "max_disk_bytes", unit: Unit::Bytes };
const AT_REST: Metric = Metric { name: "at rest", unit: Unit::Bytes };
const REPORTED: Metric = Metric { name: "log_stats", unit: Unit::Bytes };
const CYCLE: Metric = Metric::seconds("longest cycle");

const RESERVE_FILE: &str = "leaseq.reserve";
/// What "a few segments" is taken to mean in the bound of `docs/operating.md`.
const FEW_SEGMENTS: u64 = 4;
const LOOK_INTERVAL: Duration = Duration::from_millis(5);

/// The queue passes eight times what is retained, or runs for five rounds' time.
fn retained(round: Round<'_>) -> Result<Figures> {
    let engine = large::options(round).open(round.dir)?;
    let stream = engine.declare_stream(StreamSpec::new("events"))?;
    let events = round.scaled(1000 * MIB).div_ceil(LARGE_BYTES);
    for numbers in large::batches(events) {
        stream.append_batch(numbers.map(|number| LARGE.get(number)))?;
        interrupt::check()?;
    }
    let busy = engine.declare(QueueSpec::new(QUEUE))?;
    large::come_to_rest(round, &engine)?;
    let run = || {
        let (start, mut longest, mut cycles) = (Instant::now(), Longest::default(), 0);
        while cycles < 8 * events && start.elapsed() < round.time * 5 {
            cycles += longest.time(|| cycle::one(&busy, &LARGE, cycles, |message| message))?;
            interrupt::check()?;
        }
        Ok(Figures::from(cycles as f64 / start.elapsed().as_secs_f64()).with_time(CYCLE, longest.0))
    };
    thread::scope(|scope| {
        let (running, mut peak, mut reserve) = (scope.spawn(run), 0.0, 0);
        loop {
            thread::sleep(LOOK_INTERVAL);
            peak = files::listed_bytes(round.dir)?.max(peak);
            reserve = round.dir.join(RESERVE_FILE).metadata().map_or(0, |it| it.len()).max(reserve);
            if running.is_finished() {
                break;
            }
        }
        let bound = 2 * events * LARGE_BYTES + FEW_SEGMENTS * large::segment_bytes(round) + reserve;
        Ok(threads::join(running)?.with(PEAK, peak).with(BOUND, bound as f64))
    })
}

#[derive(Clone, Copy)]
enum Holder {
    /// Of a quiet stream. It never reads.
    Follower,
    /// It keeps the payloads of messages that it has acknowledged.
    Program,
}

fn pins() -> Plan {
    let cases = [("stalled follower", Holder::Follower), ("1 MiB of payloads", Holder::Program)];
    cases.into_iter().fold(Plan::default(), |plan, (name, holder)| {
        plan.ours(name, move |round| pinned(round, holder))
            .over(PEAK, LIMIT)
            .at_most(1.0)
            .over(AT_REST, REPORTED)
    })
}

/// Under a limit a segment is 1/32 of it, and the holder gets one item for each segment that is filled.
fn pinned(round: Round<'_>, holder: Holder) -> Result<Figures> {
    let limit = round.scaled(256 * MIB).max(2 * MIB);
    let engine = large::options(round).max_disk_bytes(limit).open(round.dir)?;
    let busy = engine.declare(QueueSpec::new(QUEUE))?;
    let quiet = engine.declare_stream(StreamSpec::new("quiet"))?;
    let mut follower = quiet.follow(0)?;
    ensure!(follower.try_receive()? == Some(Update::Tip(0)), "a follower did not go live");
    let (mut payloads, mut peak) = (Vec::new(), None);
    for number in 0..round.scaled(MIB / LARGE_BYTES).max(48) {
        match holder {
            Holder::Follower => drop(quiet.append(SMALL.get(number))?),
            Holder::Program => payloads.push(take_payload(&busy, number)?),
        }
        for number in 0..limit / 32 / LARGE_BYTES {
            cycle::one(&busy, &LARGE, number, |message| message)?;
        }
        peak = files::used_bytes(round.dir)?.map(|used| peak.map_or(used, |peak| used.max(peak)));
        interrupt::check()?;
    }
    large::sleep(round.time)?;
    large::come_to_rest(round, &engine)?;
    let (at_rest, reported) = (files::used_bytes(round.dir)?, engine.log_stats().disk_bytes);
    payloads.iter().zip(0..).try_for_each(|(payload, number)| LARGE.check(number, payload))?;
    Ok(Figures::default()
        .with(PEAK, peak)
        .with(LIMIT, limit as f64)
        .with(AT_REST, at_rest)
        .with(REPORTED, reported as f64))
}

fn take_payload(queue: &Queue, number: u64) -> Result<leaseq::Bytes> {
    queue.enqueue(LARGE.get(number))?;
    let lease = queue.try_receive()?.context("a message was not delivered")?;
    cycle::ack(queue, &lease).map(|_| lease.payload().clone())
}
