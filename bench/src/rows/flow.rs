//! Cycles with tenants and limits, and receives from a set of queues.

use std::time::Duration;

use anyhow::{Context, Result};
use leaseq::Durability::Process;
use leaseq::{Message, QueueSet, QueueSpec, Receive};

use crate::harness::metric::RATE;
use crate::harness::{Plan, Round, Row};
use crate::load::cycle;
use crate::load::payloads::SMALL;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "tenants",
        about: "cycle with tenants in turn, under both limits on leases and both rates",
        plan: |_| {
            Ok(Plan::default()
                .ours("1,024 tenants", |round| tenants(round, 1024, false))
                .against("plain", cycle::plain)
                .ours("100,000 tenants", |round| tenants(round, 100_000, false))
                .ratio(RATE)
                .ours("1,024 that all wait", |round| tenants(round, 1024, true))
                .ratio(RATE)
                .ours("100,000 that all wait", |round| tenants(round, 100_000, true))
                .ratio(RATE))
        },
    },
    Row {
        name: "set",
        about: "cycle that receives from 1,000 queues, of which one has messages",
        plan: |_| {
            Ok(Plan::default()
                .ours("set of 1,000", |round| set(round, true))
                .against("that queue alone", |round| set(round, false)))
        },
    },
];

/// The limits are checked and counted at each delivery, but too high to hold one back. With a backlog, each tenant
/// has a message waiting all the time.
fn tenants(round: Round<'_>, count: usize, has_backlog: bool) -> Result<f64> {
    let (engine, queue) = cycle::open(round.dir, Process)?;
    let (spec, second) =
        (queue.spec().max_leased(1000).max_leased_per_tenant(10), Duration::from_secs(1));
    let queue = engine
        .declare(spec.rate_limit(100_000_000, second).rate_limit_per_tenant(100_000, second))?;
    let names: Vec<_> = (0..count).map(|customer| format!("customer-{customer}")).collect();
    let put = |number: u64| {
        queue.enqueue(
            Message::new(SMALL.get(number)).tenant(names[number as usize % count].as_str()),
        )
    };
    (0..count as u64).filter(|_| has_backlog).try_for_each(|number| put(number).map(drop))?;
    round.rate(|number| {
        put(number)?;
        let lease = queue.try_receive()?.context("a limit has held the message back")?;
        SMALL.check_any(lease.payload())?;
        cycle::ack(&queue, &lease)
    })
}

fn set(round: Round<'_>, asks_all: bool) -> Result<f64> {
    let (engine, queue) = cycle::open(round.dir, Process)?;
    let mut names: Vec<_> = (1..1000).map(|number| format!("idle-{number}")).collect();
    names.iter().try_for_each(|name| engine.declare(QueueSpec::new(name)).map(drop))?;
    names.insert(500, queue.name().to_owned());
    let set = QueueSet::new(&names)?;
    round.rate(|number| {
        queue.enqueue(SMALL.get(number))?;
        let lease = match asks_all {
            true => engine.receive_any(&set, Receive::up_to(1))?.pop().map(|(_, lease)| lease),
            false => queue.try_receive()?,
        };
        let lease = lease.context("the message has not come")?;
        SMALL.check(number, lease.payload())?;
        cycle::ack(&queue, &lease)
    })
}
