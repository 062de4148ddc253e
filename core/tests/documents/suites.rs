//! The public suites, on each store.

use std::sync::atomic::Ordering::SeqCst;

use leaseq::conformance::{Suite, check_documents};
use leaseq::document::{DocumentStore, FileStore, MemoryStore};
use leaseq::{DocumentQueue, ManualClock};

use crate::rig::Site;

fn assert_conforms(store: impl DocumentStore + Send + Sync) {
    let clock = ManualClock::new();
    let queues = DocumentQueue::new(store).clock(clock.clone());
    let report = Suite::new(&queues, &clock).run();
    report.assert_passed();
    assert_eq!(Vec::from_iter(report.skipped()), [""; 0]);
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

#[test]
fn check_keeps_its_side_of_the_contract_and_catches_a_write_that_is_not_atomic() {
    let queues = Site::new(|spec| spec).handle();
    check_documents(queues.store()).assert_passed();
    queues.store().splits_writes.store(true, SeqCst);
    let report = check_documents(queues.store());
    assert!(report.failures().any(|(case, _)| case.ends_with("all_or_nothing")), "{report}");
}
