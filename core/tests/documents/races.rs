//! Handles that race, on threads and in seeded turns.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use leaseq::document::{Bodies, Change, DocumentStore, Index};
use leaseq::{Lease, Message, Nack, QueueStore, Receive};

use crate::rig::{JOBS, Site, Verdict, drain, secs, take, text};

/// Who holds which group, and what has been acknowledged.
#[derive(Default)]
struct Board {
    holders: BTreeMap<String, Lease>,
    acked: Vec<String>,
}

impl Board {
    fn hold(&mut self, lease: Lease) {
        let other = self.holders.insert(lease.group().unwrap().into(), lease);
        assert!(other.is_none(), "a group was leased while {other:?} held it");
    }
}

#[test]
fn threads_on_handles_of_their_own_never_share_a_group_and_keep_its_order() {
    const EACH: usize = 150;
    let (site, board) = (Site::new(|spec| spec.unlimited_attempts()), Mutex::new(Board::default()));
    let handle = || {
        site.watched(|_| {
            thread::yield_now();
            Verdict::Pass
        })
    };
    let produce = |producer: usize| {
        let queues = handle();
        for number in 0..EACH {
            let group = format!("g{}", number % 3);
            let message = Message::owned(format!("{producer} {group} {number:03}")).group(group);
            queues.enqueue(JOBS, message).unwrap();
        }
    };
    let consume = || {
        let (queues, start) = (handle(), Instant::now());
        while board.lock().unwrap().acked.len() < 2 * EACH {
            assert!(start.elapsed().as_secs() < 120, "a group is stuck");
            let request = Receive::up_to(2).wait(Duration::from_millis(2));
            let leases = queues.receive(JOBS, request).unwrap();
            leases.iter().for_each(|lease| board.lock().unwrap().hold(lease.clone()));
            for lease in leases {
                thread::yield_now();
                let is_done = fastrand::u8(..4) > 0;
                let mut board = board.lock().unwrap();
                board.holders.remove(lease.group().unwrap());
                board.acked.extend(is_done.then(|| text(&lease)));
                drop(board);
                let settle = if is_done { QueueStore::ack } else { QueueStore::release };
                assert!(settle(&queues, JOBS, lease.receipt()).unwrap());
            }
        }
    };
    thread::scope(|scope| {
        (0..2).for_each(|producer| drop(scope.spawn(move || produce(producer))));
        (0..4).for_each(|_| drop(scope.spawn(consume)));
    });

    let mut acked = board.into_inner().unwrap().acked;
    // Stable, so each producer's members of each group stay as they were acknowledged.
    acked.sort_by(|a, b| a[..4].cmp(&b[..4]));
    assert!(acked.len() == 2 * EACH && acked.is_sorted_by(|a, b| a < b), "{acked:?}");
    assert_eq!(site.keys(), [""; 0]);
}

/// One thread plays two processes: between any two calls of one on the store, the other may act.
struct Turns {
    rng: Mutex<Rng>,
    board: Mutex<Board>,
    stored: Mutex<Vec<String>>,
}

impl Turns {
    fn below(&self, end: u32) -> u32 {
        self.rng.lock().unwrap().u32(..end)
    }

    fn act(&self, queues: &dyn QueueStore) {
        match self.below(7) {
            0..2 => {
                let name = format!("{:x}", self.below(u32::MAX));
                let message = Message::new(&name).priority(self.below(3) as u8);
                let message = message.group(self.below(2).to_string());
                let answer = queues.enqueue(JOBS, message.dedupe_key(self.below(9).to_string()));
                self.stored
                    .lock()
                    .unwrap()
                    .extend((!answer.unwrap().is_duplicate()).then_some(name));
            }
            2 => take(queues, 2).into_iter().for_each(|it| self.board.lock().unwrap().hold(it)),
            3 => drop(queues.redrive_all(JOBS).unwrap()),
            4 => drop(queues.stats(JOBS).unwrap()),
            _ => self.settle(queues),
        }
    }

    fn settle(&self, queues: &dyn QueueStore) {
        let group = self.below(2).to_string();
        let Some(lease) = self.board.lock().unwrap().holders.remove(&group) else { return };
        let is_good = match self.below(4) {
            0 => queues.release(JOBS, lease.receipt()),
            1 => queues.nack(JOBS, lease.receipt(), Nack::DeadLetter(String::new())),
            _ => {
                self.board.lock().unwrap().acked.push(text(&lease));
                queues.ack(JOBS, lease.receipt())
            }
        };
        assert!(is_good.unwrap());
    }
}

#[test]
fn call_that_another_overtakes_at_any_point_shares_no_group_and_loses_nothing() {
    let seeds = std::env::var("LEASEQ_SEEDS").map_or(40, |text| text.parse().expect("a number"));
    for seed in 0..seeds {
        println!("seed {seed}");
        let site = Site::new(|spec| spec.unlimited_attempts());
        let rng = Rng::with_seed(seed).into();
        let turns = Turns { rng, board: Mutex::default(), stored: Mutex::default() };
        let swift = site.handle();
        let slow = site.watched(|_| {
            while turns.below(2) == 0 {
                turns.act(&swift);
            }
            Verdict::Pass
        });
        (0..150).for_each(|_| turns.act(&slow));

        site.pass(30);
        swift.redrive_all(JOBS).unwrap();
        let mut handled = [drain(&swift), turns.board.lock().unwrap().acked.clone()].concat();
        let mut stored = turns.stored.lock().unwrap().clone();
        handled.sort();
        stored.sort();
        assert_eq!(handled, stored);
        assert_eq!(site.keys(), [""; 0]);
    }
}

#[test]
fn message_that_appears_expired_between_the_timers_and_the_take_is_not_delivered() {
    for is_away_after_the_take in [false, true] {
        let (site, elsewhere) = (Site::new(|spec| spec), Site::new(|spec| spec));
        elsewhere.handle().enqueue(JOBS, Message::new("old").ttl(secs(1))).unwrap();
        let uncommitted = elsewhere
            .store
            .scan(Index::Order, "jobs/".."jobs0", 1, Bodies::With)
            .unwrap()
            .remove(0);
        site.pass(5);
        let changes_left = AtomicUsize::new(0);
        let queues = site.watched(|may_change| {
            match may_change.then(|| changes_left.fetch_sub(1, SeqCst)) {
                Some(2) if site.store.write(&[Change::Insert(uncommitted.clone())]).unwrap() => {
                    Verdict::Pass
                }
                Some(1) if is_away_after_the_take => Verdict::FailBefore,
                _ => Verdict::Pass,
            }
        });
        assert!(take(&queues, 1).is_empty());
        changes_left.store(2, SeqCst);
        match queues.receive(JOBS, Receive::up_to(1)) {
            Ok(leases) => assert!(leases.is_empty() && !is_away_after_the_take),
            Err(error) => assert!(error.is_outcome_unknown() && is_away_after_the_take),
        }
        site.pass(60);
        assert_eq!(site.handle().stats(JOBS).unwrap().dead, 1);
    }
}
