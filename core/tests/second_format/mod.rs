//! What the fixtures of the document stores' second format hold.

use std::time::Duration;

use leaseq::{ManualClock, Message, Missed, QueueSpec, QueueStore, Receive, Schedule, When};

const SECOND: Duration = Duration::from_secs(1);

fn spec() -> QueueSpec {
    let spec = QueueSpec::new("jobs")
        .max_messages(7)
        .max_bytes(900)
        .discard_oldest_when_full(true)
        .visibility(SECOND * 900);
    spec.max_leased(9)
        .max_leased_per_tenant(2)
        .rate_limit(100, SECOND)
        .rate_limit_per_tenant(1, SECOND * 10)
}

fn schedule() -> Schedule {
    Schedule::new("beat", When::Every(SECOND * 200), "jobs", Message::new("tick").tenant("c"))
        .missed(Missed::All)
}

fn debounced(payload: &str) -> Message<'_> {
    Message::new(payload).dedupe_key("k").replace(true).delay(SECOND * 100).max_delay(SECOND * 120)
}

fn drain(store: &dyn QueueStore) -> Vec<String> {
    let leases = store.receive("jobs", Receive::up_to(9)).unwrap();
    leases.iter().for_each(|lease| assert!(store.ack("jobs", lease.receipt()).unwrap()));
    let mut payloads =
        Vec::from_iter(leases.iter().map(|lease| String::from_utf8_lossy(lease.payload()).into()));
    payloads.sort();
    payloads
}

/// Makes what the fixtures were taken of, with a document of each kind. The store's clock is new.
pub(crate) fn fill(store: &dyn QueueStore) {
    store.declare(QueueSpec::new("jobs")).unwrap();
    store.declare(spec()).unwrap();
    let member = |payload, tenant| Message::new(payload).tenant(tenant).group("g");
    store
        .enqueue_batch(
            "jobs",
            &["plain".into(), member("a1", "a"), member("a2", "a"), member("a3", "a")],
        )
        .unwrap();
    assert_eq!(drain(store), ["a1", "plain"]);
    store.enqueue_batch("jobs", &[member("b1", "b"), debounced("old")]).unwrap();
    store.schedule(schedule()).unwrap();
    store.stats("jobs").unwrap();
}

/// `clock` is the store's, and new.
pub(crate) fn check(store: &dyn QueueStore, clock: &ManualClock) {
    let listed = store.schedules().unwrap().remove(0);
    assert_eq!((store.spec("jobs").unwrap(), listed.schedule), (Some(spec()), schedule()));
    let stats = store.stats("jobs").unwrap();
    assert_eq!([stats.ready, stats.delayed, stats.held_back, stats.tenants], [3, 1, 2, 2]);
    assert_eq!(drain(store), ["b1"]);
    clock.advance(SECOND * 50);
    store.enqueue("jobs", debounced("new")).unwrap();
    assert_eq!(drain(store), ["a2"]);
    clock.advance(SECOND * 70);
    assert_eq!(drain(store), ["a3", "new"]);
    clock.advance(SECOND * 80);
    assert_eq!(drain(store), ["tick"]);
    (0..8).for_each(|_| _ = store.enqueue("jobs", "more".into()).unwrap());
    assert_eq!(store.stats("jobs").map(|it| (it.ready, it.discarded)).unwrap(), (7, 2));
}
