//! Handlers start in a span of their own, whatever span their source is in, and a hook's covers the settlement. One test, since the
//! subscriber is global.

use std::cell::RefCell;
use std::sync::Mutex;

use futures_lite::future::{block_on, yield_now};
use leaseq::admission::{Channel, Failure, Outcome};
use leaseq::worker::Worker;
use leaseq::{Engine, QueueSpec};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

const ROOT: u64 = 1;
const CHILD: u64 = 2;

/// The span in which each warning was logged.
static WARNED_IN: Mutex<Vec<Option<u64>>> = Mutex::new(Vec::new());

thread_local!(static ENTERED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) });

/// Knows of each span only whether it was made with no parent.
struct Roots;

impl Subscriber for Roots {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span() || *metadata.level() == tracing::Level::WARN
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        Id::from_u64(if span.is_root() { ROOT } else { CHILD })
    }

    fn enter(&self, span: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.push(span.into_u64()));
    }

    fn exit(&self, _: &Id) {
        ENTERED.with_borrow_mut(Vec::pop);
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {
        WARNED_IN.lock().unwrap().push(ENTERED.with_borrow(|entered| entered.last().copied()));
    }
}

fn expect_root() -> Result<(), Failure> {
    match ENTERED.with_borrow(|entered| entered.last().copied()) {
        Some(ROOT) => Ok(()),
        other => Err(Failure::permanent(format!("in span {other:?}"))),
    }
}

#[test]
fn handlers_run_in_a_span_with_no_parent() {
    tracing::subscriber::set_global_default(Roots).unwrap();
    let source = tracing::info_span!("source").entered();
    assert!(expect_root().is_err());

    let channel = Channel::options(1, 1).open(|(), _| expect_root()).unwrap();
    assert!(channel.reserve(1).unwrap().start(vec![()]).unwrap().dispatch().wait().is_complete());

    let dir = tempfile::tempdir().unwrap();
    let engine = Engine::open(&dir).unwrap();
    let queue = engine.declare(QueueSpec::new("jobs")).unwrap();
    let worker = || Worker::new(engine.clone(), "jobs").until_empty(true);
    queue.enqueue("plain").unwrap();
    assert_eq!(worker().run(|_| expect_root()).unwrap().succeeded, 1);

    queue.enqueue("async").unwrap();
    let running = worker().run_async(async |_| {
        yield_now().await;
        expect_root()
    });
    assert_eq!(block_on(running).unwrap().succeeded, 1);

    let hooked = || {
        worker().max_attempts(1).span(|_| tracing::error_span!(parent: Id::from_u64(ROOT), "hook"))
    };
    let fail_in_hook = |_| match ENTERED.with_borrow(|entered| entered.contains(&CHILD)) {
        true => Err("fails".into()),
        false => Ok(()),
    };
    drop(source);
    for is_fresh in [false, true] {
        queue.enqueue("hooked").unwrap();
        assert_eq!(hooked().fresh_threads(is_fresh).run(fail_in_hook).unwrap().dead_lettered, 1);
    }
    queue.enqueue_batch(["one", "two"]).unwrap();
    let summary = hooked()
        .run_batch(2, |batch| expect_root().map(|()| batch.all(Outcome::Failed("fails".into()))));
    assert_eq!(summary.unwrap().dead_lettered, 2);
    assert_eq!(*WARNED_IN.lock().unwrap(), [Some(CHILD); 4]);
}
