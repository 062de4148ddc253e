//! Power cuts at random calls to the disk, in recovery and compaction too, several in a row.
//!
//! Numbered messages go into `inbound`, move to `outbound` by transactions, and are acknowledged
//! there. `LEASEQ_SEEDS` sets how many seeds run.

mod disk;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use crate::{
    Durability, Engine, ManualClock, Message, Nack, Page, Queue, QueueSpec, Receive, Result,
};
use disk::Disk;

/// How far a message has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Unsent,
    Inbound,
    Outbound,
    Acked,
}

/// For each message, the stage that power loss cannot take back, and the furthest that was tried.
#[derive(Default)]
struct Ledger {
    stages: BTreeMap<u32, (Stage, Stage)>,
    batches: Vec<Vec<u32>>,
    ids: BTreeSet<crate::MessageId>,
}

struct Run {
    ledger: Ledger,
    rng: Rng,
    clock: ManualClock,
    durability: Durability,
}

fn number_of(payload: &[u8]) -> u32 {
    assert!(payload[4..].iter().all(|&byte| byte == payload[0]), "a damaged payload was delivered");
    u32::from_le_bytes(payload[..4].try_into().unwrap())
}

impl Run {
    /// Opens the engine and works on it until the power goes or the steps run out.
    fn life(&mut self, disk: &Disk) -> Result<Engine> {
        let options = Engine::options().durability(self.durability).clock(self.clock.clone());
        let options =
            options.segment_bytes(4096 << self.rng.u32(..2)).release_leases(self.rng.bool());
        let engine = options.open_by_hand(Box::new(disk.clone()))?;
        let declare = |name| engine.declare(QueueSpec::new(name).unlimited_attempts());
        let (inbound, outbound) = (declare("inbound")?, declare("outbound")?);
        self.check(&inbound, &outbound)?;
        for _ in 0..self.rng.u32(..150) {
            match self.rng.u32(..20) {
                0..6 => self.send(&inbound)?,
                6..11 => self.forward(&engine, &inbound, &outbound)?,
                11..16 => self.finish(&outbound)?,
                16 => self.clock.advance(Duration::from_secs(20)),
                17 => engine.sync().map(|()| self.confirm())?,
                _ => engine.reclaim_by_hand()?,
            }
            if self.durability == Durability::Disk {
                self.confirm();
            }
        }
        Ok(engine)
    }

    fn confirm(&mut self) {
        self.ledger.stages.values_mut().for_each(|(sure, tried)| *sure = *tried);
    }

    fn attempt(&mut self, number: u32, stage: Stage) {
        self.ledger.stages.entry(number).or_insert((Stage::Unsent, stage)).1 = stage;
    }

    fn send(&mut self, inbound: &Queue) -> Result<()> {
        let first = self.ledger.stages.len() as u32;
        let numbers: Vec<u32> = (first..first + self.rng.u32(1..4)).collect();
        let messages = numbers.iter().map(|&number| {
            self.attempt(number, Stage::Inbound);
            let mut payload = number.to_le_bytes().to_vec();
            payload.resize(4 + self.rng.usize(..700), number as u8);
            let delay = if self.rng.u32(..30) == 0 { 10_000 } else { 0 };
            Message::owned(payload).delay(Duration::from_secs(delay))
        });
        let messages: Vec<_> = messages.collect();
        self.ledger.batches.push(numbers);
        for sent in inbound.enqueue_batch(messages)? {
            assert!(self.ledger.ids.insert(sent.id()), "an id was given out twice");
        }
        Ok(())
    }

    fn forward(&mut self, engine: &Engine, inbound: &Queue, outbound: &Queue) -> Result<()> {
        for lease in inbound.receive_batch(Receive::up_to(3))? {
            self.attempt(number_of(lease.payload()), Stage::Outbound);
            let mut step = engine.transaction();
            step.ack(inbound, lease.receipt()).enqueue(outbound, lease.payload());
            step.commit()?;
        }
        Ok(())
    }

    fn finish(&mut self, outbound: &Queue) -> Result<()> {
        for lease in outbound.receive_batch(Receive::up_to(4))? {
            match self.rng.u32(..8) {
                0 => assert!(outbound.nack(lease.receipt(), Nack::After(Duration::from_secs(1)))?),
                1 => {}
                _ => {
                    self.attempt(number_of(lease.payload()), Stage::Acked);
                    assert!(outbound.ack(lease.receipt())?);
                }
            }
        }
        Ok(())
    }

    /// Each message is in one place at most, and between what was sure and what was tried.
    fn check(&mut self, inbound: &Queue, outbound: &Queue) -> Result<()> {
        let mut found = BTreeMap::new();
        for (queue, stage) in [(inbound, Stage::Inbound), (outbound, Stage::Outbound)] {
            for message in queue.peek(Page::first(usize::MAX))? {
                let number = number_of(message.payload());
                assert_eq!(found.insert(number, stage), None, "message {number} is there twice");
            }
        }
        for batch in self.ledger.batches.drain(..) {
            let untouched =
                batch.iter().filter(|number| self.ledger.stages[number].1 == Stage::Inbound);
            let there: BTreeSet<bool> =
                untouched.map(|number| found.contains_key(number)).collect();
            assert!(there.len() <= 1, "half of batch {batch:?} is there");
        }
        for (number, (sure, tried)) in &mut self.ledger.stages {
            let absent = if *tried == Stage::Acked { Stage::Acked } else { Stage::Unsent };
            let stage = found.get(number).copied().unwrap_or(absent);
            assert!(
                (*sure..=*tried).contains(&stage),
                "{number} is {stage:?}, not {sure:?}..={tried:?}"
            );
            // What an open has shown, no later cut may take back.
            (*sure, *tried) = (stage, stage);
        }
        Ok(())
    }
}

fn survive_power_cuts(seed: u64) {
    let (ledger, clock) = (Ledger::default(), ManualClock::new());
    let mut run = Run { ledger, rng: Rng::with_seed(seed), clock, durability: Durability::Disk };
    let mut directory = tempfile::tempdir().unwrap();
    for life in 0..8 {
        run.durability = if run.rng.bool() { Durability::Disk } else { Durability::Process };
        let calls = match life {
            7 => u64::MAX,
            _ if run.rng.u32(..3) == 0 => run.rng.u64(..30),
            _ => run.rng.u64(..400),
        };
        let disk = Disk::mount(directory.path(), calls, run.rng.fork());
        let engine = run.life(&disk);
        assert!(engine.is_ok() || disk.has_failed(), "{engine:?}");
        let next = tempfile::tempdir().unwrap();
        disk.recover_to(next.path());
        drop(engine);
        directory = next;
    }
}

#[test]
fn power_cuts_lose_nothing_confirmed_and_undo_nothing() {
    let seeds = std::env::var("LEASEQ_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let outcome = std::panic::catch_unwind(|| survive_power_cuts(seed));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}

#[test]
fn ack_never_outlives_the_message_that_its_enqueue_was_a_duplicate_of() {
    for seed in 0..40 {
        let [before, after] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let disk = Disk::mount(before.path(), u64::MAX, Rng::with_seed(seed));
        let options = Engine::options().durability(Durability::Process).segment_bytes(8192);
        let engine = options.open_by_hand(Box::new(disk.clone())).unwrap();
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
        disk.recover_to(after.path());

        let queues = options.open(after.path()).unwrap().queues().unwrap();
        let held: u64 = queues.iter().map(|queue| queue.stats().unwrap().bytes).sum();
        assert!(held > 0, "seed {seed} lost both the work and its result");
    }
}

#[test]
fn position_never_skips_lost_work_after_its_name_was_forgotten() {
    for seed in 0..40 {
        let [before, after] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let disk = Disk::mount(before.path(), u64::MAX, Rng::with_seed(seed));
        let options = Engine::options().durability(Durability::Process).segment_bytes(8192);
        let engine = options.open_by_hand(Box::new(disk.clone())).unwrap();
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
        disk.recover_to(after.path());

        let work = options.open(after.path()).unwrap().queue("work").unwrap();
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
        disk.fail_after(calls);
        // The first round finds the log draining by itself, and only the second copies.
        (0..2).try_for_each(|_| engine.reclaim_by_hand())
    };
    for seed in 0..120 {
        let [before, after] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let disk = Disk::mount(before.path(), u64::MAX, Rng::with_seed(seed));
        let engine = options.open_by_hand(Box::new(disk.clone())).unwrap();
        assert!(step_and_compact(&engine, &disk, seed % 6).is_err() && disk.has_failed());
        disk.recover_to(after.path());

        let engine = options.open(after.path()).unwrap();
        let held = |name| engine.queue(name).unwrap().stats().unwrap().bytes > 0;
        assert_ne!(held("in"), held("out"), "seed {seed}");
    }
}
