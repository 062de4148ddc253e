//! One fast and one stalling follower on a stream of events and deltas. The slow one overflows, is
//! reset, and repairs itself from the log. Fails if either misses or repeats an event.
//!
//! `cargo run --release --example fanout`

use std::error::Error;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use leaseq::{Durability, Engine, Follower, Stream, StreamSpec, Update};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const EVENTS: u64 = 100_000;
/// The stalling follower stops for a while after this many events, again and again.
const STALL_EVERY: u64 = 5_000;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fanout: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let engine = Engine::options().durability(Durability::Process).open(dir.path())?;
    let trades = engine.declare_stream(StreamSpec::new("trades"))?;
    let fast = trades.follow_with_capacity(0, 16_384)?;
    let stalling = trades.follow_with_capacity(0, 64)?;

    let followers =
        [("fast", fast, Duration::ZERO), ("stalling", stalling, Duration::from_millis(10))]
            .map(|(name, follower, stall)| (name, thread::spawn(move || follow(follower, stall))));
    produce(&trades)?;
    println!("appended {EVENTS} events, and emitted as many deltas");
    for (name, thread) in followers {
        let outcome = thread.join().map_err(|_| "a follower panicked")?;
        let Received { events, deltas, resets } =
            outcome.map_err(|error| format!("{name}: {error}"))?;
        println!("{name:>8}: {events} events, once and in order; {deltas} deltas; {resets} resets");
    }
    Ok(engine.close()?)
}

fn produce(trades: &Stream) -> Result<()> {
    for seq in 1..=EVENTS {
        trades.emit_keyed("price", format!("price {}", seq % 97))?;
        trades.append(format!("trade {seq}"))?;
        if seq % 250 == 0 {
            thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Received {
    events: u64,
    deltas: u64,
    resets: u64,
}

fn follow(mut follower: Follower, stall: Duration) -> Result<Received> {
    let mut received = Received::default();
    while received.events < EVENTS {
        let next = received.events + 1;
        let update = follower.receive_timeout(Duration::from_secs(10))?;
        match update.ok_or_else(|| format!("event {next} never came"))? {
            Update::Event(event)
                if event.seq() != next || *event.payload() != format!("trade {next}") =>
            {
                return Err(format!("expected event {next}, and got {event:?}").into());
            }
            Update::Event(_) => {
                received.events = next;
                if next % STALL_EVERY == 0 {
                    thread::sleep(stall);
                }
            }
            Update::Delta(_) => received.deltas += 1,
            Update::Reset { .. } => received.resets += 1,
            _ => {}
        }
    }
    Ok(received)
}
