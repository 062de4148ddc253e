//! Workers on sets of queues, and jobs that are deferred or cancelled.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::worker::{AsyncHandlers, Failure, Handlers, Job, Worker};
use leaseq::{ErrorKind, Page, QueueSet, QueueSpec};

use crate::rig::{eventually, jobs, worker};

fn only(payload: &'static str) -> impl Fn(Job) -> Result<(), Failure> {
    move |job| {
        if job.payload() == payload { Ok(()) } else { Err(Failure::permanent("another queue's")) }
    }
}

#[test]
fn each_queue_of_a_set_has_its_handler_on_any_store() {
    for is_wrapped in [false, true] {
        let (bench, _queue) = jobs(&["job"; 30]);
        bench.engine.declare(QueueSpec::new("mail")).unwrap().enqueue_batch(["mail"; 20]).unwrap();
        let set = QueueSet::new(["jobs", "mail"]).unwrap();
        let worker = if is_wrapped {
            Worker::for_set(bench.wrapped(), set)
        } else {
            Worker::for_set(bench.engine.clone(), set)
        };
        let handlers = Handlers::new().on("jobs", only("job")).on("mail", only("mail"));
        assert_eq!(
            worker.concurrency(3).until_empty(true).run_each(handlers).unwrap().succeeded,
            50
        );
    }
}

#[test]
fn async_worker_serves_a_set_by_its_weights() {
    let (bench, _queue) = jobs(&["job"; 4]);
    bench.engine.declare(QueueSpec::new("mail")).unwrap().enqueue_batch(["mail"; 2]).unwrap();
    let seen = Mutex::new(String::new());
    let note = |job: Job| {
        seen.lock().unwrap().push_str(&job.queue()[..1]);
        std::future::ready(Ok(()))
    };
    let worker = Worker::for_set(
        bench.engine.clone(),
        QueueSet::weighted([("jobs", 2), ("mail", 1)]).unwrap(),
    );
    block_on(
        worker
            .concurrency(1)
            .until_empty(true)
            .run_each_async(AsyncHandlers::new().on("jobs", note).on("mail", note)),
    )
    .unwrap();
    assert_eq!(*seen.lock().unwrap(), "jjmjjm");
}

#[test]
fn set_follows_a_queue_that_is_dropped_and_declared_again() {
    let (bench, _queue) = jobs(&["job"]);
    let engine = bench.engine.clone();
    engine.declare(QueueSpec::new("mail")).unwrap();
    let worker = Worker::for_set(engine.clone(), QueueSet::new(["jobs", "mail"]).unwrap());
    let renew = move |_| {
        Ok(engine
            .drop_queue("mail")
            .and_then(|_| engine.declare(QueueSpec::new("mail"))?.enqueue("mail"))
            .map(drop)?)
    };
    let handlers = Handlers::new().on("jobs", renew).on("mail", only("mail"));
    assert_eq!(worker.until_empty(true).run_each(handlers).unwrap().succeeded, 2);
}

#[test]
fn handlers_must_match_the_set() {
    let (bench, queue) = jobs(&["job"]);
    for handlers in
        [Handlers::new(), Handlers::new().on("jobs", only("job")).on("mail", only("mail"))]
    {
        assert_eq!(worker(&bench).run_each(handlers).unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(queue.stats().unwrap().delivered, 0);
}

#[test]
fn deferring_outlasts_the_attempts() {
    let (bench, queue) = jobs(&["job"]);
    let watched = queue.clone();
    let summary = worker(&bench).until_empty(true).run(move |job| {
        match (job.attempt(), watched.stats()?.delivered) {
            (1, 1..10) => Err(Failure::defer("busy", Duration::ZERO)),
            (1, _) => Ok(()),
            _ => Err(Failure::permanent("an attempt was spent")),
        }
    });
    assert_eq!((summary.unwrap().succeeded, queue.stats().unwrap().delivered), (1, 10));
}

#[test]
fn cancel_interrupts_the_handler() {
    let (bench, queue) = jobs(&["job"]);
    let id = queue.peek(Page::first(1)).unwrap()[0].id();
    let (started, has_started) = std::sync::mpsc::channel();
    let worker = worker(&bench).until_empty(true);
    let running = thread::spawn(move || {
        worker.run(move |job| {
            started.send(()).unwrap();
            eventually(|| job.interruption().is_some());
            Err("interrupted".into())
        })
    });
    has_started.recv().unwrap();
    assert!(queue.cancel(id).unwrap());
    let summary = running.join().unwrap().unwrap();
    assert_eq!(
        (summary.succeeded, summary.retried, summary.dead_lettered, summary.lost),
        (0, 0, 0, 1)
    );
}
