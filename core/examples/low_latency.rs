//! A low-latency set-up: pinned threads, payloads written in place, a spinning consumer, and upkeep kept apart.
//!
//! `cargo run --release --example low_latency`

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use core_affinity::{get_core_ids, set_for_current};
use leaseq::{Durability, Engine, Queue, QueueSpec, Receive};

const TICKS: u32 = 100_000;
const INTERVAL: Duration = Duration::from_micros(10);

fn main() -> Result<(), Box<dyn Error>> {
    // With fewer than three processors, upkeep shares the producer's.
    let cores = get_core_ids().filter(|cores| !cores.is_empty()).ok_or("no processor is known")?;
    let [producer_core, consumer_core, upkeep_core] =
        [0, 1, 2].map(|index| cores[index % cores.len()]);

    let dir = tempfile::tempdir()?;
    let engine = Engine::options()
        .durability(Durability::Process)
        .preallocate(32 << 20)
        .on_thread_start(move || _ = set_for_current(upkeep_core))
        .open(dir.path())?;
    let ticks = engine.declare(QueueSpec::new("ticks"))?;

    let (start, for_producer) = (Instant::now() + Duration::from_millis(10), ticks.clone());
    let producer = thread::spawn(move || {
        set_for_current(producer_core);
        produce(&for_producer, start)
    });
    set_for_current(consumer_core);
    let mut latencies = consume(&ticks, start)?;
    producer.join().map_err(|_| "the producer has panicked")??;

    latencies.sort_unstable();
    let at = |thousandths: usize| latencies[latencies.len() * thousandths / 1000];
    println!("{TICKS} ticks: p50 {:?}, p99 {:?}, p99.9 {:?}", at(500), at(990), at(999));
    Ok(engine.close()?)
}

/// Each tick carries its number, from which the consumer knows when it was due.
fn produce(ticks: &Queue, start: Instant) -> leaseq::Result<()> {
    for number in 0..TICKS {
        while Instant::now() < start + INTERVAL * number {
            std::hint::spin_loop();
        }
        ticks.enqueue_with(64, |payload| {
            payload[..4].copy_from_slice(&number.to_le_bytes());
            Ok::<_, leaseq::Error>(())
        })?;
    }
    Ok(())
}

fn consume(ticks: &Queue, start: Instant) -> Result<Vec<Duration>, Box<dyn Error>> {
    let request = Receive::up_to(16).spin(Duration::from_millis(1)).wait(Duration::from_secs(10));
    let (mut leases, mut latencies) = (Vec::with_capacity(16), Vec::with_capacity(TICKS as usize));
    while latencies.len() < TICKS as usize {
        if ticks.receive_into(&request, &mut leases)? == 0 {
            return Err("the ticks have stopped".into());
        }
        for lease in leases.drain(..) {
            let number =
                u32::from_le_bytes(*lease.payload().first_chunk().ok_or("a tick is too short")?);
            latencies.push((start + INTERVAL * number).elapsed());
            ticks.ack(lease.receipt())?;
        }
    }
    Ok(latencies)
}
