//! Many consumers on PostgreSQL, beside graphile-worker on the same server.

use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use leaseq::worker::Worker;
use leaseq::{DocumentQueue, Message, QueueSpec, QueueStore, Receive};
use leaseq_io::postgres::PostgresStore;
use leaseq_io::postgres::postgres::{Client, NoTls};

use super::bindings::{missing, printed_rate, succeeds};
use crate::harness::metric::{Metric, P50, RATE, Unit};
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::payloads::{BATCH, SMALL};
use crate::load::stores::{Host, Kind};
use crate::load::threads::{WAIT_LIMIT, join, together};
use crate::probes::relay::Relay;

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
    Row {
        name: "postgres-flow",
        about: "PostgreSQL, 16 consumers with tenants, a limit or a cap",
        plan: flows,
    },
    Row {
        name: "postgres-dead",
        about: "PostgreSQL, behind dead rows that cannot be removed",
        plan: dead_rows,
    },
    Row {
        name: "postgres-delays",
        about: "PostgreSQL, a receive after 100,000 delays end",
        plan: delays,
    },
    Row { name: "postgres-idle", about: "PostgreSQL, statements from 50 idle workers", plan: idle },
];

const CONSUMERS: usize = 16;
const GROUPS: u64 = 1000;
const QUEUE: &str = "jobs";
const COMMIT: Metric = Metric::seconds("the enqueue");
const STATEMENTS: Metric = Metric { name: "statements a second", unit: Unit::Number };

/// What a backlog has beyond plain messages.
#[derive(Clone, Copy, PartialEq)]
enum Load {
    Plain,
    Groups,
    Tenants(u64),
    Limit,
    Cap,
    /// So many messages have been finished while a transaction stayed open.
    DeadRows(u64),
}

type Queues = DocumentQueue<PostgresStore>;

fn side(
    host: &Option<Rc<Host>>,
    run: impl Fn(&Host, Round<'_>) -> Result<Figures> + 'static,
) -> impl Fn(Round<'_>) -> Result<Figures> + 'static {
    let host = host.clone();
    move |round| host.as_ref().map_or(Ok(Figures::default()), |host| run(host, round))
}

fn drains(dir: &Path, batch: usize, messages: u64) -> Result<Plan> {
    let host = Kind::Postgres.start(dir)?;
    let ours =
        |load| side(&host, move |host, round| drain(host, batch, round.scaled(messages), load));
    let peer = side(&host, move |host, round| graphile(host, batch, round.scaled(messages)));
    let plan = Plan::default().ours("leaseq", ours(Load::Plain)).against("graphile-worker", peer);
    Ok(if batch > 1 {
        plan
    } else {
        plan.ours("in groups", ours(Load::Groups)).against("plain", ours(Load::Plain))
    })
}

fn flows(dir: &Path) -> Result<Plan> {
    let host = Kind::Postgres.start(dir)?;
    let ours = |load| side(&host, move |host, round| drain(host, 1, round.scaled(4000), load));
    let plan = Plan::default()
        .ours("1,000 tenants", ours(Load::Tenants(1000)))
        .against("plain", ours(Load::Plain));
    let others = [
        ("one tenant", Load::Tenants(1)),
        ("under max_leased", Load::Limit),
        ("under max_messages", Load::Cap),
    ];
    Ok(others.into_iter().fold(plan, |plan, (name, load)| plan.ours(name, ours(load)).ratio(RATE)))
}

fn dead_rows(dir: &Path) -> Result<Plan> {
    let host = Kind::Postgres.start(dir)?;
    let ours = |dead| {
        side(&host, move |host, round| {
            drain(host, 1, round.scaled(10_000), Load::DeadRows(round.scaled(dead)))
        })
    };
    let plain = side(&host, |host, round| drain(host, 1, round.scaled(10_000), Load::Plain));
    Ok(Plan::default().ours("behind 200,000", ours(200_000)).against("behind none", plain))
}

fn open(url: &str) -> Result<Queues> {
    let queues =
        DocumentQueue::new(PostgresStore::options().max_connections(CONSUMERS).connect(url)?);
    queues.declare(QueueSpec::new(QUEUE))?;
    Ok(queues)
}

fn fill<'a>(queues: &Queues, messages: impl Iterator<Item = Message<'a>>) -> Result<()> {
    Ok(Vec::from_iter(messages)
        .chunks(1000)
        .try_for_each(|some| queues.enqueue_batch(QUEUE, some).map(drop))?)
}

fn drain(host: &Host, batch: usize, messages: u64, load: Load) -> Result<Figures> {
    let (schema, url) = host.make_room()?;
    let (queues, mut bystander) = (open(&url)?, Client::connect(&url, NoTls)?);
    match load {
        Load::Limit => queues.declare(QueueSpec::new(QUEUE).max_leased(100))?,
        Load::Cap => queues.declare(QueueSpec::new(QUEUE).max_messages(messages))?,
        Load::DeadRows(count) => {
            bystander.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")?;
            fill(&queues, (0..count).map(|number| Message::new(SMALL.get(number))))?;
            while let leases @ [_, ..] = &queues.receive(QUEUE, Receive::up_to(1000))?[..] {
                queues.ack_batch(
                    QUEUE,
                    &Vec::from_iter(leases.iter().map(|lease| lease.receipt())),
                )?;
            }
        }
        _ => {}
    }
    let message = |number| match (Message::new(SMALL.get(number)), load) {
        (message, Load::Groups) => message.group((number % GROUPS).to_string()),
        (message, Load::Tenants(count)) => message.tenant((number % count).to_string()),
        (message, _) => message,
    };
    fill(&queues, (0..messages).map(message))?;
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
    drop(bystander);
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
    Ok(Plan::default().ours("from the enqueue's return", side(&host, wake_ups)).over(P50, COMMIT))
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

fn delays(dir: &Path) -> Result<Plan> {
    let host = Kind::Postgres.start(dir)?;
    let ours = |count| {
        side(&host, move |host, round| {
            receives_beside_ended_delays(host, round.scaled(100_000) * count)
        })
    };
    Ok(Plan::default().ours("after 100,000", ours(1)).peer("after none", ours(0)).ratio(P50))
}

/// Times receives of messages that are ready and have a higher priority.
fn receives_beside_ended_delays(host: &Host, delays: u64) -> Result<Figures> {
    let (schema, url) = host.make_room()?;
    let (queues, delay) = (open(&url)?, Duration::from_millis(1));
    fill(&queues, (0..delays).map(|number| Message::new(SMALL.get(number)).delay(delay)))?;
    fill(&queues, (0..101).map(|number| Message::new(SMALL.get(number)).priority(9)))?;
    let receive = |_| {
        let start = Instant::now();
        ensure!(
            queues.receive(QUEUE, Receive::up_to(1))?.pop().is_some_and(|it| it.priority() == 9),
            "the urgent message did not come"
        );
        Ok(start.elapsed())
    };
    let times = (0..101).map(receive).collect::<Result<_>>()?;
    drop_schema(&schema, &url).map(|()| Figures::default().with_percentiles(times))
}

fn idle(dir: &Path) -> Result<Plan> {
    let host = Kind::Postgres.start(dir)?;
    Ok(Plan::default()
        .ours("each with a store of its own", side(&host, idle_statements))
        .figure(STATEMENTS)
        .at_most(5.0))
}

/// Counts requests for as long as a slow poll takes to come round. The database's own counters would miss the listeners'
/// pings, since a backend that touches no table does not report.
fn idle_statements(host: &Host, round: Round<'_>) -> Result<Figures> {
    let (schema, url) = host.make_room()?;
    let server = url.split(['@', '/']).nth(3).context("the URL has no address")?;
    let (relay, wait) = (Relay::to(server.parse()?)?, |ms| Duration::from_millis(round.scaled(ms)));
    let relayed = url.replace(server, &relay.addr.to_string());
    let workers = (0..50)
        .map(|_| Ok(Worker::new(Arc::new(open(&relayed)?), QUEUE)))
        .collect::<Result<Vec<_>>>()?;
    let stoppers: Vec<_> = workers.iter().map(Worker::stopper).collect();
    let count_after = |pause| {
        thread::sleep(pause);
        relay.requests()
    };
    let counts = thread::scope(|scope| {
        let running: Vec<_> =
            workers.into_iter().map(|it| scope.spawn(|| anyhow::Ok(it.run(|_| Ok(()))?))).collect();
        // The first pause lets them all connect and begin to listen.
        let counts = [12_000, 90_000].map(|ms| count_after(wait(ms)));
        stoppers.iter().for_each(|it| it.stop());
        running.into_iter().try_for_each(|it| join(it).map(drop)).map(|()| counts)
    });
    let [before, after] = counts?;
    let rate = (after - before) as f64 / wait(90_000).as_secs_f64();
    drop_schema(&schema, &url).map(|()| Figures::default().with(STATEMENTS, rate))
}
