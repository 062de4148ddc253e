//! Random calls on a channel: against a plain model on one thread, and against its limits on many.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use futures_lite::future::{block_on, poll_once};
use leaseq::admission::{
    Admitted, Backoff, Channel, ChannelOptions, Failure, FailurePolicy, Rejected, Reservation,
    TryStartError,
};

use crate::rig::AGES;

fn options(dice: &mut Rng, pending: usize, in_flight: usize) -> ChannelOptions<u8> {
    let policy = FailurePolicy::max_attempts(2).backoff(Backoff::NONE);
    let policy = match dice.u8(..3) {
        0 => policy,
        1 => policy.then_drop(),
        _ => policy.then_dead_letter(|&item, _| fare(item / 3)),
    };
    Channel::options(pending, in_flight).policy(policy).fresh_threads(dice.u8(..8) == 0)
}

/// Succeeds, fails or panics, the last without the noise of the panic hook.
fn fare(item: u8) -> Result<(), Failure> {
    match item % 3 {
        0 => Ok(()),
        1 => Err("failed".into()),
        _ => std::panic::resume_unwind(Box::new("boom")),
    }
}

fn items(dice: &mut Rng, most: usize) -> Vec<u8> {
    (0..dice.usize(..=most)).map(|_| dice.u8(..)).collect()
}

fn pick<T>(dice: &mut Rng, from: &mut Vec<T>) -> Option<T> {
    (!from.is_empty()).then(|| from.remove(dice.usize(..from.len())))
}

type Start<'a> = Pin<Box<dyn Future<Output = Result<Admitted<'a, u8>, Rejected<u8>>> + 'a>>;

/// What the sources hold, from which follows what the channel must count and answer.
struct Model<'a> {
    channel: &'a Channel<u8>,
    limits: (usize, usize),
    is_closed: bool,
    reserved: Vec<Reservation<'a, u8>>,
    /// Blocked starts in order, with the sizes of reservation and batch.
    waiting: Vec<(Start<'a>, usize, usize)>,
    admitted: Vec<Admitted<'a, u8>>,
}

impl Model<'_> {
    fn counts(&self) -> (usize, usize) {
        let sizes = self.reserved.iter().map(Reservation::size);
        let pending = sizes.chain(self.waiting.iter().map(|start| start.1)).sum();
        (pending, self.admitted.iter().map(|admitted| admitted.batch().len()).sum())
    }

    fn may_start(&self, count: usize, is_first: bool) -> bool {
        !self.is_closed && (count == 0 || is_first && self.counts().1 + count <= self.limits.1)
    }

    fn step(&mut self, dice: &mut Rng) {
        match dice.u8(..200) {
            0..60 => self.reserve(dice.usize(..6)),
            60..120 => self.start(dice),
            120..130 => pick(dice, &mut self.reserved).into_iter().for_each(Reservation::close),
            130..140 => drop(pick(dice, &mut self.waiting)),
            140..160 => drop(pick(dice, &mut self.admitted)),
            160..199 => {
                let Some(admitted) = pick(dice, &mut self.admitted) else { return };
                let sent = admitted.batch().to_vec();
                let report = admitted.dispatch_part(|_, _| dice.u8(..4) > 0).wait();
                assert!(report.items().iter().map(|item| item.0).eq(sent));
            }
            _ => {
                self.channel.shutdown();
                self.is_closed = true;
            }
        }
    }

    fn reserve(&mut self, count: usize) {
        let (pending, in_flight) = self.limits;
        let is_allowed = !self.is_closed && (1..=pending.min(in_flight)).contains(&count);
        let expected = is_allowed.then(|| self.counts().0 + count <= pending);
        let answer = self.channel.try_reserve(count).ok();
        assert_eq!(answer.as_ref().map(Option::is_some), expected);
        self.reserved.extend(answer.flatten());
    }

    fn start(&mut self, dice: &mut Rng) {
        let Some(reservation) = pick(dice, &mut self.reserved) else { return };
        let (size, cause) = (reservation.size(), Failure::from("garbled"));
        let batch = items(dice, size + 1);
        let count = batch.len();
        let expected = count <= size && self.may_start(count, self.waiting.is_empty());
        let is_rejected = count > size || self.is_closed;
        let answer = match dice.u8(..3) {
            0 => reservation.try_start(batch),
            1 => reservation.try_start_failed(batch, &cause, None),
            _ => {
                let mut start = Box::pin(reservation.start_async(batch));
                let Some(answer) = block_on(poll_once(&mut start)) else {
                    assert!(!expected && !is_rejected);
                    return self.waiting.push((start, size, count));
                };
                answer.map_err(TryStartError::Rejected)
            }
        };
        assert_eq!(answer.is_ok(), expected);
        assert_eq!(matches!(answer, Err(TryStartError::Rejected(_))), is_rejected);
        match answer {
            Ok(admitted) => self.admitted.push(admitted),
            Err(TryStartError::NoRoom(reservation, _)) => self.reserved.push(reservation),
            Err(TryStartError::Rejected(rejected)) => assert_eq!(rejected.batch.len(), count),
        }
    }

    fn poll_one(&mut self, dice: &mut Rng) {
        let Some(index) = dice.choice(0..self.waiting.len()) else { return };
        let expected = self.may_start(self.waiting[index].2, index == 0);
        let answer = block_on(poll_once(&mut self.waiting[index].0));
        assert_eq!(
            answer.as_ref().map(Result::is_ok),
            (expected || self.is_closed).then_some(expected)
        );
        if let Some(answer) = answer {
            drop(self.waiting.remove(index));
            self.admitted.extend(answer.ok());
        }
    }
}

#[test]
fn channel_answers_and_counts_as_a_plain_model_does() {
    for seed in 0..200 {
        println!("seed {seed}");
        let dice = &mut Rng::with_seed(seed);
        let limits = (dice.usize(1..12), dice.usize(1..6));
        let channel = &options(dice, limits.0, limits.1).open(|&item, _| fare(item)).unwrap();
        let (reserved, waiting, admitted) = Default::default();
        let mut model = Model { channel, limits, is_closed: false, reserved, waiting, admitted };
        for _ in 0..200 {
            model.step(dice);
            model.poll_one(dice);
            let stats = channel.stats();
            assert_eq!((stats.pending, stats.in_flight), model.counts());
            assert!(stats.pending <= limits.0 && stats.in_flight <= limits.1);
            assert_eq!(stats.waiting, model.waiting.len());
        }
        drop(model);
        assert!(channel.wait_idle(Duration::ZERO));
    }
}

/// One turn of a source that may time out, give up or panic at any point.
fn unreliable_source(channel: &Channel<u8>, dice: &mut Rng) -> Option<()> {
    let reservation = channel.reserve(dice.usize(1..=4)).ok()?;
    let stats = channel.stats();
    assert!(stats.pending <= 6 && stats.in_flight <= 5);
    let batch = items(dice, reservation.size() + 1);
    let admitted = match dice.u8(..5) {
        0 => return None,
        1 => reservation.try_start(batch).ok()?,
        2 => block_on(reservation.start_failed_async(batch, &"garbled".into(), None)).ok()?,
        _ => reservation.start(batch).ok()?,
    };
    let choose = std::panic::AssertUnwindSafe(|| {
        admitted.dispatch_part(|_, &item| item > 20 || fare(item).is_ok())
    });
    std::panic::catch_unwind(choose).ok().map(drop)
}

#[test]
fn racing_sources_pass_no_limit_and_leak_no_room() {
    for seed in 0..6 {
        let (running, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        let seen = most.clone();
        let timeout = [Duration::ZERO, Duration::from_micros(50), AGES][seed as usize % 3];
        let options = options(&mut Rng::with_seed(seed), 6, 5).concurrency(4).timeout(timeout);
        let channel = options.open_batch(move |batch, _| {
            seen.fetch_max(running.fetch_add(batch.len(), SeqCst) + batch.len(), SeqCst);
            thread::yield_now();
            running.fetch_sub(batch.len(), SeqCst);
            Ok(batch.each(|&item| fare(item)))
        });
        let channel = &channel.unwrap();
        thread::scope(|scope| {
            for mut dice in (0..4).map(|source| Rng::with_seed(seed * 4 + source)) {
                scope.spawn(move || {
                    (0..200).filter_map(|_| unreliable_source(channel, &mut dice)).count()
                });
            }
        });
        assert!(channel.wait_idle(AGES) && channel.stats().waiting == 0, "seed {seed}");
        assert!((1..=5).contains(&most.load(SeqCst)), "seed {seed}");
    }
}
