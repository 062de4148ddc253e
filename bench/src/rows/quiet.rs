//! What plain cycles cost beside their time: on the calling thread, on the others, and in the slowest commits.

use std::time::{Duration, Instant};

use anyhow::Result;
use leaseq::Durability::{self, Disk, Process};

use crate::harness::metric::{Metric, P50, P999, Unit};
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::cycle;
use crate::load::payloads::{LARGE, Payloads, SMALL};
use crate::peers::floor::SyncedFile;
use crate::probes::{heap, processor};

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "quiet",
        about: "what 1 M plain cycles cost beside time, after warm-up",
        plan: |_| Ok(counts()),
    },
    Row {
        name: "disk-tail",
        about: "the slowest enqueues of 4 KiB, Disk, one thread",
        plan: |_| Ok(tail()),
    },
];

const ALLOCATIONS: Metric = Metric { name: "allocations", unit: Unit::Number };
const SLEEPS: Metric = Metric { name: "sleeps", unit: Unit::Number };
const FAULTS: Metric = Metric { name: "faults a flush", unit: Unit::Number };
const BACKGROUND: Metric = Metric { name: "other threads' share", unit: Unit::Share };
const LONGEST: Metric = Metric::seconds("longest");
const P999_OVER_P50: Metric = Metric { name: "p99.9 over p50", unit: Unit::Number };
const LONGEST_OVER_P50: Metric = Metric { name: "longest over p50", unit: Unit::Number };

fn counts() -> Plan {
    Plan::default()
        .ours("Process", |round| counted(round, Process, 1_000_000))
        .figure(ALLOCATIONS)
        .figure(SLEEPS)
        .figure(FAULTS)
        .ours("Process, a whole round", background)
        .figure(BACKGROUND)
        .ours("Disk, 1,000 cycles", |round| counted(round, Disk, 1000))
        .figure(ALLOCATIONS)
}

fn tail() -> Plan {
    let plan = Plan::default().peer("floor", floor_commits).ours("leaseq", commits);
    [P50, P999, LONGEST, P999_OVER_P50, LONGEST_OVER_P50].into_iter().fold(plan, Plan::ratio)
}

fn counted(round: Round<'_>, durability: Durability, cycles: u64) -> Result<Figures> {
    let (engine, queue) = cycle::open(round.dir, durability)?;
    let one = |number| cycle::one(&queue, &SMALL, number, |message| message);
    round.count(one)?;
    let (syncs, before) = (engine.log_stats().syncs, processor::sleeps_and_faults());
    let (done, allocations) =
        heap::allocations(|| (0..round.scaled(cycles)).try_for_each(|at| one(at).map(drop)));
    let counts = before.zip(processor::sleeps_and_faults());
    let rise = |index: usize| counts.map(|(before, after)| (after[index] - before[index]) as f64);
    let flushes = (engine.log_stats().syncs - syncs).max(1) as f64;
    let figures = Figures::default().with(ALLOCATIONS, allocations as f64).with(SLEEPS, rise(0));
    done.map(|()| figures.with(FAULTS, rise(1).map(|faults| faults / flushes)))
}

fn background(round: Round<'_>) -> Result<Figures> {
    let (_engine, queue) = cycle::open(round.dir, Process)?;
    let one = |number| cycle::one(&queue, &SMALL, number, |message| message);
    round.short().count(one)?;
    let (all, own) = (processor::of_process(), processor::of_thread());
    round.count(one)?;
    let (own, all) = (processor::of_thread() - own, processor::of_process() - all);
    Ok(Figures::default().with(BACKGROUND, 1.0 - own.div_duration_f64(all)))
}

/// The messages stay, so that every segment is a new file.
fn commits(round: Round<'_>) -> Result<Figures> {
    let (_engine, queue) = cycle::open(round.dir, Disk)?;
    timed(round, &LARGE, |_, payload| Ok(queue.enqueue(payload).map(drop)?))
}

fn floor_commits(round: Round<'_>) -> Result<Figures> {
    let file = SyncedFile::create(round.dir)?;
    timed(round, &LARGE, |number, payload| {
        file.write(number * (payload.len() as u64 + 32), payload)
    })
}

fn timed(
    round: Round<'_>,
    payloads: &Payloads,
    mut commit: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<Figures> {
    let mut times = Vec::new();
    round.count(|number| {
        let start = Instant::now();
        commit(number, payloads.get(number))?;
        times.push(start.elapsed());
        Ok(1)
    })?;
    let longest = times.iter().copied().fold(Duration::ZERO, Duration::max);
    let figures = Figures::default().with_time(LONGEST, longest).with_percentiles(times);
    let [p999, longest] = [P999, LONGEST].map(|it| Some(figures.get(it)? / figures.get(P50)?));
    Ok(figures.with(P999_OVER_P50, p999).with(LONGEST_OVER_P50, longest))
}
