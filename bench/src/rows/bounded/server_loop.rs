//! How long one client's large request keeps the server's loop from the other clients.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use leaseq::{Engine, ManualClock, QueueSpec};
use leaseq_io::Server;

use super::{LONGEST_HOLD, pauses};
use crate::harness::metric::Metric;
use crate::harness::{Figures, Plan, Round, Row, interrupt};
use crate::load::cycle::QUEUE;
use crate::load::dashboard;
use crate::load::large::{self, MIB, PAST_SOON};
use crate::load::threads::{self, WAIT_LIMIT};
use crate::load::wire::{self, Resp};
use crate::probes::processor::ThreadClock;

pub(super) const ROWS: &[Row] = &[Row {
    name: "pauses-server",
    about: "the longest hold of the server's loop, as a PING on another connection meets it",
    plan: |_| Ok(plan()),
}];

const HOLD: Metric = Metric::seconds("longest hold");
const WAIT: Metric = Metric::seconds("longest PING");

const LOOP_THREAD: &str = "leaseq-server";
const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";
const PONG: &[u8] = b"+PONG\r\n";
/// How often the loop's clock is read while a `PING` waits.
const LOOK_INTERVAL: Duration = Duration::from_micros(50);

type Case = fn(Round<'_>, &Engine, &ManualClock) -> Result<Figures>;

fn plan() -> Plan {
    let cases: [(&str, Case); 6] = [
        ("Q.GET of 2,000 MiB", |round, engine, _| large_get(round, engine)),
        ("scrape of 100,000 queues", |round, engine, _| scrape(round, engine)),
        ("dashboard of 100,000 queues", |round, engine, _| overview(round, engine)),
        ("expiry of 500,000", |round, engine, clock| expiry(round, engine, clock, 500_000, false)),
        ("expiry of 5 M", |round, engine, clock| expiry(round, engine, clock, 5_000_000, false)),
        ("expiry of 5 M, dashboard open", |round, engine, clock| {
            expiry(round, engine, clock, 5_000_000, true)
        }),
    ];
    cases.into_iter().fold(Plan::default(), |plan, (name, case)| {
        let side = move |round: Round<'_>| {
            let clock = ManualClock::new();
            case(round, &large::options(round).clock(clock.clone()).open(round.dir)?, &clock)
        };
        plan.ours(name, side).figure(HOLD).at_most(LONGEST_HOLD).figure(WAIT)
    })
}

/// A reply may have fewer messages than were asked for, so the client asks until it has them all.
fn large_get(round: Round<'_>, engine: &Engine) -> Result<Figures> {
    let (queue, count) = (engine.declare(QueueSpec::new(QUEUE))?, round.scaled(2000));
    let payload = vec![b'x'; MIB as usize];
    for _ in 0..count {
        queue.enqueue(&payload)?;
        interrupt::check()?;
    }
    let mut request = leaseq_io::resp::Encoder::default();
    request.array(4).bulk("Q.GET").bulk(QUEUE).bulk("COUNT").display(count);
    beside_pings(round, engine, false, |addrs| {
        let (mut stream, mut taken) = (wire::connect(addrs.wire)?, 0);
        while taken < count {
            stream.write_all(&[request.as_bytes(), PING].concat())?;
            let messages = skip_to_pong(&mut stream)? / MIB;
            ensure!(messages > 0, "only {taken} of {count} messages were delivered");
            taken += messages;
        }
        Ok(())
    })
}

/// Counts the bytes up to the next `PONG`. Decoding gigabytes would make the client the busier side.
fn skip_to_pong(stream: &mut TcpStream) -> Result<u64> {
    let (mut buffer, mut end, mut bytes) = (vec![0; 256 << 10], Vec::new(), 0);
    while !end.ends_with(PONG) {
        let count = stream.read(&mut buffer)?;
        ensure!(count > 0, "the server closed the connection");
        end.drain(..end.len().saturating_sub(PONG.len()));
        end.extend_from_slice(&buffer[count.saturating_sub(PONG.len())..count]);
        bytes += count as u64;
    }
    Ok(bytes)
}

fn scrape(round: Round<'_>, engine: &Engine) -> Result<Figures> {
    let queues = large::most_queues(round, engine)?;
    let mut page = Vec::new();
    let figures = beside_pings(round, engine, false, |addrs| {
        let mut stream = wire::connect(addrs.metrics)?;
        stream
            .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        Ok(stream.read_to_end(&mut page).map(drop)?)
    })?;
    let last = queues.last().context("there is no queue")?.name();
    ensure!(str::from_utf8(&page)?.contains(last), "the page does not have {last}");
    Ok(figures)
}

/// Until a whole walk has ended, and then through every order of the list.
fn overview(round: Round<'_>, engine: &Engine) -> Result<Figures> {
    large::most_queues(round, engine)?;
    beside_pings(round, engine, true, |addrs| {
        let http = addrs.http.context("the server has no dashboard")?;
        while !dashboard::get(http, "/api/queues")?.contains(r#""is_complete":true"#) {
            thread::sleep(Duration::from_millis(100));
        }
        let sorted = |sort| dashboard::get(http, &format!("/api/queues?sort={sort}&offset=50000"));
        ["attention", "name", "ready", "age"]
            .into_iter()
            .try_for_each(|sort| sorted(sort).map(drop))
    })
}

fn expiry(
    round: Round<'_>,
    engine: &Engine,
    clock: &ManualClock,
    count: u64,
    has_dashboard: bool,
) -> Result<Figures> {
    let (queue, count) = (engine.declare(QueueSpec::new(QUEUE))?, round.scaled(count));
    large::fill(&queue, count, pauses::expiring)?;
    let figures = beside_pings(round, engine, has_dashboard, |addrs| {
        let mut client = Resp::connect(addrs.wire)?;
        client.requests.request(&[b"Q.STATS", QUEUE.as_bytes()]);
        clock.advance(PAST_SOON);
        match addrs.http {
            Some(http) => dashboard::while_open(http, || client.reply().map(drop)),
            None => client.reply().map(drop),
        }
    })?;
    ensure!(queue.stats()?.dead == count, "not every message has expired");
    Ok(figures)
}

#[derive(Clone, Copy)]
struct Addrs {
    wire: SocketAddr,
    metrics: SocketAddr,
    http: Option<SocketAddr>,
}

/// Serves `engine` on loopback, and sends one `PING` after another for as long as `client` runs.
fn beside_pings(
    round: Round<'_>,
    engine: &Engine,
    has_dashboard: bool,
    client: impl FnOnce(Addrs) -> Result<()> + Send,
) -> Result<Figures> {
    let any_port = (Ipv4Addr::LOCALHOST, 0).into();
    let options = Server::options().listen(any_port).metrics(any_port);
    let server = if has_dashboard { options.http(any_port) } else { options }.start(engine)?;
    let http = server.http_addr();
    let (wire, metrics) =
        server.addr().zip(server.metrics_addr()).context("the server has no address")?;
    let mut pinger = Pinger::connect(wire)?;
    large::come_to_rest(round, engine)?;
    thread::scope(|scope| {
        let client = scope.spawn(move || client(Addrs { wire, metrics, http }));
        loop {
            pinger.ping()?;
            if client.is_finished() {
                return threads::join(client);
            }
        }
    })?;
    let hold = pinger.clock.map(|_| pinger.longest_hold.as_secs_f64());
    Ok(Figures::default().with(HOLD, hold).with_time(WAIT, pinger.longest_wait))
}

struct Pinger {
    stream: TcpStream,
    clock: Option<ThreadClock>,
    longest_hold: Duration,
    longest_wait: Duration,
}

impl Pinger {
    fn connect(addr: SocketAddr) -> Result<Self> {
        let mut stream = wire::connect(addr)?;
        // A thread names itself when it starts, which its first answer proves.
        stream.write_all(PING)?;
        skip_to_pong(&mut stream)?;
        stream.set_nonblocking(true)?;
        let (clock, none) = (ThreadClock::named(LOOP_THREAD), Duration::ZERO);
        Ok(Self { stream, clock, longest_hold: none, longest_wait: none })
    }

    /// A reading of the loop's clock counts only if the reply is still missing after it. Otherwise work
    /// that the loop did after it had answered would count whenever this thread was slow to run.
    fn ping(&mut self) -> Result<()> {
        let (clock, start) = (self.clock, Instant::now());
        let used = || clock.and_then(ThreadClock::read).unwrap_or_default();
        self.stream.write_all(PING)?;
        let (at_start, mut reply, mut filled) = (used(), [0; PONG.len()], 0);
        while filled < reply.len() {
            thread::sleep(LOOK_INTERVAL);
            let held = used().saturating_sub(at_start);
            match self.stream.read(&mut reply[filled..]) {
                Ok(0) => bail!("the server closed the connection"),
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.longest_hold = self.longest_hold.max(held);
                }
                Err(error) => return Err(error.into()),
            }
            ensure!(start.elapsed() < WAIT_LIMIT, "a PING got no answer");
        }
        self.longest_wait = self.longest_wait.max(start.elapsed());
        ensure!(reply == PONG, "a PING got another answer");
        Ok(())
    }
}
