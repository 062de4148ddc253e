//! The budget, against a plain sum.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use leaseq::ErrorKind;

use super::*;

const MIB: usize = 1 << 20;
const LIMIT: usize = 64 * MIB;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A request that arrives in pieces, and runs only while it has not been told to wait.
struct Request {
    account: Rc<Account>,
    held: usize,
    size: usize,
    woken: Arc<Woken>,
}

impl Request {
    /// True once it is whole.
    fn grow(&mut self, piece: usize) -> bool {
        let piece = piece.min(self.size - self.held);
        self.account.stop_waiting();
        match self.account.take(Part::Requests, piece) {
            Ok(()) => self.held += piece,
            Err(shortage) => {
                self.woken.0.store(false, SeqCst);
                let waker = Waker::from(self.woken.clone());
                let room = self.account.poll_room(shortage, &Context::from_waker(&waker));
                assert!(room.is_pending());
            }
        }
        self.held == self.size
    }
}

#[test]
fn half_read_requests_never_pass_the_limit_and_never_all_wait() {
    let mut waits = 0;
    for seed in 0..200 {
        let (mut rng, budget) = (fastrand::Rng::with_seed(seed), Budget::new(LIMIT));
        let request = |_| Request {
            account: Account::new(budget.clone()),
            held: 0,
            size: rng.usize(2 * SMALL_BYTES..=budget.reserve_bytes() - MIB),
            woken: Arc::new(Woken(true.into())),
        };
        let mut requests: Vec<_> = (0..40).map(request).collect();
        while !requests.is_empty() {
            let awake = (0..requests.len()).filter(|&it| requests[it].woken.0.load(SeqCst));
            let awake: Vec<_> = awake.collect();
            waits += requests.len() - awake.len();
            let next = rng.choice(awake).unwrap_or_else(|| panic!("seed {seed}: all wait"));
            if requests[next].grow(rng.usize(2 * SMALL_BYTES..2 * MIB)) {
                requests.swap_remove(next);
            }
            assert_eq!(
                budget.used(),
                requests.iter().map(|it| it.held).sum::<usize>(),
                "seed {seed}"
            );
        }
        assert!(budget.peak() <= LIMIT && budget.waiting() == 0, "seed {seed}");
    }
    assert!(waits > 0);
}

#[test]
fn large_accounts_leave_room_for_others_and_a_small_part_always_has_room() {
    let budget = Budget::new(LIMIT);
    let [first, holder, large, medium, small] = [(); 5].map(|()| Account::new(budget.clone()));
    assert_eq!(first.take(Part::Requests, 40 * MIB), Ok(()));
    assert_eq!(holder.take(Part::Replies, 2 * MIB), Ok(()));
    assert_eq!(large.take(Part::Requests, 2 * MIB), Err(Shortage(2 * MIB)));
    assert_eq!(medium.take(Part::Requests, MIB), Ok(()));

    assert_eq!(holder.take(Part::Replies, 21 * MIB), Ok(()));
    assert_eq!((budget.used(), holder.take(Part::Replies, 1)), (LIMIT, Err(Shortage(1))));
    assert_eq!(small.take(Part::Requests, SMALL_BYTES), Ok(()));
    assert_eq!(small.take(Part::Requests, 1), Err(Shortage(1)));
    assert_eq!(large.refusal(Shortage(LIMIT)).kind(), ErrorKind::Unavailable);
    assert_eq!(large.refusal(Shortage(LIMIT + 1)).kind(), ErrorKind::TooLarge);
}

#[test]
fn a_delta_counts_until_its_last_follower_has_dropped_it() {
    let budget = Budget::new(LIMIT);
    let emitter = Account::new(budget.clone());
    let delta = Delta::new(&emitter, &[0; 5000]).unwrap();
    let mut queued = vec![delta.share(), delta.share()];
    delta.queued_by(2, &emitter);
    queued.pop();
    assert!(budget.used() > 5000);
    queued.pop();
    assert_eq!(budget.used(), 0);
}
