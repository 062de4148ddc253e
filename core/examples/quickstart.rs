//! Sends each line of a file from a producer thread to a worker thread through a durable queue, with
//! a restart in the middle, and checks that every line arrives once and in order.
//!
//! `cargo run --release --example quickstart [FILE]` uses a million generated events if no file is named.

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs, thread};

use leaseq::{Durability, Engine, Queue, QueueSpec};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("quickstart: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let input = match env::args_os().nth(1) {
        Some(path) => {
            fs::read(&path).map_err(|e| format!("cannot read {}: {e}", path.display()))?
        }
        None => generate_events(1_000_000),
    };
    // A payload is any bytes, so each line goes as it is, with its line ending.
    let lines: Vec<&[u8]> = input.split_inclusive(|&byte| byte == b'\n').collect();
    let (before_restart, after_restart) = lines.split_at(lines.len() * 9 / 10);
    let directory = tempfile::tempdir()?;
    let start = Instant::now();

    let engine = open(directory.path())?;
    let queue = engine.declare(QueueSpec::new("lines"))?;
    thread::scope(|scope| {
        let worker = scope.spawn(|| work(&queue, before_restart));
        if let Err(error) = produce(&queue, &lines) {
            // Closing wakes the worker, who would wait for lines that will never come.
            engine.close()?;
            return Err(error);
        }
        worker.join().map_err(|_| "the worker panicked")?
    })?;
    engine.close()?;

    let engine = open(directory.path())?;
    let queue = engine.queue("lines")?;
    let waiting = queue.stats()?.ready;
    if waiting != after_restart.len() as u64 {
        return Err(format!("{waiting} lines wait, and {} should", after_restart.len()).into());
    }
    work(&queue, after_restart)?;
    let left = queue.stats()?;
    engine.close()?;
    let seconds = start.elapsed().as_secs_f64();

    let received = before_restart.len() + after_restart.len();
    let mut out = io::stdout().lock();
    writeln!(out, "sent        {} lines, {} bytes", lines.len(), input.len())?;
    writeln!(out, "received    {received} lines, each once and in order")?;
    writeln!(out, "restart     {waiting} lines were waiting, and survived it")?;
    writeln!(out, "left        {} ready, {} leased, {} dead", left.ready, left.leased, left.dead)?;
    writeln!(
        out,
        "durability  {:?}: survives a crash at once, power loss within a second",
        engine.durability()
    )?;
    writeln!(
        out,
        "rate        {:.0} lines/s, {seconds:.2} s with the restart",
        received as f64 / seconds
    )?;
    Ok(directory.close()?)
}

fn open(directory: &Path) -> leaseq::Result<Engine> {
    Engine::options().durability(Durability::Process).max_payload_bytes(64 << 20).open(directory)
}

fn produce(queue: &Queue, lines: &[&[u8]]) -> Result<()> {
    for (number, &line) in (1..).zip(lines) {
        queue.enqueue(line).map_err(|error| format!("line {number}: {error}"))?;
    }
    Ok(())
}

fn work(queue: &Queue, expected: &[&[u8]]) -> Result<()> {
    for &line in expected {
        let lease = queue.receive()?;
        if lease.payload() != line {
            return Err(format!("message {} is not the line that was sent", lease.id()).into());
        }
        if !queue.ack(lease.receipt())? {
            return Err(format!("the lease of message {} was lost", lease.id()).into());
        }
    }
    Ok(())
}

fn generate_events(count: u32) -> Vec<u8> {
    let event = |n: u32| format!("{{\"event\":\"view\",\"n\":{n},\"user\":{}}}\n", n % 9973);
    (0..count).map(event).collect::<String>().into_bytes()
}
