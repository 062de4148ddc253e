//! Runs one peer for one round, and writes each message's latency in nanoseconds, as 8 bytes with the lowest first.

#[cfg(feature = "aeron")]
mod aeron;
#[path = "../../src/load/paced.rs"]
mod paced;
mod ring;

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

const PAYLOAD_BYTES: usize = 128;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [peer, micros] = &arguments[..] else { bail!("give a peer and a time in microseconds") };
    let time = Duration::from_micros(micros.parse()?);
    let latencies = match peer.as_str() {
        "disruptor" => ring::latencies(time)?,
        #[cfg(feature = "aeron")]
        "aeron" => aeron::latencies(time)?,
        _ => {
            eprintln!("this build has no peer {peer:?}, so it is not measured");
            Vec::new()
        }
    };
    let bytes: Vec<_> =
        latencies.iter().flat_map(|it| (it.as_nanos() as u64).to_le_bytes()).collect();
    Ok(std::io::stdout().write_all(&bytes)?)
}

fn payload(number: u64) -> [u8; PAYLOAD_BYTES] {
    [number as u8; PAYLOAD_BYTES]
}

fn check(number: u64, received: &[u8]) -> Result<()> {
    ensure!(received == payload(number), "a payload is damaged or out of order");
    Ok(())
}
