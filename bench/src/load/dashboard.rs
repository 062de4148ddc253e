//! The requests of an open dashboard.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leaseq::Durability;
use leaseq_io::Server;

use super::cycle::{self, QUEUE};
use super::wire::{self, Clients, Resp};
use super::{large, threads};
use crate::harness::Round;

/// A page asks every 2 s.
const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) fn get(addr: SocketAddr, path: &str) -> Result<String> {
    let (mut stream, mut response) = (wire::connect(addr)?, String::new());
    stream.write_all(
        format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").as_bytes(),
    )?;
    stream.read_to_string(&mut response)?;
    ensure!(response.starts_with("HTTP/1.1 200"), "{path} gave {response}");
    Ok(response)
}

/// Runs `work` while the overview and a queue's page are open.
pub(crate) fn while_open<T>(addr: SocketAddr, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (running, has_ended) = mpsc::channel::<()>();
    let paths = ["queues", "queue", "messages", "consumers"]
        .map(|page| format!("/api/{page}?name={QUEUE}"));
    thread::scope(|scope| {
        let pages = scope.spawn(move || {
            loop {
                paths.iter().try_for_each(|path| get(addr, path).map(drop))?;
                if has_ended.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return Ok(());
                }
            }
        });
        let outcome = work();
        drop(running);
        threads::join(pages).and(outcome)
    })
}

/// The `server` row's cycles on one of 100,000 queues or on the only one, with or without a dashboard.
pub(crate) fn cycles(round: Round<'_>, has_idle_queues: bool, is_open: bool) -> Result<f64> {
    let (engine, queue) = cycle::open(round.dir, Durability::Process)?;
    for number in 1..if has_idle_queues { round.scaled(100_000) } else { 0 } {
        engine.declare(leaseq::QueueSpec::new(format!("idle-{number}")))?;
    }
    let any_port = ([127, 0, 0, 1], 0).into();
    let options = Server::options().listen(any_port);
    let server = if is_open { options.http(any_port) } else { options }.start(&engine)?;
    let addr = server.addr().context("the server has no address")?;
    large::come_to_rest(round, &engine)?;
    let run = || Clients::PIPELINED.rate(round, || Resp::connect(addr), wire::one_cycle);
    let rate = server.http_addr().map_or_else(run, |http| while_open(http, run))?;
    cycle::expect_ready(&queue, 0).map(|()| rate)
}
