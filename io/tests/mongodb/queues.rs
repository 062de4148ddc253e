//! The store's contract, and queues over it.

use leaseq::conformance::{Suite, check_documents};
use leaseq::document::{Bodies, Change, DocumentStore, Index, Stamp};
use leaseq::{DocumentQueue, ManualClock, Message, QueueSpec, QueueStore, Receive};
use leaseq_io::StoreUrl;

use crate::rig::{Rig, document};

#[test]
#[ignore = "needs MongoDB"]
fn the_store_keeps_the_contract_of_documents() {
    let rig = Rig::new();
    check_documents(&rig.store()).assert_passed();
}

#[test]
#[ignore = "needs MongoDB"]
fn queues_pass_the_conformance_suite() {
    let (rig, clock) = (Rig::new(), ManualClock::new());
    let queues = DocumentQueue::new(rig.store()).clock(clock.clone());
    let limit = queues.store().max_body_bytes();
    Suite::new(&queues, &clock).max_payload_bytes(limit).run().assert_passed();
}

#[test]
#[ignore = "needs MongoDB"]
fn a_url_opens_the_same_queues() {
    let rig = Rig::new();
    let by_url = rig.url.parse::<StoreUrl>().unwrap().open().unwrap();
    by_url.declare(QueueSpec::new("jobs")).unwrap();
    by_url.enqueue("jobs", Message::new("a")).unwrap();
    let leases = DocumentQueue::new(rig.store()).receive("jobs", Receive::up_to(2)).unwrap();
    assert_eq!(leases.iter().map(|lease| lease.payload()).collect::<Vec<_>>(), ["a"]);
}

#[test]
#[ignore = "needs MongoDB"]
fn text_that_looks_like_an_operator_stays_text() {
    let rig = Rig::new();
    let store = rig.store();
    let texts = ["$$REMOVE", "$head", "$where", ".*", "a.b", r#"{"$ne":null}"#];
    assert!(store.write(&texts.map(|text| Change::Insert(document(text, text)))).unwrap());
    for text in texts {
        assert_eq!(store.get(&[text.into()]).unwrap().len(), 1);
        let end = format!("{text} ");
        let stamp = Stamp { version: 2, order: Some("$_id".into()), timer: Some(text.into()) };
        let taken = store.take(text..&end, 5, &stamp).unwrap();
        assert_eq!(taken, [leaseq::document::Document { stamp, ..document(text, text) }]);
        assert_eq!(store.scan(Index::Timer, text..&end, 5, Bodies::With).unwrap(), taken);
    }
    assert_eq!(store.tally("$_id".."$_id ").unwrap().documents, 6);
}

#[test]
#[ignore = "needs MongoDB"]
fn a_tokio_task_can_open_use_and_drop_a_store() {
    let rig = Rig::new();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let url = rig.url.clone();
    let task = runtime.spawn(async move {
        let store = leaseq_io::mongodb::MongoStore::connect(&url).unwrap();
        // More calls than a task's budget allows between two yields.
        (0..200).map(|_| store.scan(Index::Timer, "a".."b", 1, Bodies::With).unwrap().len()).max()
    });
    assert_eq!(runtime.block_on(task).unwrap(), Some(0));
}
