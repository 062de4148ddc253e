//! Many consumers on PostgreSQL, beside graphile-worker on the same server.

use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leaseq::{DocumentQueue, Message, QueueSpec, QueueStore, Receive};
use leaseq_io::postgres::PostgresStore;
use leaseq_io::postgres::postgres::{Client, NoTls};

use super::bindings::{missing, printed_rate, succeeds};
use crate::harness::metric::{Metric, P50, RATE};
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::payloads::{BATCH, SMALL};
use crate::load::stores::{Host, Kind};
use crate::load::threads::{WAIT_LIMIT, join, together};

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "postgres",
        about: "PostgreSQL, 16 consumers of a backlog",
        plan: |dir| drains(dir, 1, 10_000),
    },
    Row {
        name: "postgres-batch",
        about: "the same in batches",
        plan: |dir| drains(dir, BATCH, 100_000),
    },
    Row {
        name: "postgres-wake",
        about: "PostgreSQL, from a commit to a waiting receiver",
        plan: wake,
    },
];

const CONSUMERS: usize = 16;
const GROUPS: u64 = 1000;
const QUEUE: &str = "jobs";
const COMMIT: Metric = Metric::seconds("the enqueue");

type Queues = DocumentQueue<PostgresStore>;

fn drains(dir: &Path, batch: usize, messages: u64) -> Result<Plan> {
    let host = Kind::Postgres.start(dir)?;
    let side = |run: fn(&Host, usize, u64) -> Result<Figures>| {
        let host = host.clone();
        move |round: Round<'_>| {
            host.as_ref()
                .map_or(Ok(Figures::default()), |host| run(host, batch, round.scaled(messages)))
        }
    };
    let plain = || side(|host, batch, messages| drain(host, batch, messages, None));
    let plan = Plan::default().ours("leaseq", plain()).against("graphile-worker", side(graphile));
    if batch > 1 {
        return Ok(plan);
    }
    Ok(plan
        .ours("in groups", side(|host, batch, messages| drain(host, batch, messages, Some(GROUPS))))
        .against("plain", plain()))
}

fn open(url: &str) -> Result<Queues> {
    let queues =
        DocumentQueue::new(PostgresStore::options().max_connections(CONSUMERS).connect(url)?);
    queues.declare(QueueSpec::new(QUEUE))?;
    Ok(queues)
}

fn drain(host: &Host, batch: usize, messages: u64, groups: Option<u64>) -> Result<Figures> {
    let (schema, url) = host.make_room()?;
    let queues = open(&url)?;
    let message = |number| {
        groups.iter().fold(Message::new(SMALL.get(number)), |it, groups| {
            it.group((number % groups).to_string())
        })
    };
    for some in Vec::from_iter((0..messages).map(message)).chunks(1000) {
        queues.enqueue_batch(QUEUE, some)?;
    }
    let start = Instant::now();
    let acked = together(CONSUMERS, || {
        let mut acked = 0;
        loop {
            let leases = queues.receive(QUEUE, Receive::up_to(batch))?;
            if leases.is_empty() {
                return Ok(acked);
            }
            leases.iter().try_for_each(|lease| SMALL.check_any(lease.payload()))?;
            acked += queues
                .ack_batch(QUEUE, &Vec::from_iter(leases.iter().map(|lease| lease.receipt())))?
                as u64;
        }
    })?;
    let rate = messages as f64 / start.elapsed().as_secs_f64();
    ensure!(acked == messages, "{messages} messages were sent and {acked} acknowledged");
    drop_schema(&schema, &url).map(|()| Figures::default().with(RATE, rate))
}

fn graphile(host: &Host, batch: usize, messages: u64) -> Result<Figures> {
    if !succeeds(Command::new("node").args(["-e", "require('graphile-worker')"])) {
        return Ok(missing("the npm package graphile-worker"));
    }
    let (schema, url) = host.make_room()?;
    let mut command = Command::new("node");
    command
        .args(["-e", include_str!("../../programs/graphile.js"), &schema])
        .env("DATABASE_URL", &url);
    let figures = printed_rate(
        command.args([CONSUMERS as u64, batch as u64, messages].map(|it| it.to_string())),
    )?;
    drop_schema(&schema, &url).map(|()| figures)
}

/// So that its autovacuum does not slow the next side.
fn drop_schema(schema: &str, url: &str) -> Result<()> {
    Ok(Client::connect(url, NoTls)?.batch_execute(&format!("DROP SCHEMA {schema} CASCADE"))?)
}

fn wake(dir: &Path) -> Result<Plan> {
    let host = Kind::Postgres.start(dir)?;
    let side = move |round: Round<'_>| {
        host.as_ref().map_or(Ok(Figures::default()), |host| wake_ups(host, round))
    };
    Ok(Plan::default().ours("from the enqueue's return", side).over(P50, COMMIT))
}

fn wake_ups(host: &Host, round: Round<'_>) -> Result<Figures> {
    let (_, url) = host.make_room()?;
    let (sender, receiver, (tell, told)) = (open(&url)?, open(&url)?, mpsc::channel());
    let (mut commits, mut wakes) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        let receiving = scope.spawn(|| {
            while let Some(lease) = receiver
                .receive(QUEUE, Receive::up_to(1).wait(WAIT_LIMIT))?
                .pop()
                .filter(|it| !it.payload().is_empty())
            {
                let at = Instant::now();
                ensure!(receiver.ack(QUEUE, lease.receipt())?, "an ack did not hold");
                tell.send(at)?;
            }
            Ok(())
        });
        let sent = round.count(|number| {
            // The receiver is asleep by then.
            thread::sleep(Duration::from_millis(10));
            let start = Instant::now();
            sender.enqueue(QUEUE, Message::new(SMALL.get(number)))?;
            let committed = Instant::now();
            commits.push(committed - start);
            wakes.push(told.recv_timeout(WAIT_LIMIT)?.saturating_duration_since(committed));
            Ok(1)
        });
        // An empty message ends the receiver.
        sender.enqueue(QUEUE, Message::new(""))?;
        join(receiving).and(sent)
    })?;
    let commit = Figures::default().with_percentiles(commits).get(P50);
    Ok(Figures::default().with_percentiles(wakes).with(COMMIT, commit))
}
