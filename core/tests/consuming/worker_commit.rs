//! What a handler can do through its job, and a worker that drains.

use std::sync::mpsc;
use std::time::Duration;

use futures_lite::future::{block_on, pending};
use leaseq::worker::{Backoff, Failure, Job, Outcome, Summary, Worker};
use leaseq::{Engine, ErrorKind, Message, Nack, Page, Queue, QueueSpec, Setting};

use crate::worker_rig::{Fault, Remote};

const LONG: Duration = Duration::from_secs(60);

fn engine_with(payloads: &[&str]) -> (Engine, Queue, Queue) {
    let engine = Engine::in_memory().unwrap();
    let [jobs, done] = ["jobs", "done"].map(|name| engine.declare(QueueSpec::new(name)).unwrap());
    jobs.enqueue_batch(payloads.iter().copied()).unwrap();
    (engine, jobs, done)
}

fn worker(engine: &Engine) -> Worker {
    Worker::new(engine.clone(), "jobs").backoff(Backoff::fixed(Duration::ZERO))
}

fn counts(summary: leaseq::Result<Summary>) -> [u64; 5] {
    let Summary { succeeded, retried, dead_lettered, released, lost, .. } = summary.unwrap();
    [succeeded, retried, dead_lettered, released, lost]
}

#[test]
fn a_committed_job_is_a_success_whatever_its_handler_does_next() {
    let (engine, jobs, done) = engine_with(&["returns", "fails", "panics", "acks too", "by hand"]);
    let (running, receipts) = (worker(&engine).concurrency(3).until_empty(true), done.clone());
    let summary = running.run(move |job| {
        let mut step = engine.transaction();
        step.enqueue(&done, "receipt");
        if matches!(&job.payload()[..], b"acks too" | b"by hand") {
            step.ack(&jobs, job.receipt());
        }
        if job.payload() == "by hand" {
            step.commit()?
        } else {
            job.commit(step)?
        };
        assert!(job.payload() != "panics");
        if job.payload() == "fails" { Err("too late".into()) } else { Ok(()) }
    });
    assert_eq!((counts(summary), receipts.stats().unwrap().ready), ([5, 0, 0, 0, 0], 5));
}

#[test]
fn a_job_that_something_else_has_taken_away_is_lost() {
    type Taking = fn(&Queue, &Job) -> leaseq::Result<bool>;
    let takings: [Taking; 3] = [
        |jobs, _| jobs.purge().map(|count| count == 1),
        |jobs, job| jobs.cancel(job.id()),
        |jobs, job| jobs.nack(job.receipt(), Nack::After(LONG)),
    ];
    for take in takings {
        let (engine, jobs, _) = engine_with(&["a"]);
        let summary =
            worker(&engine).drain(|job| take(&jobs, &job)?.then_some(()).ok_or("not taken".into()));
        assert_eq!(counts(summary), [0, 0, 0, 0, 1]);
    }
}

#[test]
fn after_a_failed_commit_the_worker_settles_as_usual() {
    let ((engine, jobs, done), (other, ..)) = (engine_with(&["7", "7"]), engine_with(&[]));
    let summary = worker(&engine).drain(|job| {
        assert_eq!(job.commit(other.transaction()).unwrap_err().kind(), ErrorKind::Invalid);
        let mut step = engine.transaction();
        step.claim("billing", "/shop", "7").enqueue(&done, "receipt");
        match job.commit(step) {
            Err(error) if error.kind() == ErrorKind::AlreadyClaimed => Ok(()),
            committed => Ok(committed.map(drop)?),
        }
    });
    assert_eq!(counts(summary), [2, 0, 0, 0, 0]);
    assert_eq!((jobs.stats().unwrap().acked, done.stats().unwrap().ready), (2, 1));
}

#[test]
fn a_handler_that_is_dropped_or_left_behind_after_its_commit_has_succeeded() {
    let (engine, jobs, _) = engine_with(&["async"]);
    let running = worker(&engine);
    let stopper = running.stopper();
    let summary = block_on(running.run_async(async |job: Job| {
        job.commit_async(engine.transaction()).await?;
        stopper.stop_now();
        pending().await
    }));
    assert_eq!(counts(summary), [1, 0, 0, 0, 0]);

    jobs.enqueue("plain").unwrap();
    let (running, (end, ended)) = (worker(&engine), mpsc::channel::<()>());
    let (stopper, ended) = (running.stopper(), std::sync::Mutex::new(ended));
    let summary = running.run(move |job| {
        job.commit(engine.transaction())?;
        stopper.stop_now();
        Ok(ended.lock().unwrap().recv()?)
    });
    drop(end);
    assert_eq!(counts(summary), [1, 0, 0, 0, 0]);
}

#[test]
fn each_job_of_a_batch_may_commit_by_itself() {
    let (engine, jobs, _) = engine_with(&["commits", "succeeds", "dies"]);
    let summary = worker(&engine).drain_batch(3, |batch| {
        Ok(batch.each(|job| match &job.payload()[..] {
            b"commits" => job.commit(engine.transaction()).map(|_| Outcome::NotAttempted).unwrap(),
            b"succeeds" => Outcome::Succeeded,
            _ => Outcome::Failed(Failure::permanent("no")),
        }))
    });
    assert_eq!((counts(summary), jobs.stats().unwrap().acked), ([2, 0, 1, 0, 0], 2));
}

#[test]
fn handlers_hear_of_a_stop_when_the_grace_period_begins() {
    let (engine, jobs, _) = engine_with(&["a"]);
    let hear = |job: &Job, is_stopping| {
        assert!(is_stopping && job.is_stopping() && job.interruption().is_none());
        Err(Failure::defer("stopping", Duration::ZERO))
    };
    for is_async in [false, true] {
        let (running, (start, started)) = (worker(&engine).grace(LONG), mpsc::channel());
        let stopper = running.stopper();
        let stopping = std::thread::spawn(move || started.recv().inspect(|_| stopper.stop()));
        let summary = match is_async {
            false => running.run(move |job| {
                start.send(job.stopping(Duration::ZERO))?;
                hear(&job, job.stopping(LONG))
            }),
            true => block_on(running.run_async(async |job: Job| {
                start.send(job.is_stopping())?;
                hear(&job, job.stopping_async(LONG).await)
            })),
        };
        assert_eq!((counts(summary), stopping.join().unwrap()), ([0, 0, 0, 1, 0], Ok(false)));
    }
    let lease = jobs.receive().unwrap();
    assert_eq!((lease.attempt(), lease.deliveries()), (1, 3));
}

#[test]
fn the_last_attempt_is_by_the_lower_limit_even_if_that_changes() {
    let lasts = |own_limit: Option<u32>, altered: Option<u32>| {
        let ((engine, jobs, _), mut lasts) = (engine_with(&["a"]), Vec::new());
        let summary =
            own_limit.into_iter().fold(worker(&engine), Worker::max_attempts).drain(|job| {
                lasts.push(job.is_last_attempt());
                jobs.alter(&[Setting::MaxAttempts(altered)])?;
                Err("no".into())
            });
        assert_eq!(summary.unwrap().dead_lettered, 1);
        lasts
    };
    assert_eq!(lasts(None, Some(3)), [false, false, true]);
    assert_eq!(lasts(Some(2), None), [false, true]);
    assert_eq!(lasts(Some(1), Some(3)), [true]);
}

#[test]
fn a_retry_leaves_its_error_for_peek() {
    let (engine, jobs, _) = engine_with(&["a"]);
    assert_eq!(
        counts(Worker::new(engine, "jobs").drain(|_| Err("no route".into()))),
        [0, 1, 0, 0, 0]
    );
    assert_eq!(jobs.peek(Page::first(1)).unwrap()[0].last_error(), Some("no route"));
}

#[test]
fn a_drain_takes_what_its_handlers_enqueue_and_waits_for_nothing() {
    let (engine, jobs, _) = engine_with(&["3"]);
    jobs.enqueue(Message::new("9").delay(LONG)).unwrap();
    let (mut seen, thread) = (Vec::new(), std::thread::current().id());
    let summary = worker(&engine).concurrency(8).until_empty(true).drain(|job| {
        let number: u8 = str::from_utf8(job.payload())?.parse()?;
        seen.push((number, std::thread::current().id()));
        Ok(number
            .checked_sub(1)
            .map(|next| jobs.enqueue(next.to_string()))
            .transpose()
            .map(drop)?)
    });
    assert_eq!(
        (counts(summary), seen),
        ([4, 0, 0, 0, 0], [3, 2, 1, 0].map(|it| (it, thread)).into())
    );

    for calls in [&["receive"], &["ack_batch"]] {
        jobs.enqueue("0").unwrap();
        let remote = Remote::new(&engine);
        remote.fail(Fault::Refused, calls);
        let error = Worker::new(remote, "jobs").drain(|_| Ok(())).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    }
}
