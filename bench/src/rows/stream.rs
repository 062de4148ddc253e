//! Appending to a stream in `Process` mode, alone and with followers.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use commitlog::message::MessageBuf;
use commitlog::{CommitLog, LogOptions};
use crossbeam_utils::Backoff;
use leaseq::{Durability, Engine, Follower, Stream, StreamSpec, Update};

use crate::harness::metric::{Metric, P999, RATE};
use crate::harness::{Chart, Figures, Plan, Round, Row};
use crate::load::payloads::SMALL;
use crate::load::threads::{self, WAIT_LIMIT};

pub(super) const ROWS: &[Row] = &[
    Row { name: "stream", about: "stream append, Process, no follower", plan: |_| Ok(alone()) },
    Row {
        name: "followers",
        about: "stream append, Process, with followers",
        plan: |_| Ok(followed()),
    },
];

const IN_APPEND: Metric = Metric::seconds("time in an append");
/// Retention, so that reclaiming runs.
const KEPT_BYTES: u64 = 64 << 20;
/// One append in this many is timed. A prime, so that it keeps step with nothing in the engine.
const SAMPLING: u64 = 61;
/// Live followers take this many events at a time, and the producer stays within two such chunks.
const CHUNK: u64 = 256;

fn alone() -> Plan {
    Plan::default()
        .ours("leaseq", |round| stalled(round, 0))
        .against("commitlog", commitlog)
        .shown_in(Chart::Throughput)
}

fn followed() -> Plan {
    Plan::default()
        .peer("no follower", |round| stalled(round, 0))
        .ours("100 stalled", |round| stalled(round, 100))
        .ratio(RATE)
        .ratio(P999)
        .ours("1 live", |round| live(round, 1))
        .ratio(RATE)
        .ratio(IN_APPEND)
        .ours("100 live", |round| live(round.short(), 100))
        .ratio(RATE)
        .ratio(IN_APPEND)
}

/// It writes each message with one system call, never syncs, and removes nothing.
fn commitlog(round: Round<'_>) -> Result<Figures> {
    let mut options = LogOptions::new(round.dir);
    options.index_max_items(10_000_000);
    let (mut log, mut buffer) = (CommitLog::new(options)?, MessageBuf::default());
    appends(round.short(), |number| {
        buffer.clear();
        ensure!(buffer.push(SMALL.get(number)).is_ok(), "a payload was refused");
        ensure!(log.append(&mut buffer)?.first() == number, "an offset was skipped");
        Ok(())
    })
}

fn appends(round: Round<'_>, mut append: impl FnMut(u64) -> Result<()>) -> Result<Figures> {
    let mut latencies = Vec::new();
    let rate = round.rate(|number| {
        let start = (number % SAMPLING == 0).then(Instant::now);
        append(number)?;
        latencies.extend(start.map(|start| start.elapsed()));
        Ok(1)
    })?;
    Ok(Figures::from(rate).with(IN_APPEND, 1.0 / rate).with_percentiles(latencies))
}

/// A stream, and followers that have been told that they are live.
fn open(round: Round<'_>, followers: usize) -> Result<(Stream, Vec<Follower>)> {
    let engine = Engine::options().durability(Durability::Process).open(round.dir)?;
    let stream = engine.declare_stream(StreamSpec::new("events").max_bytes(KEPT_BYTES))?;
    let follow = |_| {
        let mut follower = stream.follow(0)?;
        ensure!(follower.try_receive()? == Some(Update::Tip(0)), "a follower did not go live");
        Ok(follower)
    };
    let followers = (0..followers).map(follow).collect::<Result<_>>()?;
    Ok((stream, followers))
}

fn append(stream: &Stream, number: u64) -> Result<()> {
    ensure!(stream.append(SMALL.get(number))?.seq() == number + 1, "a sequence was skipped");
    Ok(())
}

fn stalled(round: Round<'_>, followers: usize) -> Result<Figures> {
    let (stream, _followers) = open(round, followers)?;
    appends(round, |number| append(&stream, number))
}

/// Events a second that reach every follower. One thread reads for them all, and the producer waits
/// for it, since a follower that overflowed would no longer be live.
fn live(round: Round<'_>, followers: usize) -> Result<Figures> {
    let (stream, mut followers) = open(round, followers)?;
    let chunks_read = AtomicU64::new(0);
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            round.rate(|chunk| {
                followers.iter_mut().try_for_each(|follower| read_chunk(follower, chunk))?;
                chunks_read.store(chunk + 1, SeqCst);
                Ok(CHUNK)
            })
        });
        let (mut chunk, mut appending, backoff) = (0, Duration::ZERO, Backoff::new());
        while !reader.is_finished() {
            if chunk < chunks_read.load(SeqCst) + 2 {
                let start = Instant::now();
                (chunk * CHUNK..(chunk + 1) * CHUNK)
                    .try_for_each(|number| append(&stream, number))?;
                (chunk, appending) = (chunk + 1, appending + start.elapsed());
                backoff.reset();
            } else {
                backoff.snooze();
            }
        }
        let each = appending.as_secs_f64() / (chunk * CHUNK) as f64;
        Ok(Figures::from(threads::join(reader)?).with(IN_APPEND, each))
    })
}

fn read_chunk(follower: &mut Follower, chunk: u64) -> Result<()> {
    (chunk * CHUNK..(chunk + 1) * CHUNK).try_for_each(|number| {
        match follower.receive_timeout(WAIT_LIMIT)? {
            Some(Update::Event(event)) if event.seq() == number + 1 => {
                SMALL.check(number, event.payload())
            }
            other => bail!("a live follower got {other:?} in place of event {}", number + 1),
        }
    })
}
