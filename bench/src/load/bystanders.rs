//! Threads that go about their business during a long call, and note their longest wait.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use leaseq::{ErrorKind, Message, Queue, Receipt, Stream};

use super::payloads::{LARGE, TINY};
use super::{cycle, large, threads};
use crate::harness::Round;

/// Each bystander sleeps this long between turns, which leaves processors for the call and for upkeep.
const REST: Duration = Duration::from_millis(1);
/// The cycles of 4 KiB in one turn. They fill some segments a second, so a stall in preparing one shows.
const CYCLES: u64 = 32;

/// What the long call is made on.
pub(crate) enum Subject {
    /// With receipts to acknowledge, since a receive may rightly wait for the whole call.
    Queue(Queue, Vec<Receipt>),
    Stream(Stream),
}

/// The longest of each kind of call.
pub(crate) struct Waits {
    pub(crate) other_queue: Duration,
    pub(crate) subject: Duration,
}

/// Times calls, and keeps the longest.
#[derive(Default)]
pub(crate) struct Longest(pub(crate) Duration);

impl Longest {
    pub(crate) fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let (start, answer) = (Instant::now(), call());
        self.0 = self.0.max(start.elapsed());
        answer
    }
}

impl Subject {
    /// Adds messages that overtake the queue's backlog, and leases them. Every second one has a group,
    /// so that its ack takes the queue's lock. The groups are new, since an earlier subject's may still
    /// be held.
    pub(crate) fn queue(round: Round<'_>, queue: Queue) -> Result<Self> {
        let (count, mut receipts) = (round.scaled(10_000), Vec::new());
        let earlier = queue.stats()?.enqueued;
        large::fill(&queue, count, |number| match Message::new(TINY.get(number)).priority(9) {
            message if number % 2 == 0 => message.group(format!("held-{}", earlier + number)),
            message => message,
        })?;
        large::lease(&queue, count, |leases| {
            receipts.extend(leases.iter().map(|lease| lease.receipt()));
            Ok(())
        })?;
        Ok(Self::Queue(queue, receipts))
    }

    fn take_turn(&self, turn: u64, longest: &mut Longest) -> leaseq::Result<()> {
        let payload = TINY.get(turn);
        match self {
            Self::Stream(stream) => longest.time(|| stream.append(payload).map(drop)),
            Self::Queue(queue, receipts) => {
                longest.time(|| queue.enqueue(payload))?;
                longest.time(|| queue.enqueue(Message::new(payload).group("bystander")))?;
                // A purge makes the receipts stale, as does a second lap, so the answer may be false.
                let receipt = receipts[turn as usize % receipts.len()];
                longest.time(|| queue.ack(receipt).map(drop))
            }
        }
    }
}

/// Runs `call` while one thread makes cycles on `other` and one uses `subject`. They go on for 0.6 of a
/// round after it. By default that is 1.2 s, so they meet the work that the call has left to upkeep,
/// which runs once a second.
pub(crate) fn around<T>(
    round: Round<'_>,
    other: &Queue,
    subject: &Subject,
    call: impl FnOnce() -> Result<T>,
) -> Result<(T, Waits)> {
    let is_over = AtomicBool::new(false);
    let repeat = |take_turn: &dyn Fn(u64, &mut Longest) -> Result<()>| -> Result<Duration> {
        let mut longest = Longest::default();
        for turn in 0.. {
            take_turn(turn, &mut longest)?;
            if is_over.load(SeqCst) {
                break;
            }
            thread::sleep(REST);
        }
        Ok(longest.0)
    };
    let cycles = |_, longest: &mut Longest| {
        (0..CYCLES).try_for_each(|number| {
            longest.time(|| cycle::one(other, &LARGE, number, |message| message)).map(drop)
        })
    };
    let uses = |turn, longest: &mut Longest| match subject.take_turn(turn, longest) {
        // The call may be the one that drops the queue.
        Err(error) if error.kind() != ErrorKind::NoQueue => Err(error.into()),
        _ => Ok(()),
    };
    thread::scope(|scope| {
        let (on_other, on_subject) =
            (scope.spawn(|| repeat(&cycles)), scope.spawn(|| repeat(&uses)));
        let answer = large::sleep(round.time / 100)
            .and_then(|()| call())
            .and_then(|answer| large::sleep(round.time.mul_f64(0.6)).map(|()| answer));
        is_over.store(true, SeqCst);
        let (other_queue, subject) = (threads::join(on_other)?, threads::join(on_subject)?);
        Ok((answer?, Waits { other_queue, subject }))
    })
}
