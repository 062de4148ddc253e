//! What a large engine costs while next to nothing is asked of it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leaseq::{Message, QueueSpec};

use crate::harness::metric::{Metric, Unit};
use crate::harness::{Figures, Plan, Round, Row};
use crate::load::cycle::QUEUE;
use crate::load::large::{self, DAY};
use crate::load::payloads::SMALL;
use crate::probes::processor;
use crate::probes::transfers::Transfers;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "idle-queues",
        about: "processor time of an engine with 100,000 queues, at one put a second",
        plan: |_| Ok(Plan::default().ours("leaseq", queues).figure(SHARE).at_most(0.005)),
    },
    Row {
        name: "idle-windows",
        about: "bytes written by an engine with 400,000 dedupe windows, and no calls",
        plan: |_| Ok(Plan::default().ours("leaseq", windows).figure(WRITTEN).at_most(0.0)),
    },
];

const SHARE: Metric = Metric { name: "of a processor", unit: Unit::Share };
const WRITTEN: Metric = Metric { name: "written a second", unit: Unit::Bytes };
const PUT_INTERVAL: Duration = Duration::from_secs(1);

fn queues(round: Round<'_>) -> Result<Figures> {
    let engine = large::options(round).open(round.dir)?;
    let queues = large::most_queues(round, &engine)?;
    large::come_to_rest(round, &engine)?;
    let mut in_turn = queues.iter().cycle();
    let mut put_for = |time: Duration| -> Result<()> {
        let puts = time.div_duration_f64(PUT_INTERVAL).ceil() as usize;
        in_turn.by_ref().take(puts).try_for_each(|queue| {
            queue.enqueue(SMALL.get(0))?;
            large::sleep(PUT_INTERVAL.min(time))
        })
    };
    put_for(round.time)?;
    let (start, before) = (Instant::now(), processor::of_process());
    put_for(round.time * 2)?;
    let share = (processor::of_process() - before).div_duration_f64(start.elapsed());
    Ok(Figures::default().with(SHARE, share))
}

/// The engine first gets two rounds' time to reclaim the messages that left the windows.
fn windows(round: Round<'_>) -> Result<Figures> {
    let engine = large::options(round).open(round.dir)?;
    let queue = engine.declare(QueueSpec::new(QUEUE).dedupe_window(DAY))?;
    let keyed = |number| Message::new(SMALL.get(number)).dedupe_key(format!("order-{number}"));
    let (count, time) = (round.scaled(400_000), round.time * 2);
    let (filled, filling) = Transfers::during(|| {
        large::fill(&queue, count, keyed)?;
        large::lease(&queue, count, |leases| large::ack_all(&queue, &leases))
    });
    filled.and_then(|()| large::sleep(time))?;
    large::come_to_rest(round, &engine)?;
    let (slept, resting) = Transfers::during(|| large::sleep(time));
    slept?;
    ensure!(queue.enqueue(keyed(0))?.is_duplicate(), "a window has ended");
    // Where not even the fill was counted, a zero would mean nothing.
    let resting = resting.filter(|_| filling.is_some_and(|filling| filling.dirtied > 0.0));
    Ok(Figures::default().with(WRITTEN, resting.map(|it| it.dirtied / time.as_secs_f64())))
}
