//! A subscriber that panics changes nothing that channels, workers and outboxes do. One test, since the
//! subscriber is global.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::admission::{Backoff, Channel, Context, Failure};
use leaseq::forward::{ForwardOptions, Outbox, SinkError};
use leaseq::worker::{Job, Worker};
use leaseq::{Durability, Engine, Message, QueueSpec};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

const METHODS: [&str; 6] = ["enabled", "event", "new_span", "enter", "exit", "try_close"];
/// The index of the method that panics.
static FAULTY: AtomicUsize = AtomicUsize::new(0);
static PANICS: AtomicUsize = AtomicUsize::new(0);

struct Panicking;

fn called(method: &'static str) {
    if METHODS[FAULTY.load(SeqCst)] == method {
        PANICS.fetch_add(1, SeqCst);
        resume_unwind(Box::new(method));
    }
}

impl Subscriber for Panicking {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> tracing::subscriber::Interest {
        tracing::subscriber::Interest::sometimes()
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        called("enabled");
        true
    }

    fn event(&self, _: &Event<'_>) {
        called("event");
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        called("new_span");
        Id::from_u64(1)
    }

    fn enter(&self, _: &Id) {
        called("enter");
    }

    fn exit(&self, _: &Id) {
        called("exit");
    }

    fn try_close(&self, _: Id) -> bool {
        called("try_close");
        true
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
}

fn handle(job: &Job) -> Result<(), Failure> {
    match &job.payload()[..] {
        b"good" => Ok(()),
        b"bad" => Err("refused".into()),
        _ => resume_unwind(Box::new("the handler panics too")),
    }
}

fn work(engine: &Engine) {
    let queue = engine.declare(QueueSpec::new("jobs").max_attempts(1)).unwrap();
    for is_async in [false, true] {
        queue.enqueue_batch(["bad", "worse", "good"]).unwrap();
        let worker = Worker::new(engine.clone(), "jobs").until_empty(true);
        let summary = match is_async {
            true => block_on(worker.run_async(async |job| handle(&job))),
            false => worker.run(|job| handle(&job)),
        };
        assert_eq!(summary.map(|it| (it.succeeded, it.dead_lettered)).unwrap(), (1, 2));
    }
}

fn deliver() {
    let handler = |is_good: &bool, _: &Context<'_>| {
        if *is_good { Ok(()) } else { Err(Failure::permanent("no")) }
    };
    let channel = Channel::options(1, 1).open(handler).unwrap();
    let dispatch = |item| channel.reserve(1).unwrap().start(vec![item]).unwrap().dispatch();
    drop(dispatch(false));
    assert!(dispatch(true).wait().is_complete());
}

/// The sink goes down, comes back, and then refuses a message for good. Each is logged.
fn forward(engine: &Engine) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let sink = move |_: &Message<'_>| match counted.fetch_add(1, SeqCst) {
        0 => Err(SinkError::grpc(14, "no route")),
        1 => Ok(()),
        _ => Err(SinkError::grpc(15, "bad checksum")),
    };
    let options = ForwardOptions::new().backoff(Backoff::fixed(Duration::from_millis(1)));
    let outbox = Outbox::open_with(engine, "backlog", sink, &options).unwrap();
    outbox.send("kept").unwrap();
    assert!(outbox.wait_until_empty(Duration::from_secs(60)).unwrap());
    outbox.send("refused").unwrap_err();
    assert_eq!(calls.load(SeqCst), 3);
}

#[test]
fn subscriber_that_panics_in_any_method_fails_no_handler_and_ends_no_thread() {
    tracing::subscriber::set_global_default(Panicking).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let engine = Engine::options().durability(Durability::Process).open(&dir).unwrap();
    for (index, method) in METHODS.into_iter().enumerate() {
        FAULTY.store(index, SeqCst);
        work(&engine);
        deliver();
        forward(&engine);
        assert!(PANICS.swap(0, SeqCst) > 0, "{method} was never called");
    }
}
