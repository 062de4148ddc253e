//! Every feature at once, at a modest rate. No group, key, claim or name is used for long, so whatever
//! the engine fails to forget adds up.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use leaseq::{
    Durability, Engine, ErrorKind, Lease, ManualClock, Message, Nack, Page, Queue, QueueSpec,
    Receive, Stream, StreamSpec, Update,
};

pub(crate) const SEGMENT_BYTES: u64 = 256 << 10;
/// The real time between rounds.
const PAUSE: Duration = Duration::from_millis(20);
/// The engine's time between rounds. What it holds then follows from the round, not the machine's speed.
const TICK: Duration = Duration::from_millis(100);
const MESSAGES_IN_ROUND: u64 = 16;
const PATIENCE: Duration = secs(60);
const PAYLOAD: &[u8] = &[7; 1024];

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) struct Load {
    engine: Engine,
    clock: ManualClock,
    jobs: Queue,
    results: Queue,
    events: Stream,
    duplicates: AtomicU64,
    pruned: AtomicU64,
}

impl Load {
    pub(crate) fn new(directory: &Path, mode: Durability) -> Self {
        let clock = ManualClock::new();
        let options = Engine::options().durability(mode).segment_bytes(SEGMENT_BYTES);
        let engine = options.clock(clock.clone()).open(directory).unwrap();
        let jobs = QueueSpec::new("jobs").max_attempts(3).visibility(secs(2));
        let jobs =
            engine.declare(jobs.dedupe_window(secs(5)).discard_dead_after(secs(10))).unwrap();
        jobs.enqueue(Message::new("straggler").delay(secs(10 * 365 * 86_400))).unwrap();
        // Nobody reads it.
        let results = QueueSpec::new("results").max_messages(200).discard_oldest_when_full(true);
        let results = engine.declare(results).unwrap();
        let events = StreamSpec::new("events").max_bytes(64 << 10).max_age(secs(20));
        let events = engine.declare_stream(events).unwrap();
        Self { engine, clock, jobs, results, events, duplicates: 0.into(), pruned: 0.into() }
    }

    pub(crate) fn run(&self, is_over: &AtomicBool) {
        let is_running = || !is_over.load(SeqCst);
        thread::scope(|scope| {
            let threads = [
                scope.spawn(|| self.consume(is_running)),
                scope.spawn(|| self.consume(is_running)),
                scope.spawn(|| self.follow(Duration::ZERO, is_running)),
                scope.spawn(|| self.follow(secs(1), is_running)),
                scope.spawn(|| self.produce(is_running)),
            ];
            while !threads.iter().any(|thread| thread.is_finished()) {
                thread::sleep(secs(1));
            }
            is_over.store(true, SeqCst);
        });
    }

    /// Checks that the counts add up, and that the load did what it is meant to.
    pub(crate) fn check(&self) {
        let [jobs, results] = [&self.jobs, &self.results].map(|queue| queue.stats().unwrap());
        for stats in [&jobs, &results] {
            let held = stats.ready + stats.delayed + stats.leased + stats.dead;
            assert_eq!(stats.enqueued, stats.acked + stats.discarded + held, "{stats:?}");
        }
        assert_eq!(self.jobs.peek(Page::first(1)).unwrap()[0].payload(), "straggler");
        let events = self.events.stats().unwrap();
        let counts = [
            ("enqueued", jobs.enqueued),
            ("delivered", jobs.delivered),
            ("died", jobs.discarded),
            ("duplicates", self.duplicates.load(SeqCst)),
            ("transactions", results.enqueued),
            ("claims pruned", self.pruned.load(SeqCst)),
            ("events trimmed", events.first - 1),
            ("follower resets", events.resets),
        ];
        println!("{:?}: {counts:?}", self.engine.durability());
        assert!(counts.iter().all(|count| count.1 > 0), "the run was too short");
    }

    fn produce(&self, is_running: impl Fn() -> bool) {
        for round in (0..).take_while(|_| is_running()) {
            let numbers = round * MESSAGES_IN_ROUND..(round + 1) * MESSAGES_IN_ROUND;
            let (plain, others): (Vec<_>, Vec<_>) = numbers.partition(|number| number % 16 < 10);
            self.jobs.enqueue_batch(plain.into_iter().map(message)).unwrap();
            let answers = self.jobs.enqueue_batch(others.into_iter().map(message)).unwrap();
            let duplicates = answers.iter().filter(|answer| answer.is_duplicate()).count();
            self.duplicates.fetch_add(duplicates as u64, SeqCst);
            self.events.emit_keyed(round.to_le_bytes(), PAYLOAD.to_vec()).unwrap();
            if round % 20 == 0 {
                self.administer(round);
            }
            self.clock.advance(TICK);
            thread::sleep(PAUSE);
            // A consumer that the machine starves is no leak, so the producer waits for it.
            while is_running() && self.jobs.stats().unwrap().ready > 200 {
                self.clock.advance(TICK);
                thread::sleep(PAUSE);
            }
        }
    }

    fn administer(&self, round: u64) {
        self.pruned.fetch_add(self.engine.prune_claims(secs(10)).unwrap(), SeqCst);
        for letter in self.jobs.dead_letters(Page::first(2)).unwrap() {
            self.jobs.redrive(letter.id()).unwrap();
        }
        let name = format!("brief-{round}");
        self.engine.declare(QueueSpec::new(&name)).unwrap().enqueue(PAYLOAD).unwrap();
        self.engine.declare_stream(StreamSpec::new(&name)).unwrap().append(PAYLOAD).unwrap();
        assert_eq!(self.engine.drop_queue(&name).unwrap(), 1);
        assert_eq!(self.engine.drop_stream(&name).unwrap(), 1);
        self.events.commit_position(&name, self.events.tip().unwrap()).unwrap();
        assert!(self.events.forget_position(&name).unwrap());
    }

    fn consume(&self, is_running: impl Fn() -> bool) {
        while is_running() {
            let request = Receive::up_to(16).wait(PAUSE * 10).consumer("worker");
            let mut leases = self.jobs.receive_batch(request).unwrap();
            leases.retain(|lease| self.handle(lease));
            self.jobs.ack_batch(leases.iter().map(Lease::receipt)).unwrap();
        }
    }

    /// True if the lease is left for a plain ack.
    fn handle(&self, lease: &Lease) -> bool {
        let receipt = lease.receipt();
        match fastrand::u8(..100) {
            // The lease lapses.
            0..3 => {}
            3..10 => _ = self.jobs.nack(receipt, Nack::After(TICK * 5)).unwrap(),
            10..12 => _ = self.jobs.nack(receipt, Nack::DeadLetter("why".into())).unwrap(),
            12..14 => _ = self.jobs.release(receipt).unwrap(),
            14..18 => return self.jobs.extend(receipt, PATIENCE).unwrap(),
            18..35 => {
                let mut step = self.engine.transaction();
                step.ack(&self.jobs, receipt).claim("worker", "jobs", &lease.id().to_string());
                step.enqueue(&self.results, lease.payload()).append(&self.events, lease.payload());
                if let Err(error) = step.commit() {
                    assert_eq!(error.kind(), ErrorKind::StaleReceipt, "{error}");
                }
            }
            _ => return true,
        }
        false
    }

    /// Follows in short spells, and stalls at the start of each.
    fn follow(&self, stall: Duration, is_running: impl Fn() -> bool) {
        while is_running() {
            let mut follower = self.events.follow_with_capacity(self.events.tip().unwrap(), 32);
            thread::sleep(stall);
            for _ in (0..500).take_while(|_| is_running()) {
                let Ok(follower) = &mut follower else { break };
                let next = follower.position().seq() + 1;
                match follower.receive_timeout(PAUSE * 10) {
                    Ok(Some(Update::Event(event))) => assert_eq!(event.seq(), next),
                    Ok(Some(Update::Tip(_))) => {
                        self.events.commit_position("follower", follower.position()).unwrap();
                    }
                    Ok(_) => {}
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Trimmed, "{error}");
                        break;
                    }
                }
            }
        }
    }
}

fn message(number: u64) -> Message<'static> {
    let message = Message::new(&PAYLOAD[..fastrand::usize(..PAYLOAD.len())]);
    match number % 16 {
        0 => message.priority(fastrand::u8(..10)),
        1 => message.ttl(TICK).header("number", number.to_le_bytes()),
        10 | 11 => message.delay(TICK * fastrand::u32(..50)),
        12 | 13 => message.group((number / 64).to_string()),
        14 | 15 => message.dedupe_key((number / 32 + fastrand::u64(..4)).to_string()),
        _ => message,
    }
}
