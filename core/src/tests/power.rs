//! Orders of loss that once broke a transaction, aimed at more closely than the simulation can.

use crate::simulation::disk::{Disk, Fault};
use crate::{Durability, Engine, EngineOptions, Message, QueueSpec, Result};

fn open(options: &EngineOptions, disk: &Disk) -> Engine {
    options.open_by_hand(Box::new(disk.clone())).unwrap()
}

/// Cuts the power, unless it has gone already, and opens what is left.
fn after_power_cut(options: &EngineOptions, disk: &Disk, engine: Engine) -> Engine {
    if disk.crashed().is_none() {
        disk.crash(Fault::PowerCut);
    }
    drop(engine);
    disk.boot();
    open(options, disk)
}

#[test]
fn ack_never_outlives_the_message_that_its_enqueue_was_a_duplicate_of() {
    for seed in 0..100 {
        let disk = Disk::new(seed);
        let options = Engine::options().durability(Durability::Process).segment_bytes(8192);
        let engine = open(&options, &disk);
        let [inbound, outbound] =
            ["in", "out"].map(|name| engine.declare(QueueSpec::new(name)).unwrap());
        inbound.enqueue("work").unwrap();
        let receipt = inbound.receive().unwrap().receipt();
        engine.sync().unwrap();

        let result = || Message::new(&[7; 600]).dedupe_key("k");
        outbound.enqueue(result()).unwrap();
        let mut step = engine.transaction();
        step.ack(&inbound, receipt).enqueue(&outbound, result());
        assert!(step.commit().unwrap().enqueued[0].is_duplicate());
        drop((inbound, outbound));

        let queues = after_power_cut(&options, &disk, engine).queues().unwrap();
        let held: u64 = queues.iter().map(|queue| queue.stats().unwrap().bytes).sum();
        assert!(held > 0, "seed {seed} lost both the work and its result");
    }
}

#[test]
fn position_never_skips_lost_work_after_its_name_was_forgotten() {
    for seed in 0..100 {
        let disk = Disk::new(seed);
        let options = Engine::options().durability(Durability::Process).segment_bytes(8192);
        let engine = open(&options, &disk);
        let work = engine.declare(QueueSpec::new("work")).unwrap();
        let events = engine.declare_stream(crate::StreamSpec::new("events")).unwrap();
        events.append_batch(["one", "two"]).unwrap();
        events.commit_position("reader", 0).unwrap();
        engine.sync().unwrap();

        events.forget_position("reader").unwrap();
        for seq in [1, 2] {
            let mut step = engine.transaction();
            step.enqueue(&work, vec![seq as u8; 1100]).commit_position(&events, "reader", seq);
            step.commit().unwrap();
        }
        drop((work, events));

        let work = after_power_cut(&options, &disk, engine).queue("work").unwrap();
        let first = work.try_receive().unwrap();
        assert!(first.is_none_or(|lease| lease.payload()[0] == 1), "seed {seed} skipped an event");
    }
}

#[test]
fn copy_never_outlives_the_transaction_that_held_its_original() {
    let options = Engine::options().durability(Durability::Process).segment_bytes(4096);
    let step_and_compact = |engine: &Engine, disk: &Disk, calls| -> Result<()> {
        let declare = |name| engine.declare(QueueSpec::new(name));
        let (inbound, outbound, traffic) = (declare("in")?, declare("out")?, declare("traffic")?);
        inbound.enqueue("work")?;
        let receipt = inbound.receive()?.receipt();
        engine.sync()?;
        let mut step = engine.transaction();
        step.ack(&inbound, receipt).enqueue(&outbound, Message::new("result").dedupe_key("k"));
        step.commit()?;
        for _ in 0..30 {
            traffic.enqueue(&[0; 700])?;
            traffic.ack(traffic.receive()?.receipt())?;
        }
        disk.arm(Fault::PowerCut, calls);
        // The first round finds the log draining by itself, and only the second copies.
        (0..2).try_for_each(|_| engine.reclaim_by_hand())
    };
    for seed in 0..200 {
        let disk = Disk::new(seed);
        let engine = open(&options, &disk);
        assert!(
            step_and_compact(&engine, &disk, seed as usize % 6).is_err()
                && disk.crashed().is_some()
        );

        let engine = after_power_cut(&options, &disk, engine);
        let held = |name| engine.queue(name).unwrap().stats().unwrap().bytes > 0;
        assert_ne!(held("in"), held("out"), "seed {seed}");
    }
}
