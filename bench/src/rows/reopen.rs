//! Opening an engine that was closed with many messages waiting. The files are in the page cache.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use leaseq::{Durability::Process, Engine};

use crate::harness::metric::{Metric, Unit};
use crate::harness::{Figures, Plan, Row};
use crate::load::cycle;

pub(super) const ROWS: &[Row] = &[
    Row { name: "reopen-1m", about: "reopen with 1 M messages", plan: |dir| plan(dir, 1_000_000) },
    Row {
        name: "reopen-10m",
        about: "reopen with 10 M messages",
        plan: |dir| plan(dir, 10_000_000),
    },
];

pub(super) const TIME: Metric = Metric { name: "time", unit: Unit::Seconds };

fn plan(dir: &Path, messages: u64) -> Result<Plan> {
    let (engine, queue) = cycle::open(dir, Process)?;
    cycle::fill(&queue, messages, |message| message)?;
    engine.close()?;
    let (ours, theirs) = (dir.to_owned(), dir.to_owned());
    Ok(Plan::default()
        .ours("leaseq", move |_| reopen(&ours, messages))
        .peer("reading the files", move |_| read_files(&theirs))
        .ratio(TIME))
}

pub(super) fn reopen(dir: &Path, messages: u64) -> Result<Figures> {
    let start = Instant::now();
    let engine = Engine::options().durability(Process).open(dir)?;
    cycle::expect_ready(&engine.queue(cycle::QUEUE)?, messages)?;
    let figures = since(start);
    engine.close()?;
    Ok(figures)
}

/// Stops where a file turns to zeros, so that space held in reserve does not raise the floor.
fn read_files(dir: &Path) -> Result<Figures> {
    let (mut buffer, start) = (vec![0; 128 << 10], Instant::now());
    for entry in fs::read_dir(dir)? {
        let mut file = File::open(entry?.path())?;
        loop {
            let bytes = file.read(&mut buffer)?;
            if buffer[..bytes].iter().all(|&byte| byte == 0) {
                break;
            }
        }
    }
    Ok(since(start))
}

pub(super) fn since(start: Instant) -> Figures {
    Figures::default().with(TIME, start.elapsed().as_secs_f64())
}
