//! Workers whose store fails, hangs or answers late. Each case runs with a plain and an async handler.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::worker::{Backoff, Failure, Interruption, Job, Stopper, Summary, Worker};
use leaseq::{MessageState, Page, Queue};
use tokio::sync::oneshot;

use crate::rig::{AGES, dead, eventually, jobs};
use crate::worker_rig::{Fault, Remote};
use crate::wrapped::Bench;

const SECOND: Duration = Duration::from_secs(1);

/// A job whose handler returns what the test sends.
type Shown = (Job, oneshot::Sender<Result<(), Failure>>);

struct Case {
    bench: Bench,
    queue: Queue,
    remote: Remote,
    is_async: bool,
}

struct Running {
    jobs: Receiver<Shown>,
    stopper: Stopper,
    thread: JoinHandle<leaseq::Result<Summary>>,
}

fn in_both_ways(payloads: &[&str], test: impl Fn(&Case)) {
    for is_async in [false, true] {
        let (bench, queue) = jobs(payloads);
        let case = Case { remote: Remote::new(&bench.engine), bench, queue, is_async };
        test(&case);
        case.remote.mend();
    }
}

impl Case {
    fn start(&self, set_up: impl FnOnce(Worker) -> Worker) -> Running {
        let worker = Worker::new(self.remote.clone(), "jobs").clock(self.bench.clock.clone());
        let (worker, (show, jobs)) = (set_up(worker.backoff(Backoff::NONE)), mpsc::channel());
        let handle = Arc::new(move |job| {
            let (sender, result) = oneshot::channel();
            show.send((job, sender)).unwrap();
            async { result.await? }
        });
        let (stopper, is_async) = (worker.stopper(), self.is_async);
        let thread = thread::spawn(move || match is_async {
            true => block_on(worker.run_async(&*handle)),
            false => worker.run(move |job| block_on(handle(job))),
        });
        Running { jobs, stopper, thread }
    }

    fn advance(&self, seconds: u32) {
        self.bench.clock.advance(seconds * SECOND);
    }
}

impl Running {
    fn job(&self) -> Shown {
        self.jobs.recv_timeout(AGES).unwrap()
    }

    fn end(self) -> Summary {
        self.stopper.stop();
        eventually(|| self.thread.is_finished());
        self.thread.join().unwrap().unwrap()
    }
}

#[test]
fn handler_is_interrupted_before_its_lease_lapses_and_is_not_blamed() {
    for fault in [Fault::Silent, Fault::Refused] {
        in_both_ways(&["x"], |case| {
            let running = case.start(|worker| worker.max_attempts(1));
            let (job, result) = running.job();
            case.remote.fail(fault, &[]);
            case.advance(26);
            case.remote.await_struck("extend", 1);
            assert_eq!((job.interruption(), job.lease_left()), (None, 4 * SECOND));
            case.advance(1);
            assert_eq!(job.interrupted(AGES), Some(Interruption::LeaseLost));
            assert_eq!(case.queue.stats().unwrap().leased, 1);

            case.remote.mend();
            running.stopper.stop();
            result.send(Err("interrupted".into())).unwrap();
            assert_eq!(running.end().released, 1);
            assert_eq!(case.queue.try_receive().unwrap().unwrap().attempt(), 1);
        });
    }
}

#[test]
fn lease_counts_from_when_its_extension_was_asked_for() {
    in_both_ways(&["x"], |case| {
        let running = case.start(|worker| worker);
        let (job, _result) = running.job();
        case.remote.fail(Fault::Late, &["extend"]);
        case.advance(10);
        case.remote.await_struck("extend", 1);
        case.advance(5);
        case.remote.mend();
        eventually(|| job.lease_left() > 15 * SECOND);
        assert_eq!(job.lease_left(), 25 * SECOND);
        running.stopper.stop_now();
    });
}

#[test]
fn time_limit_acts_while_an_extension_hangs() {
    in_both_ways(&["x"], |case| {
        let running = case.start(|worker| worker.time_limit(11 * SECOND));
        let (job, _result) = running.job();
        case.remote.fail(Fault::Silent, &[]);
        case.advance(10);
        case.remote.await_struck("extend", 1);
        case.advance(1);
        assert_eq!(job.interrupted(AGES), Some(Interruption::TimeLimit));
        running.stopper.stop_now();
    });
}

#[test]
fn shutdown_ends_with_the_grace_period_while_the_store_is_silent() {
    in_both_ways(&["x"; 8], |case| {
        let running = case.start(|worker| worker.concurrency(9).grace(Duration::ZERO));
        let mut shown = Vec::from_iter((0..8).map(|_| running.job()));
        case.remote.fail(Fault::Silent, &[]);
        shown.pop().unwrap().1.send(Ok(())).unwrap();
        case.remote.await_struck("ack_batch", 1);
        case.remote.await_struck("receive", 1);
        assert_eq!(running.end().lost, 8);
        assert!(shown.iter().all(|(job, _)| job.interruption() == Some(Interruption::Shutdown)));
    });
}

#[test]
fn idle_worker_waits_no_grace_period_for_a_silent_store() {
    for call in [&["spec"], &["receive"]] {
        in_both_ways(&[], |case| {
            case.remote.fail(Fault::Silent, call);
            let running = case.start(|worker| worker);
            case.remote.await_struck(call[0], 1);
            assert_eq!(running.end(), Summary::default());
        });
    }
}

#[test]
fn ack_is_retried_past_the_lapse_of_the_lease_and_into_a_shutdown() {
    in_both_ways(&["x"], |case| {
        let running = case.start(|worker| worker);
        let (_, result) = running.job();
        case.remote.fail(Fault::Refused, &[]);
        result.send(Ok(())).unwrap();
        case.remote.await_struck("ack_batch", 2);
        case.advance(3600);
        running.stopper.stop();
        case.remote.await_struck("ack_batch", 4);
        case.remote.mend();
        let summary = running.end();
        assert_eq!((summary.succeeded, summary.lost), (1, 0));
        assert!(case.queue.try_receive().unwrap().is_none());
    });
}

#[test]
fn ack_whose_answer_was_lost_counts_as_a_success() {
    in_both_ways(&["x"], |case| {
        case.remote.fail(Fault::Unanswered, &["ack_batch"]);
        let running = case.start(|worker| worker);
        running.job().1.send(Ok(())).unwrap();
        case.remote.await_struck("ack_batch", 1);
        case.remote.mend();
        let summary = running.end();
        assert_eq!((summary.succeeded, summary.lost), (1, 0));
    });
}

#[test]
fn lease_is_kept_while_its_ack_hangs() {
    in_both_ways(&["x"], |case| {
        case.remote.fail(Fault::Silent, &["ack_batch"]);
        let running = case.start(|worker| worker);
        running.job().1.send(Ok(())).unwrap();
        case.remote.await_struck("ack_batch", 1);
        case.advance(20);
        eventually(|| match case.queue.peek(Page::first(1)).unwrap()[0].state() {
            MessageState::Leased { until, .. } => *until == case.bench.clock.now() + 30 * SECOND,
            state => panic!("{state:?}"),
        });
        case.remote.mend();
        assert_eq!(running.end().succeeded, 1);
    });
}

#[test]
fn last_error_reaches_the_dead_letter_through_an_outage() {
    for call in [&["spec"], &["nack"]] {
        in_both_ways(&["x"], |case| {
            let running = case.start(|worker| worker);
            (0..2).for_each(|_| running.job().1.send(Err("early".into())).unwrap());
            let (_, result) = running.job();
            case.remote.fail(Fault::Refused, call);
            result.send(Err("last".into())).unwrap();
            case.remote.await_struck(call[0], 2);
            case.remote.mend();
            assert_eq!(running.end().dead_lettered, 1);
            assert_eq!(dead(&case.queue), [(3, "last".to_owned())]);
        });
    }
}

#[test]
fn lease_that_arrives_after_somebody_else_has_the_message_is_not_handled() {
    in_both_ways(&["x"], |case| {
        case.remote.fail(Fault::Late, &["receive"]);
        let running = case.start(|worker| worker);
        case.remote.await_struck("receive", 1);
        case.advance(31);
        assert_eq!(case.queue.try_receive().unwrap().unwrap().attempt(), 2);
        case.queue.enqueue("y").unwrap();
        case.remote.mend();
        let (job, result) = running.job();
        assert_eq!(job.payload(), "y");
        result.send(Ok(())).unwrap();
        let summary = running.end();
        assert_eq!((summary.succeeded, summary.lost), (1, 1));
    });
}

#[test]
fn one_runner_counts_the_queue_for_all_while_the_others_work() {
    in_both_ways(&[], |case| {
        case.remote.fail(Fault::Silent, &["stats"]);
        let running = case.start(|worker| worker.concurrency(8).until_empty(true));
        case.remote.await_struck("stats", 1);
        // Time for the other runners' receives to come back empty.
        thread::sleep(Duration::from_millis(60));
        case.queue.enqueue("late").unwrap();
        let (_job, outcome) = running.jobs.recv_timeout(AGES).unwrap();
        assert_eq!(case.remote.struck("stats"), 1);
        case.remote.mend();
        outcome.send(Ok(())).unwrap();
        assert_eq!(running.thread.join().unwrap().unwrap().succeeded, 1);
    });
}
