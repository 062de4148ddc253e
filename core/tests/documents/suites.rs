//! The public suites, on each store.

use leaseq::conformance::Suite;
use leaseq::document::{DocumentStore, MemoryStore};
use leaseq::{DocumentQueue, ManualClock};

fn assert_conforms(store: impl DocumentStore + Send + Sync) {
    let clock = ManualClock::new();
    let queues = DocumentQueue::new(store).clock(clock.clone());
    let report = Suite::new(&queues, &clock).run();
    report.assert_passed();
    assert!(report.skipped().all(|case| case.contains("cap")), "{report:?}");
}

#[test]
fn queues_in_memory_conform() {
    assert_conforms(MemoryStore::new());
}
