//! The heap that waiting messages and idle queues take. One test, since all threads are counted.
//!
//! `LEASEQ_BACKLOG=10000000` makes the backlog larger.

mod heap;

use std::time::Duration;

use leaseq::{
    Durability, Engine, ManualClock, Message, Nack, QueueSpec, Receive, Upkeep, UpkeepBudget,
};

const TABLED: usize = 50_000;
const HOUR: Duration = Duration::from_secs(3600);

/// What `work` returns, having left at most `most_bytes` on the heap for each of `count` things.
fn within<T>(what: &str, count: usize, most_bytes: usize, work: impl FnOnce() -> T) -> T {
    let before = heap::bytes();
    let kept = work();
    let each = heap::bytes().saturating_sub(before) as f64 / count as f64;
    println!("{what}: {each:.1} bytes");
    assert!(each <= most_bytes as f64, "{what} takes {each:.1} bytes");
    kept
}

/// Keys and groups have the 36 bytes of a UUID, and each message has a deadline of its own.
fn messages_in_the_table() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let options = Engine::options().durability(Durability::Process).clock(clock.clone());
    let engine = options.open(&dir).unwrap();
    let later = |number: usize| HOUR + Duration::from_millis(number as u64 * 7919 % 100_000);
    let fill = |name: &str, dress: &dyn Fn(Message<'static>, usize) -> Message<'static>| {
        let queue = engine.declare(QueueSpec::new(name)).unwrap();
        (0..TABLED).for_each(|at| assert!(queue.enqueue(dress(Message::new("x"), at)).is_ok()));
        queue
    };
    let fail_each = |name, nack: &dyn Fn(usize) -> Nack| {
        let queue = engine.declare(QueueSpec::new(name)).unwrap();
        for number in 0..TABLED {
            queue.enqueue("x").unwrap();
            assert!(queue.nack(queue.receive().unwrap().receipt(), nack(number)).unwrap());
        }
    };
    within("a delayed message", TABLED, 96, || fill("delayed", &|it, at| it.delay(later(at))));
    within("a retried message", TABLED, 96, || fail_each("retried", &|at| Nack::After(later(at))));
    within("a dead letter", TABLED, 96, || {
        fail_each("dead", &|_| Nack::DeadLetter("no".repeat(40)))
    });
    within("an expired message", TABLED, 96, || {
        let queue = fill("expired", &|it, _| it.ttl(HOUR / 2));
        clock.advance(HOUR / 2);
        assert_eq!(queue.stats().unwrap().dead, TABLED as u64);
    });
    within("a keyed message", TABLED, 160, || {
        fill("keyed", &|it, at| it.dedupe_key(format!("{at:36}")))
    });
    within("a message with a group of its own", TABLED, 240, || {
        fill("grouped", &|it, at| it.group(format!("{at:36}")))
    });
}

#[test]
fn waiting_messages_and_idle_queues_take_little_heap() {
    let count = std::env::var("LEASEQ_BACKLOG").map_or(500_000, |count| count.parse().unwrap());
    let dir = tempfile::tempdir().unwrap();
    // What upkeep notes of the messages counts too, so it runs here and not at some later time.
    let clock = ManualClock::new();
    let options = Engine::options()
        .durability(Durability::Process)
        .upkeep(Upkeep::Manual)
        .clock(clock.clone());
    let keep_up = |engine: &Engine| {
        for _ in 0..3 {
            clock.advance(Duration::from_secs(1));
            engine.run_upkeep(UpkeepBudget::new(HOUR).may_wait_for_disk(true)).unwrap();
        }
    };
    let open = || options.open(&dir).inspect(keep_up).unwrap();
    let engine = open();
    let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
    within("a waiting message", count, 32, || {
        (0..count).for_each(|_| assert!(jobs.enqueue("resize 42").is_ok()));
        keep_up(&engine);
    });
    engine.close().unwrap();
    let engine = within("a message after a reopen", count, 32, open);

    let jobs = engine.queue("jobs").unwrap();
    within("a large message", 20_000, 32, || {
        (0..20_000).for_each(|_| assert!(jobs.enqueue(&[7; 2048]).is_ok()));
        keep_up(&engine);
    });

    let declare = |number: usize| engine.declare(QueueSpec::new(number.to_string())).unwrap();
    within("a new queue", 2000, 4095, || (0..2000).for_each(|number| drop(declare(number))));
    within("a queue that has been used", 2000, 4095, || {
        for queue in (2000..4000).map(declare) {
            queue.enqueue("x").unwrap();
            assert!(queue.ack(queue.receive().unwrap().receipt()).unwrap());
        }
    });

    let ack_some = || {
        let leases = jobs.receive_batch(Receive::up_to(1000)).unwrap();
        Some(jobs.ack_batch(leases.iter().map(|lease| lease.receipt())).unwrap())
    };
    let drained: usize = std::iter::from_fn(ack_some).take_while(|&acked| acked > 0).sum();
    assert_eq!(drained, count + 20_000);
    engine.close().unwrap();
    within("a dropped message after the last engine has gone", count, 1, || {
        let dir = tempfile::tempdir().unwrap();
        let engine = options.open(&dir).unwrap();
        let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
        (0..count / 1000).for_each(|_| _ = jobs.enqueue_batch([""; 1000]).unwrap());
        engine.drop_queue("jobs").unwrap();
    });
    messages_in_the_table();
}
