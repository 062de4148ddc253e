//! Messages that are not plain: the heap that each takes, and the time to reopen with many.

use std::time::Instant;

use anyhow::{Ok, Result, ensure};
use leaseq::{Message, Nack, Queue, QueueSpec, QueueStats};

use crate::harness::metric::{Metric, Unit};
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::cycle::QUEUE;
use crate::load::large::{self, DAY};
use crate::load::payloads::SMALL;
use crate::probes::heap;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "states",
        about: "heap for each of 500,000 messages that are not plain, and the time to reopen",
        plan: |_| Ok(plan(500_000)),
    },
    Row { name: "states-5m", about: "the same for 5 M messages", plan: |_| Ok(plan(5_000_000)) },
];

const HEAP: Metric = Metric { name: "heap", unit: Unit::Bytes };
const REOPEN: Metric = Metric::seconds("reopen");

#[derive(Clone, Copy)]
enum Kind {
    Plain,
    Delayed,
    Retried,
    Dead,
    Keyed,
    Grouped,
}

/// Each with its goal for the heap.
const KINDS: [(&str, Kind, f64); 5] = [
    ("delayed", Kind::Delayed, 96.0),
    ("retried", Kind::Retried, 96.0),
    ("dead", Kind::Dead, 96.0),
    ("keyed", Kind::Keyed, 160.0),
    ("own group", Kind::Grouped, 240.0),
];

fn plan(messages: u64) -> Plan {
    let side = |kind| move |round: Round<'_>| measure(round, kind, round.scaled(messages));
    let plan = Plan::default().peer("plain", side(Kind::Plain));
    KINDS.into_iter().fold(plan, |plan, (name, kind, heap_bytes)| {
        plan.ours(name, side(kind)).figure(HEAP).at_most(heap_bytes).ratio(REOPEN).at_most(6.0)
    })
}

fn measure(round: Round<'_>, kind: Kind, messages: u64) -> Result<Figures> {
    let engine = large::options(round).open(round.dir)?;
    let queue = engine.declare(QueueSpec::new(QUEUE))?;
    let (filled, heap_bytes) = heap::growth(|| {
        kind.fill(&queue, messages)?;
        large::come_to_rest(round, &engine)
    });
    filled.and_then(|()| Ok(engine.close()?))?;
    drop((queue, engine));

    let start = Instant::now();
    let engine = large::options(round).open(round.dir)?;
    let found = kind.count(&engine.queue(QUEUE)?.stats()?);
    let reopen = start.elapsed();
    ensure!(found == messages, "{found} of {messages} messages are as they were left");
    Ok(Figures::default().with(HEAP, heap_bytes as f64 / messages as f64).with_time(REOPEN, reopen))
}

impl Kind {
    fn fill(self, queue: &Queue, messages: u64) -> Result<()> {
        large::fill(queue, messages, |number| {
            let message = Message::new(SMALL.get(number));
            match self {
                Self::Plain | Self::Retried | Self::Dead => message,
                Self::Delayed => message.delay(DAY),
                Self::Keyed => message.dedupe_key(format!("order-{number}")),
                Self::Grouped => message.group(format!("user-{number}")),
            }
        })?;
        let nack = match self {
            Self::Retried => Nack::After(DAY),
            Self::Dead => Nack::DeadLetter("the job failed".into()),
            _ => return Ok(()),
        };
        large::lease(queue, messages, |leases| {
            leases.iter().try_for_each(|it| Ok(queue.nack(it.receipt(), nack.clone()).map(drop)?))
        })
    }

    fn count(self, stats: &QueueStats) -> u64 {
        match self {
            Self::Plain | Self::Keyed | Self::Grouped => stats.ready,
            Self::Delayed | Self::Retried => stats.delayed,
            Self::Dead => stats.dead,
        }
    }
}
