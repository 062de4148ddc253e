//! Failed syncs, and orders of loss that once broke a transaction, aimed at more closely than the
//! simulation can.

use std::time::Duration;

use crate::reclaim::Urgency;
use crate::testing::simulation::disk::{Disk, Fault};
use crate::{
    Durability, Engine, EngineOptions, ManualClock, Message, Page, QueueSpec, Receipt, Result,
};

const WINDOW: Duration = Duration::from_secs(60);

fn with_window(name: &str) -> QueueSpec {
    QueueSpec::new(name).dedupe_window(WINDOW)
}

/// Leaves several segments in which nothing is live.
pub(super) fn fill_segments(engine: &Engine) -> Result<()> {
    let traffic = engine.declare(QueueSpec::new("traffic"))?;
    for _ in 0..30 {
        traffic.enqueue(&[0; 700])?;
        traffic.ack(traffic.receive()?.receipt())?;
    }
    Ok(())
}

fn process_mode(segment_bytes: u64) -> EngineOptions {
    Engine::options().durability(Durability::Process).segment_bytes(segment_bytes)
}

/// A simulated disk, and how engines are opened on it.
struct Machine {
    disk: Disk,
    options: EngineOptions,
}

impl Machine {
    fn start(seed: u64, options: EngineOptions) -> (Self, Engine) {
        let disk = Disk::new(seed);
        let engine = options.open_manual(Box::new(disk.clone())).unwrap();
        (Self { disk, options }, engine)
    }

    /// Cuts the power, unless it has gone already, and opens what is left.
    fn after_power_cut(&self, engine: Engine) -> Engine {
        if self.disk.crashed().is_none() {
            self.disk.crash(Fault::PowerCut);
        }
        drop(engine);
        self.disk.boot();
        self.options.open_manual(Box::new(self.disk.clone())).unwrap()
    }
}

/// Puts work into the queue "in", leases it, and syncs.
fn synced_lease(engine: &Engine) -> Receipt {
    let inbound = engine.queue("in").unwrap();
    inbound.enqueue("work").unwrap();
    let receipt = inbound.receive().unwrap().receipt();
    engine.sync().unwrap();
    receipt
}

/// Acks the work in one transaction with an enqueue of `result` in "out", which must be a duplicate.
fn ack_with_duplicate(engine: &Engine, work: Receipt, result: Message<'_>) {
    let mut step = engine.transaction();
    step.ack(&engine.queue("in").unwrap(), work).enqueue(&engine.queue("out").unwrap(), result);
    assert!(step.commit().unwrap().enqueued[0].is_duplicate());
}

#[test]
fn ack_never_outlives_the_message_that_its_enqueue_was_a_duplicate_of() {
    for seed in 0..100 {
        let (machine, engine) = Machine::start(seed, process_mode(8192));
        let [_, outbound] = ["in", "out"].map(|name| engine.declare(QueueSpec::new(name)).unwrap());
        let receipt = synced_lease(&engine);

        let result = || Message::new(&[7; 600]).dedupe_key("k");
        outbound.enqueue(result()).unwrap();
        ack_with_duplicate(&engine, receipt, result());
        drop(outbound);

        let queues = machine.after_power_cut(engine).queues().unwrap();
        let held: u64 = queues.iter().map(|queue| queue.stats().unwrap().bytes).sum();
        assert!(held > 0, "seed {seed} lost both the work and its result");
    }
}

#[test]
fn ack_never_outlives_the_queue_in_which_its_enqueue_was_a_duplicate() {
    for seed in 0..100 {
        let (machine, engine) = Machine::start(seed, process_mode(8192));
        engine.declare(QueueSpec::new("in")).unwrap();
        let receipt = synced_lease(&engine);

        // The description gives the declaration a sector of its own.
        let outbound = engine.declare(QueueSpec::new("out").description("d".repeat(1000))).unwrap();
        let result = || Message::new("result").dedupe_key("k");
        outbound.enqueue(result()).unwrap();
        ack_with_duplicate(&engine, receipt, result());
        drop(outbound);

        let queues = machine.after_power_cut(engine).queues().unwrap();
        let held: u64 = queues.iter().map(|queue| queue.stats().unwrap().bytes).sum();
        assert!(held > 0, "seed {seed} lost both the work and its result");
    }
}

#[test]
fn ack_never_outlives_the_window_that_its_enqueue_was_a_duplicate_in() {
    for seed in 0..100 {
        let (machine, engine) = Machine::start(seed, process_mode(8192).clock(ManualClock::new()));
        let [_, outbound] = ["in", "out"].map(|name| engine.declare(with_window(name)).unwrap());
        let receipt = synced_lease(&engine);

        let result = || Message::new(&[7; 600]).dedupe_key("k");
        outbound.enqueue(result()).unwrap();
        outbound.ack(outbound.receive().unwrap().receipt()).unwrap();
        ack_with_duplicate(&engine, receipt, result());
        drop(outbound);

        let engine = machine.after_power_cut(engine);
        let has_work = engine.queue("in").unwrap().stats().unwrap().bytes > 0;
        let had_result = engine.queue("out").unwrap().enqueue(result()).unwrap().is_duplicate();
        assert!(has_work || had_result, "seed {seed} lost both the work and its result");
    }
}

#[test]
fn transaction_that_relies_on_a_copied_window_survives_a_kill() {
    let (machine, engine) = Machine::start(0, process_mode(4096).clock(ManualClock::new()));
    let queue = engine.declare(with_window("work")).unwrap();
    let keyed = || Message::new("keyed").dedupe_key("k");
    queue.enqueue(keyed()).unwrap();
    queue.ack(queue.receive().unwrap().receipt()).unwrap();
    fill_segments(&engine).unwrap();
    let files = machine.disk.files().len();
    engine.reclaim_manually().unwrap();
    assert!(machine.disk.files().len() < files);

    let mut step = engine.transaction();
    step.enqueue(&queue, keyed()).enqueue(&queue, "new");
    assert!(step.commit().unwrap().enqueued[0].is_duplicate());
    drop(queue);
    machine.disk.crash(Fault::Kill);

    let engine = machine.after_power_cut(engine);
    assert_eq!(engine.queue("work").unwrap().stats().unwrap().ready, 1);
}

#[test]
fn copy_of_a_window_never_frees_the_key_of_a_message_whose_ack_was_lost() {
    let mut lost_acks = 0;
    for seed in 0..100 {
        let clock = ManualClock::new();
        let (machine, engine) = Machine::start(seed, process_mode(4096).clock(clock.clone()));
        let queue = engine.declare(with_window("work")).unwrap();
        let keyed = || Message::new("keyed").dedupe_key("k");
        queue.enqueue(keyed()).unwrap();
        engine.sync().unwrap();
        queue.ack(queue.receive().unwrap().receipt()).unwrap();
        drop(queue);
        fill_segments(&engine).unwrap();
        machine.disk.arm(Fault::PowerCut, seed as usize % 4);
        assert!(engine.reclaim_manually().is_err());

        let engine = machine.after_power_cut(engine);
        let queue = engine.queue("work").unwrap();
        let is_back = queue.stats().unwrap().bytes > 0;
        clock.advance(2 * WINDOW);
        assert_eq!(queue.enqueue(keyed()).unwrap().is_duplicate(), is_back, "seed {seed}");
        lost_acks += u32::from(is_back);
    }
    assert!(lost_acks > 0);
}

#[test]
fn flushed_lapse_is_not_undone_by_an_earlier_wall_clock() {
    let clock = ManualClock::new();
    let start = clock.now();
    let (machine, engine) =
        Machine::start(0, Engine::options().segment_bytes(4096).clock(clock.clone()));
    let queue = engine.declare(QueueSpec::new("work")).unwrap();
    queue.enqueue("work").unwrap();
    queue.receive().unwrap();
    engine.flush_manually().unwrap();

    clock.advance(Duration::from_secs(3600));
    assert_eq!(queue.stats().unwrap().ready, 1);
    engine.flush_manually().unwrap();
    drop(queue);
    clock.set_wall_time(start);

    let engine = machine.after_power_cut(engine);
    assert_eq!(engine.queue("work").unwrap().stats().unwrap().ready, 1);
}

#[test]
fn position_never_skips_lost_work_after_its_name_was_forgotten() {
    for seed in 0..100 {
        let (machine, engine) = Machine::start(seed, process_mode(8192));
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

        let work = machine.after_power_cut(engine).queue("work").unwrap();
        let first = work.try_receive().unwrap();
        assert!(first.is_none_or(|lease| lease.payload()[0] == 1), "seed {seed} skipped an event");
    }
}

#[test]
fn copy_never_outlives_the_transaction_that_held_its_original() {
    let step_and_compact = |engine: &Engine, disk: &Disk, calls| -> Result<()> {
        let declare = |name| engine.declare(QueueSpec::new(name));
        let (inbound, outbound) = (declare("in")?, declare("out")?);
        declare("traffic")?;
        let receipt = synced_lease(engine);
        let mut step = engine.transaction();
        step.ack(&inbound, receipt).enqueue(&outbound, Message::new("result").dedupe_key("k"));
        step.claim("c", "s", "the id");
        step.commit()?;
        fill_segments(engine)?;
        disk.arm(Fault::PowerCut, calls);
        engine.reclaim_manually()
    };
    for seed in 0..200 {
        let (machine, engine) = Machine::start(seed, process_mode(4096));
        assert!(step_and_compact(&engine, &machine.disk, seed as usize % 14).is_err());
        assert!(machine.disk.crashed().is_some());

        let engine = machine.after_power_cut(engine);
        let held = |name| engine.queue(name).unwrap().stats().unwrap().bytes > 0;
        assert_ne!(held("in"), held("out"), "seed {seed}");
        assert_eq!(engine.is_claimed("c", "s", "the id").unwrap(), held("out"), "seed {seed}");
    }
}

#[test]
fn failed_sync_is_never_retried_and_stops_all_changes_until_a_reopen() {
    for mode in [Durability::Process, Durability::Disk] {
        let (machine, engine) = Machine::start(0, Engine::options().durability(mode));
        let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
        jobs.enqueue("confirmed").unwrap();
        let receipt = jobs.receive().unwrap().receipt();
        engine.sync().unwrap();

        // Only this one sync fails, so a second try would seem to succeed.
        machine.disk.arm(Fault::Sync, 0);
        let failure = jobs.enqueue("in doubt").and_then(|_| engine.sync()).unwrap_err();
        assert!(failure.is_outcome_unknown(), "{failure}");
        assert!(engine.sync().is_err() && engine.flush_manually().is_err());
        assert!(
            !jobs.enqueue("refused").unwrap_err().is_outcome_unknown()
                && jobs.ack(receipt).is_err()
        );
        assert!(jobs.purge().is_err() && engine.close().is_err());
        drop(jobs);

        let jobs = machine.after_power_cut(engine).queue("jobs").unwrap();
        let held = jobs.peek(Page::first(9)).unwrap();
        assert_eq!(held[0].payload(), "confirmed");
        assert!(held[1..].iter().all(|message| message.payload() == "in doubt"));
        jobs.enqueue("accepted").unwrap();
    }
}

#[test]
fn cut_syncs_none_of_the_segments_that_it_deletes_and_serves_as_a_flush() {
    for seed in 0..20 {
        let (machine, engine) = Machine::start(seed, process_mode(4096));
        (0..5).try_for_each(|_| fill_segments(&engine)).unwrap();
        engine.queue("traffic").unwrap().enqueue("kept").unwrap();
        assert!(machine.disk.files().len() > 25);

        // Enough for the copy of the declaration, the keep list, two segments, their names and the
        // checkpoints.
        machine.disk.arm(Fault::Sync, 9);
        engine.reclaim_manually().unwrap();
        assert!(machine.disk.files().len() < 8);

        let traffic = machine.after_power_cut(engine).queue("traffic").unwrap();
        let held = traffic.peek(Page::first(9)).unwrap();
        assert!(held.iter().map(|message| message.payload()).eq(["kept"]), "seed {seed}");
    }
}

#[test]
fn duplicate_never_relies_on_a_copy_that_no_keep_list_names() {
    for seed in 0..120 {
        let (machine, engine) = Machine::start(seed, process_mode(8192));
        let [inbound, outbound] =
            ["in", "out"].map(|name| engine.declare(with_window(name)).unwrap());
        let receipt = synced_lease(&engine);
        fill_segments(&engine).unwrap();
        outbound.enqueue(Message::new("result").dedupe_key("k")).unwrap();
        fill_segments(&engine).unwrap();
        engine.prepare_manually().unwrap();
        // The cold segment is made, and then its keep list cannot be.
        machine.disk.arm(Fault::Naming, 1);
        assert!(engine.reclaim_manually().is_err());
        assert!(machine.disk.files().keys().any(|name| name.ends_with(".cold")));

        let mut step = engine.transaction();
        step.ack(&inbound, receipt).enqueue(&outbound, Message::new("again").dedupe_key("k"));
        step.commit().unwrap();
        machine.disk.arm(Fault::PowerCut, seed as usize % 12);
        let _cut_off = engine.reclaim_manually();
        drop((inbound, outbound));

        let engine = machine.after_power_cut(engine);
        let held = |name| engine.queue(name).unwrap().stats().unwrap().bytes > 0;
        assert!(held("in") || held("out"), "seed {seed}");
    }
}

#[test]
fn declaration_never_outlives_the_deaths_that_came_before_it() {
    for seed in 0..40 {
        let clock = ManualClock::new();
        let (machine, engine) = Machine::start(seed, process_mode(64 << 10).clock(clock.clone()));
        let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
        jobs.enqueue_batch(vec![Message::new("late").ttl(WINDOW); 40]).unwrap();
        engine.sync().unwrap();
        clock.advance(WINDOW);
        assert_eq!(jobs.stats().unwrap().dead, 40);
        engine.declare(QueueSpec::new("jobs").discard_expired(true)).unwrap();
        drop(jobs);

        let jobs = machine.after_power_cut(engine).queue("jobs").unwrap();
        assert_eq!(jobs.stats().unwrap().dead, 40, "seed {seed}");
    }
}

#[test]
fn nothing_of_a_reused_segments_earlier_life_comes_back() {
    for seed in 0..100 {
        let (machine, engine) = Machine::start(seed, process_mode(4096));
        let pooled = || machine.disk.files().keys().filter(|name| name.ends_with(".free")).count();
        fill_segments(&engine).and_then(|()| engine.sync()).unwrap();
        engine.reclaim_manually_at(Urgency::Routine).unwrap();
        let (before, traffic) = (pooled(), engine.queue("traffic").unwrap());
        (0..seed % 30).for_each(|_| _ = traffic.enqueue(&[1; 300]).unwrap());
        assert!(seed % 30 < 25 || pooled() < before, "seed {seed} reuses nothing");
        machine.disk.write_back();
        drop(traffic);

        let held = machine.after_power_cut(engine).queue("traffic").unwrap().peek(Page::first(99));
        assert!(held.unwrap().iter().all(|it| it.payload()[..] == [1; 300]), "seed {seed}");
        assert_eq!(pooled(), 0);
    }
}
