//! Long streams: the heap that an event takes, and the time to find one by its time.

use std::time::Duration;

use anyhow::{Result, ensure};
use leaseq::{ManualClock, StreamSpec};

use crate::harness::metric::{Metric, Unit};
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::large;
use crate::probes::heap;

pub(super) const ROWS: &[Row] = &[Row {
    name: "seek",
    about: "heap for each of 10 M events, and a seek by time among them and among 100,000",
    plan: |_| Ok(plan()),
}];

const HEAP: Metric = Metric { name: "heap", unit: Unit::Bytes };
const SEEK: Metric = Metric::seconds("seek");
const EVENTS_IN_MS: u64 = 10;
/// Payloads have any size up to this.
const PAYLOAD: [u8; 128] = [7; 128];

fn plan() -> Plan {
    let side =
        |events, streams| move |round: Round<'_>| measure(round, round.scaled(events), streams);
    Plan::default()
        .peer("100,000", side(100_000, 1))
        .ours("10 M", side(10_000_000, 1))
        .figure(HEAP)
        .at_most(1.0)
        .ratio(SEEK)
        .at_most(3.0)
        .ours("10 M, mixed over 16 streams", side(10_000_000, 16))
        .figure(HEAP)
        .ratio(SEEK)
}

fn measure(round: Round<'_>, events: u64, streams: usize) -> Result<Figures> {
    let (clock, mut random) = (ManualClock::new(), fastrand::Rng::with_seed(1));
    let engine = large::options(round).clock(clock.clone()).open(round.dir)?;
    let declare = |index| engine.declare_stream(StreamSpec::new(format!("s{index}")));
    let (streams, start) = ((0..streams).map(declare).collect::<Result<Vec<_>, _>>()?, clock.now());
    let (filled, heap_bytes) = heap::growth(|| {
        for number in 1..=events {
            streams[random.usize(..streams.len())]
                .append(&PAYLOAD[..random.usize(..=PAYLOAD.len())])?;
            if number % EVENTS_IN_MS == 0 {
                clock.advance(Duration::from_millis(1));
            }
        }
        large::come_to_rest(round, &engine)
    });
    filled?;
    let rate = round.short().rate(|_| {
        let ms = random.u64(..events.div_ceil(EVENTS_IN_MS));
        let seq = streams[0].position_at(start + Duration::from_millis(ms))?.seq();
        ensure!(streams.len() > 1 || seq == ms * EVENTS_IN_MS, "a seek to {ms} ms has found {seq}");
        Ok(1)
    })?;
    Ok(Figures::default().with(HEAP, heap_bytes as f64 / events as f64).with(SEEK, 1.0 / rate))
}
