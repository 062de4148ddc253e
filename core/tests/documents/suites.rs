//! The public suites, on each store.

use leaseq::conformance::{Suite, check_documents};
use leaseq::document::{DocumentStore, FileStore, MemoryStore};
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

#[test]
fn queues_in_a_file_conform() {
    let directory = tempfile::tempdir().unwrap();
    assert_conforms(FileStore::open(directory.path()).unwrap());
}

#[test]
fn both_stores_keep_the_contract() {
    check_documents(&MemoryStore::new()).assert_passed();
    let directory = tempfile::tempdir().unwrap();
    check_documents(&FileStore::open(directory.path()).unwrap()).assert_passed();
}
