//! Racing producers and consumers, with small segments so that reclaiming races too.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use leaseq::{Durability, Lease, Message, Nack, Queue, QueueStats, Receive};

use crate::rig::{MODES, PATIENCE, Rig, number_of, numbered, secs};

const THREADS: u64 = 4;

/// A rig for each mode, and how many messages each producer sends there.
fn rigs() -> [(Rig, u64); 2] {
    let each = |mode| if mode == Durability::Disk { 150 } else { 6000 };
    MODES.map(|mode| (Rig::with(|options| options.durability(mode)), each(mode)))
}

/// Producers send the numbers `producer << 32 | index`. `settle` is true if it acknowledged.
fn race(
    queue: &Queue,
    (each, consumers): (u64, u64),
    dress: impl Fn(u64, Message<'static>) -> Message<'static> + Sync,
    settle: impl Fn(&Lease) -> bool + Sync,
) {
    let (left, deadline) = (AtomicU64::new(THREADS * each), Instant::now() + PATIENCE);
    let produce = |producer: u64| {
        let numbers = (0..each).map(|index| producer << 32 | index);
        let mut messages = numbers.map(|n| dress(n, Message::owned(numbered(n, 50)))).peekable();
        while messages.peek().is_some() {
            let batch = messages.by_ref().take(fastrand::usize(1..4));
            queue.enqueue_batch_timeout(batch, PATIENCE).unwrap();
        }
    };
    let consume = || {
        while left.load(SeqCst) > 0 {
            assert!(Instant::now() < deadline, "{left:?} never came: {:?}", queue.stats());
            let request = Receive::up_to(fastrand::usize(1..9)).wait(Duration::from_millis(10));
            let leases = queue.receive_batch(request).unwrap();
            left.fetch_sub(leases.iter().filter(|lease| settle(lease)).count() as u64, SeqCst);
        }
    };
    thread::scope(|scope| {
        (0..THREADS).for_each(|producer| drop(scope.spawn(move || produce(producer))));
        (0..consumers).for_each(|_| drop(scope.spawn(consume)));
    });
    let stats = queue.stats().unwrap();
    assert_eq!(stats.enqueued, stats.acked);
    assert_eq!(held(stats), QueueStats::default());
}

#[test]
fn no_message_is_lost_or_leased_twice() {
    for (rig, each) in rigs() {
        let ((_engine, jobs), seen) = (rig.jobs(), Mutex::new(HashSet::new()));
        let dress = |number, message: Message<'static>| message.priority((number % 3) as u8);
        race(&jobs, (each, THREADS), dress, |lease| {
            assert!(seen.lock().unwrap().insert(number_of(lease.payload())));
            assert!(jobs.ack(lease.receipt()).unwrap());
            true
        });
    }
}

#[test]
fn each_producers_order_is_kept() {
    for (rig, each) in rigs() {
        let ((_engine, jobs), next) = (rig.jobs(), [(); 4].map(|()| AtomicU64::new(0)));
        let dress = |number: u64, message: Message<'static>| match number % 7 {
            0 => message.dedupe_key(number.to_string()),
            _ => message,
        };
        race(&jobs, (each, 1), dress, |lease| {
            let number = number_of(lease.payload());
            assert_eq!(next[number as usize >> 32].fetch_add(1, SeqCst), number % (1 << 32));
            jobs.ack(lease.receipt()).unwrap()
        });
    }
}

#[test]
fn acks_that_race_lapses_count_once_and_stay_after_a_reopen() {
    for (rig, each) in rigs() {
        let (engine, jobs) = rig.jobs_with(|spec| spec.unlimited_attempts().visibility(secs(1)));
        let acked = Mutex::new(HashSet::new());
        race(
            &jobs,
            (each, THREADS),
            |_, message| message,
            |lease| {
                match fastrand::u8(..20) {
                    0 => rig.clock.advance(secs(1)),
                    1..4 => _ = jobs.extend(lease.receipt(), secs(1)).unwrap(),
                    4 => _ = jobs.release(lease.receipt()).unwrap(),
                    _ => {}
                }
                let held = jobs.ack(lease.receipt()).unwrap();
                assert!(!held || acked.lock().unwrap().insert(number_of(lease.payload())));
                held
            },
        );
        engine.close().unwrap();
        assert_eq!(rig.jobs().1.stats().unwrap(), QueueStats::default());
    }
}

#[test]
fn a_group_is_never_leased_twice_at_once_and_keeps_its_order() {
    for (rig, each) in rigs() {
        let (_engine, jobs) = rig.jobs_with(|spec| spec.unlimited_attempts());
        let groups = [(); 4].map(|()| (AtomicBool::new(false), AtomicU64::new(0)));
        let dress =
            |number: u64, message: Message<'static>| message.group((number >> 32).to_string());
        race(&jobs, (each, THREADS), dress, |lease| {
            let (number, fails) = (number_of(lease.payload()), fastrand::u8(..5) == 0);
            let (is_busy, next) = &groups[number as usize >> 32];
            assert!(!is_busy.swap(true, SeqCst));
            assert_eq!(next.fetch_add((!fails).into(), SeqCst), number % (1 << 32));
            thread::yield_now();
            is_busy.store(false, SeqCst);
            match fails {
                true => !jobs.nack(lease.receipt(), Nack::After(Duration::ZERO)).unwrap(),
                false => jobs.ack(lease.receipt()).unwrap(),
            }
        });
    }
}

#[test]
fn a_cap_holds_and_waiting_producers_wake() {
    for (rig, each) in rigs() {
        let (_engine, jobs) = rig.jobs_with(|spec| spec.max_messages(5));
        race(
            &jobs,
            (each / 3, 1),
            |_, message| message,
            |lease| {
                assert!(jobs.peek(leaseq::Page::first(99)).unwrap().len() <= 5);
                jobs.ack(lease.receipt()).unwrap()
            },
        );
    }
}

/// What each thread's call gives.
fn at_once<T: Send>(call: impl Fn() -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(&call)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn racing_producers_fill_a_byte_cap_exactly() {
    for (rig, each) in rigs() {
        let (_engine, jobs) = rig.jobs_with(|spec| spec.max_bytes(each * 4));
        let taken = at_once(|| (0..each).filter(|_| jobs.enqueue("four").is_ok()).count() as u64);
        assert_eq!((taken.iter().sum(), jobs.stats().unwrap().ready), (each, each));
    }
}

#[test]
fn racing_duplicates_store_one_message() {
    for (rig, each) in rigs() {
        let (_engine, jobs) = rig.jobs();
        let send = |key: u64| jobs.enqueue(Message::new("x").dedupe_key(key.to_string())).unwrap();
        let answers = at_once(|| (0..each).map(send).collect::<Vec<_>>());
        for key in 0..each as usize {
            assert!(answers.iter().all(|sent| sent[key].id() == answers[0][key].id()));
            assert_eq!(answers.iter().filter(|sent| !sent[key].is_duplicate()).count(), 1);
        }
        assert_eq!(jobs.stats().unwrap().ready, each);
    }
}

#[test]
fn racing_purges_and_acks_count_each_message_once() {
    for (rig, each) in rigs() {
        let (engine, jobs) = rig.jobs();
        let turn = |_| {
            jobs.enqueue("x").unwrap();
            match fastrand::u8(..20) {
                0 => jobs.purge().unwrap(),
                1..5 => 0,
                _ => {
                    jobs.try_receive().unwrap().map_or(0, |l| jobs.ack(l.receipt()).unwrap().into())
                }
            }
        };
        let removed: u64 = at_once(|| (0..each).map(turn).sum::<u64>()).iter().sum();
        let stats = jobs.stats().unwrap();
        assert_eq!((removed + stats.ready, stats.leased), (THREADS * each, 0));
        engine.close().unwrap();
        assert_eq!(rig.jobs().1.stats().unwrap(), held(stats));
    }
}

/// Without the totals, which count from the open.
fn held(mut stats: QueueStats) -> QueueStats {
    (stats.enqueued, stats.delivered, stats.acked) = (0, 0, 0);
    stats
}
