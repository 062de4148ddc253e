//! What the dumps of the SQL stores' first format hold.

use std::time::Duration;

use leaseq::{Message, Nack, Page, QueueSpec, QueueStore, Receive};

fn spec() -> QueueSpec {
    QueueSpec::new("jobs").max_attempts(3).dedupe_window(Duration::from_secs(60))
}

/// Makes what the dumps were taken of.
pub(crate) fn fill(store: &dyn QueueStore) {
    store.declare(spec()).unwrap();
    store.enqueue("jobs", Message::new("dead")).unwrap();
    let receipt = store.receive("jobs", Receive::up_to(1)).unwrap()[0].receipt();
    assert!(store.nack("jobs", receipt, Nack::DeadLetter("why".into())).unwrap());
    let messages = [
        Message::new("first").group("g").dedupe_key("k").header("trace", "a1"),
        Message::new("second").group("g"),
        Message::new("").priority(7),
    ];
    store.enqueue_batch("jobs", &messages).unwrap();
}

pub(crate) fn check(store: &dyn QueueStore) {
    assert_eq!(store.spec("jobs").unwrap(), Some(spec()));
    let dead = store.dead_letters("jobs", Page::first(9)).unwrap();
    assert_eq!((dead.len(), &dead[0].payload()[..], dead[0].reason()), (1, &b"dead"[..], "why"));
    assert!(store.enqueue("jobs", Message::new("again").dedupe_key("k")).unwrap().is_duplicate());
    store.enqueue("jobs", Message::new("new").group("g")).unwrap();
    for payload in ["", "first", "second", "new"] {
        let lease = store.receive("jobs", Receive::up_to(1)).unwrap().remove(0);
        assert_eq!(lease.payload(), payload);
        assert_eq!(lease.header("trace"), (payload == "first").then_some(&b"a1"[..]));
        assert!(store.ack("jobs", lease.receipt()).unwrap());
    }
}
