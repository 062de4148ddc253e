//! Calls whose work grows with a queue's size: how long each keeps its thread, and keeps others waiting.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leaseq::{Engine, ManualClock, Message, Page, Queue, QueueSpec, Stream, StreamSpec};

use super::LONGEST_HOLD;
use crate::harness::metric::Metric;
use crate::harness::{Figures, Plan, Round, Row, interrupt};
use crate::load::bystanders::{self, Subject};
use crate::load::cycle::QUEUE;
use crate::load::large::{self, DAY, PAST_SOON, soon};
use crate::load::payloads::TINY;
use crate::probes::processor::LongestHold;

pub(super) const ROWS: &[Row] = &[
    Row {
        name: "pauses",
        about: "the longest hold in each long call, and others' waits meanwhile, at 500,000 messages",
        plan: |_| Ok(plan(500_000)),
    },
    Row { name: "pauses-5m", about: "the same at 5 M messages", plan: |_| Ok(plan(5_000_000)) },
];

const WHOLE: Metric = Metric::seconds("whole call");
const HOLD: Metric = Metric::seconds("longest hold");
const OTHER: Metric = Metric::seconds("cycle on another queue");
const SAME: Metric = Metric::seconds("write to the same one");
const OTHER_CONTROL: Metric = Metric::seconds("cycle, no call");
const SAME_CONTROL: Metric = Metric::seconds("write, no call");

const STREAM: &str = "events";

/// Fills a scene, and measures one call on it.
type Case = fn(&Scene<'_>) -> Result<Figures>;

const CASES: [(&str, Case); 12] = [
    ("delays end", delays_end),
    ("expiry", expiry),
    ("redrive_all", redrive_all),
    ("purge", purge),
    ("drop_queue", drop_queue),
    ("declare", declare),
    ("peek", peek),
    ("groups grow", |scene| grow(scene, grouped)),
    ("keys grow", |scene| grow(scene, keyed)),
    ("claims grow", claims_grow),
    ("trim by age", trim_by_age),
    ("trim by size", trim_by_size),
];

fn plan(messages: u64) -> Plan {
    CASES.into_iter().fold(Plan::default(), |plan, (name, case)| {
        plan.ours(name, move |round| case(&Scene::open(round, messages)?))
            .figure(WHOLE)
            .figure(HOLD)
            .at_most(LONGEST_HOLD)
            .over(OTHER, OTHER_CONTROL)
            .at_most(3.0)
            .over(SAME, SAME_CONTROL)
            .at_most(3.0)
    })
}

fn delays_end(scene: &Scene<'_>) -> Result<Figures> {
    scene.fill(|number| plain(number).delay(soon(number)))?;
    scene.measure(|hold| {
        scene.clock.advance(PAST_SOON);
        let lease = hold.polls(scene.queue.receive_timeout_async(Duration::ZERO))?;
        ensure!(
            lease.is_some_and(|lease| lease.payload() == TINY.get(0)),
            "the first is not first"
        );
        Ok(())
    })
}

fn expiry(scene: &Scene<'_>) -> Result<Figures> {
    scene.fill(expiring)?;
    scene.measure(|hold| {
        scene.clock.advance(PAST_SOON);
        scene.expect_all(hold.polls(scene.queue.stats_async())?.dead)
    })
}

fn redrive_all(scene: &Scene<'_>) -> Result<Figures> {
    scene.fill_with_dead()?;
    scene.measure(|hold| scene.expect_all(hold.polls(scene.queue.redrive_all_async())?))
}

fn purge(scene: &Scene<'_>) -> Result<Figures> {
    scene.fill(keyed)?;
    scene.measure(|hold| scene.expect_all(hold.polls(scene.queue.purge_async())?))
}

fn drop_queue(scene: &Scene<'_>) -> Result<Figures> {
    scene.fill(grouped)?;
    scene.measure(|hold| scene.expect_all(hold.polls(scene.engine.drop_queue_async(QUEUE))?))
}

fn declare(scene: &Scene<'_>) -> Result<Figures> {
    scene.fill_with_dead()?;
    let spec = scene.queue.spec().description("changed");
    scene.measure(|hold| Ok(hold.polls(scene.engine.declare_async(spec)).map(drop)?))
}

/// The message that it finds is one of the bystander's.
fn peek(scene: &Scene<'_>) -> Result<Figures> {
    scene.fill_with_dead()?;
    scene.measure(|hold| {
        let found = hold.polls(scene.queue.peek_async(Page::first(1)))?;
        ensure!(found.len() == 1, "the message behind the dead letters was not found");
        Ok(())
    })
}

/// Any enqueue may be the one that grows a table, so the call is the whole fill.
fn grow(scene: &Scene<'_>, message: fn(u64) -> Message<'static>) -> Result<Figures> {
    scene.measure(|hold| {
        large::batches(scene.messages).try_for_each(|numbers| {
            let batch: Vec<_> = numbers.map(message).collect();
            hold.polls(scene.queue.enqueue_batch_async(batch))?;
            interrupt::check()
        })
    })
}

fn claims_grow(scene: &Scene<'_>) -> Result<Figures> {
    scene.measure(|hold| {
        large::batches(scene.messages).try_for_each(|numbers| {
            let mut transaction = scene.engine.transaction();
            transaction.enqueue(&scene.queue, plain(numbers.start));
            for number in numbers {
                transaction.claim("billing", "/shop", &number.to_string());
            }
            hold.polls(transaction.commit_async())?;
            interrupt::check()
        })
    })
}

/// `Stream::stats` has no async twin.
fn trim_by_age(scene: &Scene<'_>) -> Result<Figures> {
    let stream = scene.full_stream(StreamSpec::new(STREAM).max_age(soon(0)))?;
    let trim = |hold: &mut LongestHold| {
        scene.clock.advance(PAST_SOON);
        scene.expect_all(hold.call(|| stream.stats())?.first - 1)
    };
    scene.measure_on(|| Ok(Subject::Stream(stream.clone())), trim)
}

/// The new limit keeps one event.
fn trim_by_size(scene: &Scene<'_>) -> Result<Figures> {
    let stream = scene.full_stream(StreamSpec::new(STREAM))?;
    let spec = stream.spec().max_bytes(TINY.get(0).len() as u64);
    let trim = |hold: &mut LongestHold| {
        hold.polls(scene.engine.declare_stream_async(spec))?;
        scene.expect_all(hold.call(|| stream.stats())?.first)
    };
    scene.measure_on(|| Ok(Subject::Stream(stream.clone())), trim)
}

fn plain(number: u64) -> Message<'static> {
    Message::new(TINY.get(number))
}

pub(super) fn expiring(number: u64) -> Message<'static> {
    plain(number).ttl(soon(number))
}

fn keyed(number: u64) -> Message<'static> {
    plain(number).dedupe_key(format!("order-{number}"))
}

fn grouped(number: u64) -> Message<'static> {
    plain(number).group(format!("user-{number}"))
}

/// An engine on a manual clock, and the queue that is to hold `messages`.
struct Scene<'a> {
    round: Round<'a>,
    messages: u64,
    clock: ManualClock,
    engine: Engine,
    queue: Queue,
}

impl<'a> Scene<'a> {
    fn open(round: Round<'a>, messages: u64) -> Result<Self> {
        let clock = ManualClock::new();
        let engine = large::options(round).clock(clock.clone()).open(round.dir)?;
        // So that each dead letter has a timer.
        let queue = engine.declare(QueueSpec::new(QUEUE).discard_dead_after(DAY))?;
        Ok(Self { round, messages: round.scaled(messages), clock, engine, queue })
    }

    fn fill(&self, message: impl Fn(u64) -> Message<'static>) -> Result<()> {
        large::fill(&self.queue, self.messages, message)
    }

    fn fill_with_dead(&self) -> Result<()> {
        self.fill(expiring)?;
        self.clock.advance(PAST_SOON);
        self.expect_all(self.queue.stats()?.dead)
    }

    fn full_stream(&self, spec: StreamSpec) -> Result<Stream> {
        let stream = self.engine.declare_stream(spec)?;
        for numbers in large::batches(self.messages) {
            stream.append_batch(numbers.map(|number| TINY.get(number)))?;
            interrupt::check()?;
        }
        Ok(stream)
    }

    /// A count may be higher by the bystander's messages.
    fn expect_all(&self, count: u64) -> Result<()> {
        ensure!(count >= self.messages, "the call reached only {count} of {}", self.messages);
        Ok(())
    }

    fn measure(&self, call: impl FnOnce(&mut LongestHold) -> Result<()>) -> Result<Figures> {
        let subject = || {
            let queue =
                self.engine.queue(QUEUE).or_else(|_| self.engine.declare(self.queue.spec()));
            Subject::queue(self.round, queue?)
        };
        self.measure_on(subject, call)
    }

    /// Runs the call among bystanders, and then the control: the same, with a thread that only spins
    /// for as long as the call took.
    fn measure_on(
        &self,
        subject: impl Fn() -> Result<Subject>,
        call: impl FnOnce(&mut LongestHold) -> Result<()>,
    ) -> Result<Figures> {
        let Self { round, ref engine, .. } = *self;
        let other = engine.declare(QueueSpec::new("other"))?;
        let prepare = || subject().and_then(|it| large::come_to_rest(round, engine).map(|()| it));
        let mut hold = LongestHold::default();
        let (whole, waits) = bystanders::around(round, &other, &prepare()?, || {
            let start = Instant::now();
            call(&mut hold).map(|()| start.elapsed())
        })?;
        let (_, control) = bystanders::around(round, &other, &prepare()?, || {
            Round { time: whole, ..round }.count(|_| Ok(std::hint::black_box(1)))
        })?;
        Ok(Figures::default()
            .with_time(WHOLE, whole)
            .with_time(HOLD, hold.0)
            .with_time(OTHER, waits.other_queue)
            .with_time(SAME, waits.subject)
            .with_time(OTHER_CONTROL, control.other_queue)
            .with_time(SAME_CONTROL, control.subject))
    }
}
