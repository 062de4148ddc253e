//! The size limit, and disk use that follows what is live.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use leaseq::{ErrorKind, Message, Nack, Page, Queue, QueueSpec, Receive};

use crate::rig::{PATIENCE, Rig, drain, eventually, number_of, numbered, secs};

const LIMIT: u64 = 4 << 20;

fn limited() -> Rig {
    Rig::with(|options| options.segment_bytes(32 << 20).max_disk_bytes(LIMIT))
}

/// Enqueues until the directory is full, and returns the count.
fn fill(rig: &Rig, queue: &Queue, bytes: usize) -> u64 {
    let refused = |number| Some((number, queue.enqueue(numbered(number, bytes)).err()?));
    let (count, error) = (0..LIMIT).find_map(refused).unwrap();
    assert_eq!(error.kind(), ErrorKind::Full, "{error}");
    assert!(rig.directory_bytes() <= LIMIT);
    count
}

/// One by one, which takes the most room.
fn drain_within_limit(rig: &Rig, queue: &Queue, count: u64) {
    let mut most_bytes = 0;
    for number in 0..count {
        let lease = queue.try_receive().unwrap().unwrap();
        assert_eq!(number_of(lease.payload()), number);
        assert!(queue.ack(lease.receipt()).unwrap());
        if number % 256 == 0 {
            most_bytes = most_bytes.max(rig.directory_bytes());
        }
    }
    assert!(most_bytes <= LIMIT, "the directory reached {most_bytes} bytes");
}

#[test]
fn a_backlog_fills_four_fifths_of_the_limit_and_drains_and_fills_again() {
    let rig = limited();
    let (_engine, jobs) = rig.jobs();
    for _ in 0..3 {
        let count = fill(&rig, &jobs, 1024);
        println!("payloads fill {}% of the limit", count * 1024 * 100 / LIMIT);
        assert!(count * 1024 >= LIMIT / 5 * 4, "only {count} fitted");
        drain_within_limit(&rig, &jobs, count);
    }
}

fn fill_reopen_and_drain(payload_bytes: usize) {
    let rig = limited();
    let count = fill(&rig, &rig.jobs().1, payload_bytes);
    let jobs = rig.open().queue("jobs").unwrap();
    drain_within_limit(&rig, &jobs, count);
    jobs.enqueue("x").unwrap();
}

#[test]
fn a_full_directory_reopens_and_drains() {
    fill_reopen_and_drain(100);
}

#[test]
fn a_full_directory_of_tiny_messages_reopens_and_drains() {
    fill_reopen_and_drain(8);
}

/// Leases every message of a full directory at once, and gives each back.
fn fail_all(rig: &Rig, queue: &Queue, count: u64, nack: &Nack) {
    let receipts: Vec<_> = (0..count).map(|_| queue.receive().unwrap().receipt()).collect();
    for receipt in receipts {
        assert!(queue.nack(receipt, nack.clone()).unwrap());
    }
    let bytes = rig.directory_bytes();
    assert!(bytes <= LIMIT, "the directory has {bytes} bytes");
}

#[test]
fn a_full_backlog_can_be_retried_and_given_up_and_redriven() {
    let rig = limited();
    let (_engine, jobs) = rig.jobs();
    let count = fill(&rig, &jobs, 1024);
    (0..5).for_each(|_| fail_all(&rig, &jobs, count, &Nack::After(Duration::ZERO)));
    fail_all(&rig, &jobs, count, &Nack::DeadLetter("why".into()));
    assert_eq!(jobs.redrive_all().unwrap(), count);
    drain_within_limit(&rig, &jobs, count);
}

#[test]
fn consumers_are_never_refused_while_producers_press_on_the_limit() {
    let rig = limited();
    let (_engine, jobs) = rig.jobs();
    let backlog = fill(&rig, &jobs, 500);
    // Less than is consumed, since a backlog among leases and acks takes more room than a fresh one.
    let each = backlog / 4 * 3;
    let is_stored = || {
        let refusal = jobs.enqueue(numbered(0, 500)).err();
        refusal.inspect(|error| assert_eq!(error.kind(), ErrorKind::Full, "{error}")).is_none()
    };
    let consume = || {
        for _ in 0..backlog {
            let lease = jobs.receive_timeout(PATIENCE).unwrap().unwrap();
            assert!(jobs.ack(lease.receipt()).unwrap());
        }
    };
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..each).for_each(|_| eventually(is_stored)));
            scope.spawn(consume);
        }
    });
    assert!(rig.directory_bytes() <= LIMIT);
    assert_eq!(drain(&jobs).len() as u64, 2 * each - backlog);
}

#[test]
fn a_full_directory_can_be_purged() {
    let rig = limited();
    let (_engine, jobs) = rig.jobs();
    let count = fill(&rig, &jobs, 1024);
    assert_eq!(jobs.purge().unwrap(), count);
    assert!(fill(&rig, &jobs, 1024) > count * 9 / 10);
}

#[test]
fn a_straggler_or_an_idle_backlog_does_not_keep_a_directory_full() {
    for idle_count in [1, 1500] {
        let rig = limited();
        let (engine, jobs) = rig.jobs();
        let idle = engine.declare(QueueSpec::new("idle")).unwrap();
        (0..idle_count).for_each(|number| _ = idle.enqueue(numbered(number, 1024)).unwrap());
        for _ in 0..3 {
            let count = fill(&rig, &jobs, 1024);
            println!("{count} fit beside {idle_count}");
            assert!((count + idle_count) * 1024 > LIMIT / 3 * 2, "{count} fit beside {idle_count}");
            drain_within_limit(&rig, &jobs, count);
        }
        assert!(drain(&idle).into_iter().eq(0..idle_count));
    }
}

#[test]
fn a_delayed_and_a_dead_message_do_not_pin_two_gibibytes() {
    const SEGMENT: u64 = 8 << 20;
    let rig = Rig::with(|options| options.segment_bytes(SEGMENT));
    let (engine, jobs) = rig.jobs();
    jobs.enqueue_batch([Message::new("dead"), Message::new("late").delay(secs(60))]).unwrap();
    jobs.nack(jobs.receive().unwrap().receipt(), Nack::DeadLetter("why".into())).unwrap();
    let (payload, mut most_bytes) = (vec![7; 16 << 10], 0);
    for _ in 0..2048 {
        jobs.enqueue_batch([&payload; 64]).unwrap();
        let leases = jobs.receive_batch(Receive::up_to(64)).unwrap();
        assert_eq!(jobs.ack_batch(leases.iter().map(|lease| lease.receipt())).unwrap(), 64);
        most_bytes = most_bytes.max(rig.directory_bytes());
    }
    eventually(|| rig.directory_bytes() <= 6 * SEGMENT);
    println!("at most {} MiB, and {} at the end", most_bytes >> 20, rig.directory_bytes() >> 20);
    // Reclaiming runs behind by as long as a busy machine keeps its thread waiting.
    assert!(most_bytes <= 512 << 20, "the directory reached {} MiB", most_bytes >> 20);
    engine.close().unwrap();

    let (_engine, jobs) = rig.jobs();
    rig.clock.advance(secs(60));
    assert_eq!(jobs.try_receive().unwrap().unwrap().payload(), "late");
    assert_eq!(jobs.dead_letters(Page::first(9)).unwrap()[0].payload(), "dead");
}

#[test]
fn a_segment_that_one_large_message_has_filled_is_reclaimed_while_still_active() {
    let rig = limited();
    let jobs = rig.options.clone().durability(leaseq::Durability::Disk).open(&rig.dir).unwrap();
    let jobs = jobs.declare(QueueSpec::new("jobs")).unwrap();
    for number in 0..4 {
        jobs.enqueue(numbered(number, 3 << 19)).unwrap();
        assert_eq!(drain(&jobs), [number]);
    }
}

#[test]
fn the_reserve_of_a_purged_backlog_is_given_back() {
    const SEGMENT: u64 = 256 << 10;
    let rig = Rig::with(|options| options.segment_bytes(SEGMENT));
    let (_engine, jobs) = rig.jobs();
    (0..100).for_each(|_| _ = jobs.enqueue_batch(["x"; 1000]).unwrap());
    assert!(rig.directory_bytes() > 50 * SEGMENT);
    assert_eq!(jobs.purge().unwrap(), 100_000);
    eventually(|| rig.directory_bytes() <= 8 * SEGMENT);
}

#[test]
fn windows_of_several_queues_outlast_the_head() {
    let rig = Rig::new();
    let open = || {
        let engine = rig.open();
        let spec = |name| QueueSpec::new(name).dedupe_window(secs(60));
        (["a", "b"].map(|name| engine.declare(spec(name)).unwrap()), engine)
    };
    let is_duplicate = |queue: &Queue, key: u64| {
        let message = Message::owned(numbered(key, 8)).dedupe_key(key.to_string());
        queue.enqueue(message).unwrap().is_duplicate()
    };
    // Long runs for one queue, and short ones for the other.
    let owner = |key: u64| usize::from(key % 100 > 96);
    let (queues, engine) = open();
    for key in 0..2000 {
        assert!(!is_duplicate(&queues[owner(key)], key));
        assert_eq!(drain(&queues[owner(key)]), [key]);
    }
    // The head has passed the windows once a later segment has gone.
    let mut later = None;
    for _ in 0..2 {
        let last = rig.segments().pop();
        eventually(|| {
            queues[0].enqueue_batch(vec![numbered(0, 1000); 32]).unwrap();
            drain(&queues[0]);
            rig.segments().pop() > last && later.as_ref().is_none_or(|it: &PathBuf| !it.exists())
        });
        later = rig.segments().pop();
    }
    engine.close().unwrap();

    let (queues, _engine) = open();
    assert!((0..2000).all(|key| is_duplicate(&queues[owner(key)], key)));
    assert!(!is_duplicate(&queues[1], 0));
}

#[test]
fn a_message_for_an_empty_directory_is_stored_or_too_large_and_never_waits_for_room() {
    let rig = Rig::with(|options| options.max_disk_bytes(1 << 20).segment_bytes(32 << 20));
    let (_engine, jobs) = rig.jobs();
    let mut stored = 0;
    for kibibytes in (700..1000).step_by(7) {
        match jobs.enqueue(numbered(kibibytes, (kibibytes as usize) << 10)) {
            Ok(_) => stored += drain(&jobs).len(),
            Err(error) => assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}"),
        }
    }
    assert!((10..30).contains(&stored), "{stored}");
}

#[test]
fn a_message_that_fits_once_the_queue_has_drained_is_never_too_large() {
    let rig = Rig::with(|options| options.max_disk_bytes(4 << 20).segment_bytes(32 << 20));
    let (_engine, jobs) = rig.jobs();
    let enqueue = |number| jobs.enqueue(numbered(number, 2500 << 10));
    enqueue(1).unwrap();
    assert_eq!(enqueue(2).unwrap_err().kind(), ErrorKind::Full);
    assert_eq!(drain(&jobs), [1]);
    enqueue(2).unwrap();
}

#[test]
fn tiny_messages_stay_within_the_limit_when_each_is_retried_and_given_up() {
    let rig = Rig::with(|options| options.segment_bytes(32 << 20).max_disk_bytes(1 << 20));
    let (engine, jobs) = rig.jobs();
    let count = (0..).take_while(|_| jobs.enqueue("").is_ok()).count() as u64;
    assert!(count > 6000, "{count}");
    let (request, reason) = (Receive::up_to(1).consumer("w".repeat(100)), "why ".repeat(200));
    let retry = Nack::After(secs(1));
    for nack in [retry.clone(), retry, Nack::DeadLetter(reason)] {
        let leases = (0..count).flat_map(|_| jobs.receive_batch(request.clone()).unwrap());
        for receipt in leases.map(|lease| lease.receipt()).collect::<Vec<_>>() {
            assert!(jobs.nack(receipt, nack.clone()).unwrap());
            assert!(engine.log_stats().disk_bytes <= 1 << 20, "{:?}", engine.log_stats());
        }
        assert!(rig.directory_bytes() <= 1 << 20);
        rig.clock.advance(secs(1));
    }
    assert_eq!(jobs.redrive_all().unwrap(), count);
    while let Some(lease) = jobs.try_receive().unwrap() {
        assert!(jobs.ack(lease.receipt()).unwrap() && engine.log_stats().disk_bytes <= 1 << 20);
    }
    jobs.enqueue("x").unwrap();
}

#[test]
fn a_pipeline_of_transactions_drains_a_full_directory() {
    for (first_bytes, next_bytes) in [(1000, 8), (1000, 1000), (1000, 3000)] {
        let rig = limited();
        let (engine, jobs) = rig.jobs();
        let next = engine.declare(QueueSpec::new("next")).unwrap();
        let (count, mut done) = (fill(&rig, &jobs, first_bytes), Vec::new());
        for number in 0..count {
            let receipt = jobs.try_receive().unwrap().unwrap().receipt();
            let step = || {
                let mut step = engine.transaction();
                step.ack(&jobs, receipt).enqueue(&next, numbered(number, next_bytes));
                step.commit()
            };
            if let Err(error) = step() {
                // Only a step that grows has to wait for the next one, and never for producers.
                assert!(error.kind() == ErrorKind::Full && next_bytes > first_bytes, "{error}");
                done.extend(drain(&next));
                step().unwrap();
            }
            assert!(engine.log_stats().disk_bytes <= LIMIT);
        }
        assert!(done.into_iter().chain(drain(&next)).eq(0..count));
    }
}

#[test]
fn windows_that_have_ended_behind_a_long_one_take_no_room() {
    let rig = Rig::with(|options| options.max_disk_bytes(512 << 10));
    let (engine, jobs) = rig.jobs_with(|spec| spec.dedupe_window(secs(3600)));
    let keyed = |key: u64| Message::owned(numbered(key, 8)).dedupe_key(key.to_string());
    jobs.enqueue_batch([keyed(0), Message::new("late").delay(secs(9000))]).unwrap();
    drain(&jobs);
    engine.declare(QueueSpec::new("jobs").dedupe_window(Duration::from_millis(100))).unwrap();
    for hundreds in 1..300 {
        jobs.enqueue_batch((0..100).map(|key| keyed(hundreds * 100 + key))).unwrap();
        assert_eq!(drain(&jobs).len(), 100);
        rig.clock.advance(Duration::from_millis(50));
    }
    assert!(jobs.enqueue(keyed(0)).unwrap().is_duplicate());
}
