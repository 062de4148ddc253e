//! An attached process fills a shared directory, kills its owner at once, and asks for the count.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use leaseq::{Durability::Process, Engine, Message, QueueSpec, QueueStore};
use leaseq_io::SharedEngine;

use super::reopen::{TIME, reopen, since};
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::cycle::{self, QUEUE};
use crate::load::payloads::{BATCH, SMALL};

pub(super) const ROWS: &[Row] =
    &[Row { name: "takeover", about: "taking over 1 M messages from a killed owner", plan }];

const MESSAGES: u64 = 1_000_000;

fn plan(dir: &Path) -> Result<Plan> {
    let (engine, queue) = cycle::open(dir, Process)?;
    cycle::fill(&queue, MESSAGES, |message| message)?;
    engine.close()?;
    let closed = dir.to_owned();
    let plan = Plan::default().ours("takeover", take_over);
    Ok(plan.peer("a plain reopen", move |_| reopen(&closed, MESSAGES)).ratio(TIME))
}

fn take_over(round: Round<'_>) -> Result<Figures> {
    let (mut owner, heir) = (start_owner(round.dir)?, open(round.dir)?);
    let batch: Vec<_> = SMALL.batch().map(Message::new).collect();
    (0..MESSAGES / BATCH as u64).try_for_each(|_| heir.enqueue_batch(QUEUE, &batch).map(drop))?;
    let start = Instant::now();
    owner.kill()?;
    let (ready, figures) = (heir.stats(QUEUE)?.ready, since(start));
    ensure!(ready == MESSAGES, "the heir has found {ready} messages");
    owner.wait()?;
    Ok(figures)
}

fn open(dir: &Path) -> Result<SharedEngine> {
    Ok(SharedEngine::options().engine(Engine::options().durability(Process)).open(dir)?)
}

/// Another process that owns `dir`, until it is waited for or this one ends.
pub(super) fn start_owner(dir: &Path) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut owner =
        command.arg("own").arg(dir).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    owner
        .stdout
        .take()
        .context("no pipe")?
        .read_exact(&mut [0])
        .context("the owner has not started")?;
    Ok(owner)
}

pub(crate) fn own(dir: &Path) -> Result<()> {
    let engine = open(dir)?;
    engine.declare(QueueSpec::new(QUEUE))?;
    println!();
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(engine.close()?)
}
