//! Workers with plain handlers: settling, retries and errors.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use leaseq::worker::{Backoff, Batch, Failure, Outcome, Worker};
use leaseq::{Error, ErrorKind, MessageState, Page, QueueStore};

use crate::rig::{dead, eventually, jobs, worker};

#[test]
fn every_message_is_handled_once_on_any_store() {
    for is_wrapped in [false, true] {
        let (bench, queue) = jobs(&[]);
        queue.enqueue_batch((0..500).map(|number: u32| number.to_string())).unwrap();
        let worker = if is_wrapped { Worker::new(bench.wrapped(), "jobs") } else { worker(&bench) };
        let seen = Arc::new(Mutex::new(Vec::new()));
        let shared = seen.clone();
        let summary = worker.concurrency(4).until_empty(true).run(move |job| {
            shared.lock().unwrap().push(str::from_utf8(job.payload())?.parse::<u32>()?);
            Ok(())
        });
        assert_eq!(summary.unwrap().succeeded, 500);
        let mut seen = Arc::into_inner(seen).expect("the handler is dropped").into_inner().unwrap();
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..500));
    }
}

#[test]
fn worker_leases_only_what_its_handlers_can_take() {
    let (bench, queue) = jobs(&["x"; 9]);
    let (together, watched) = (Barrier::new(3), queue.clone());
    let summary = worker(&bench).concurrency(3).until_empty(true).run(move |_| {
        together.wait();
        let leased = watched.stats().unwrap().leased;
        together.wait();
        if leased == 3 { Ok(()) } else { Err(Failure::permanent(format!("{leased} leased"))) }
    });
    assert_eq!((summary.unwrap().succeeded, dead(&queue)), (9, vec![]));
}

#[test]
fn last_error_or_panic_is_the_dead_letters_reason() {
    let (bench, queue) = jobs(&["error", "panic", "permanent", "recovers"]);
    let summary = worker(&bench).until_empty(true).run(|job| match &job.payload()[..] {
        b"error" => Err(format!("refused {}", job.attempt()).into()),
        b"panic" => panic!("boom {}", job.attempt()),
        b"permanent" => Err(Failure::permanent("no such user")),
        _ if job.attempt() == 1 => Err("not yet".into()),
        _ => Ok(()),
    });
    let summary = summary.unwrap();
    assert_eq!((summary.succeeded, summary.retried, summary.dead_lettered), (1, 5, 3));
    let expected = [(3, "refused 3"), (3, "panicked: boom 3"), (1, "no such user")];
    assert_eq!(dead(&queue), expected.map(|(attempts, reason)| (attempts, reason.to_owned())));
}

#[test]
fn workers_own_attempt_limit_gives_the_reason_on_any_store() {
    let (bench, queue) = jobs(&["x"]);
    let worker = Worker::new(bench.wrapped(), "jobs").backoff(Backoff::NONE).max_attempts(2);
    worker.until_empty(true).run(|_| Err("refused".into())).unwrap();
    assert_eq!(dead(&queue), [(2, "refused".to_owned())]);
}

#[test]
fn retry_waits_for_the_backoff_or_for_what_the_failure_says() {
    let (bench, queue) = jobs(&["usual", "later"]);
    let worker = worker(&bench).backoff(Backoff::fixed(Duration::from_secs(5)));
    let stopper = worker.stopper();
    let handled = worker.run(move |job| {
        if job.payload() == "usual" {
            return Err("busy".into());
        }
        stopper.stop();
        Err(Failure::retry_after("throttled", Duration::from_secs(60)))
    });
    assert_eq!(handled.unwrap().retried, 2);
    let peeked = queue.peek(Page::first(9)).unwrap();
    let waits = peeked.iter().map(|message| match message.state() {
        MessageState::Delayed { until, .. } => until.duration_since(bench.clock.now()).unwrap(),
        state => panic!("{state:?}"),
    });
    assert_eq!(Vec::from_iter(waits), [5, 60].map(Duration::from_secs));
}

#[test]
fn backoff_doubles_with_jitter_up_to_its_cap() {
    let backoff = Backoff::exponential(Duration::from_secs(1), Duration::from_secs(10));
    for (attempt, full_s) in [(1, 1), (2, 2), (4, 8), (5, 10), (200, 10), (u32::MAX, 10)] {
        let full = Duration::from_secs(full_s);
        let waits = Vec::from_iter((0..50).map(|_| backoff.delay(attempt)));
        assert!(waits.iter().all(|wait| (full / 2..=full).contains(wait)), "{attempt}: {waits:?}");
        assert!(waits.iter().any(|wait| *wait != waits[0]));
    }
    assert!(leaseq::Nack::After(Backoff::fixed(Duration::MAX).delay(9)).check().is_ok());
}

#[test]
fn each_job_of_a_batch_is_settled_by_its_own_outcome() {
    let (bench, queue) = jobs(&["good", "bad", "unsure", "skipped"]);
    let summary = worker(&bench).until_empty(true).run_batch(8, |batch| {
        Ok(batch.each(|job| match (&job.payload()[..], job.attempt()) {
            (b"bad", _) => Outcome::Failed(Failure::permanent("bad")),
            (b"unsure", 1) => Outcome::Indeterminate("timed out".into()),
            (b"skipped", _) if batch.len() == 4 => Outcome::NotAttempted,
            (b"skipped", 2..) => Outcome::Failed(Failure::permanent("an attempt was spent")),
            _ => Outcome::Succeeded,
        }))
    });
    let summary = summary.unwrap();
    assert_eq!((summary.succeeded, summary.retried, summary.released), (3, 1, 1));
    assert_eq!(dead(&queue), [(1, "bad".to_owned())]);
}

#[test]
fn outcomes_for_another_batch_acknowledge_nothing() {
    let (bench, queue) = jobs(&["x"]);
    let foreign = |_| Ok(Batch::from(vec![()]).all(Outcome::Succeeded));
    assert_eq!(worker(&bench).until_empty(true).run_batch(8, foreign).unwrap().succeeded, 0);
    assert!(dead(&queue)[0].1.contains("for another batch"));
}

#[test]
fn bad_settings_are_refused_and_take_nothing() {
    let (bench, queue) = jobs(&["x"]);
    let refused = |worker: Worker, size| {
        worker.run_batch(size, |batch| Ok(batch.all(Outcome::Succeeded))).unwrap_err().to_string()
    };
    assert!(refused(worker(&bench).concurrency(0), 1).contains("a concurrency of 0"));
    assert!(refused(worker(&bench).concurrency(usize::MAX), 1).contains("limit of 10000"));
    assert!(refused(worker(&bench).max_attempts(0), 1).contains("attempts of 0"));
    assert!(refused(worker(&bench).visibility(Duration::ZERO), 1).contains("visibility is 0"));
    assert!(refused(worker(&bench).time_limit(Duration::ZERO), 1).contains("time limit is 0"));
    assert!(refused(worker(&bench), 0).contains("0 messages"));
    assert!(refused(worker(&bench), usize::MAX).contains("limit of 10000"));
    assert!(refused(Worker::new(bench.engine.clone(), "jbos"), 1).contains("jbos"));
    assert!(refused(Worker::new(bench.wrapped(), "jbos"), 1).contains("jbos"));
    assert_eq!(queue.stats().unwrap().ready, 1);
}

#[test]
fn outage_of_a_store_is_waited_out() {
    let (bench, _queue) = jobs(&["x"]);
    let (mut store, calls) = (bench.wrapped(), AtomicUsize::new(0));
    store.receive = Box::new(move |engine, queue, request| match calls.fetch_add(1, SeqCst) {
        0 | 1 => Err(Error::new(ErrorKind::Io, "connection reset")),
        _ => engine.receive(queue, request),
    });
    assert_eq!(Worker::new(store, "jobs").until_empty(true).run(|_| Ok(())).unwrap().succeeded, 1);
}

#[test]
fn store_that_panics_ends_the_worker_with_an_error() {
    let (bench, _queue) = jobs(&["x"]);
    let mut store = bench.wrapped();
    store.ack_batch = |_, _, _| panic!("boom");
    let error = Worker::new(store, "jobs").concurrency(2).run(|_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("panicked: boom"));
}

#[test]
fn closing_the_engine_ends_an_idle_worker() {
    let (bench, queue) = jobs(&["x"]);
    let worker = worker(&bench).concurrency(2);
    let running = thread::spawn(|| worker.run(|_| Ok(())));
    eventually(|| queue.stats().unwrap().bytes == 0);
    bench.engine.close().unwrap();
    assert_eq!(running.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn fresh_threads_keep_no_thread_local_between_jobs() {
    thread_local!(static IS_USED: Cell<bool> = const { Cell::new(false) });
    let (bench, _queue) = jobs(&["x"; 3]);
    IS_USED.set(true);
    let handler = |_| if IS_USED.replace(true) { Err("inherited".into()) } else { Ok(()) };
    assert_eq!(
        worker(&bench).fresh_threads(true).until_empty(true).run(handler).unwrap().succeeded,
        3
    );
}
