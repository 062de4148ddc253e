//! The collections, and their version.

use std::sync::Barrier;
use std::thread;

use leaseq::ErrorKind;
use leaseq::document::{Bodies, Change, Document, DocumentStore, Index, Stamp};
use leaseq_io::mongodb::MongoStore;
use mongodb::bson::{Document as Fields, doc};

use crate::rig::{Rig, document, wait};

/// The commands that rebuild a small store of version 1, as BSON documents end to end.
const VERSION_1: &[u8] = include_bytes!("../data/mongodb-1.bson");

#[test]
#[ignore = "needs MongoDB"]
fn a_store_of_version_1_opens() {
    let (rig, mut commands) = (Rig::new(), VERSION_1);
    while !commands.is_empty() {
        wait(rig.database.run_command(Fields::from_reader(&mut commands).unwrap()));
    }
    let store = rig.store();
    let stamp = Stamp { version: -2, order: None, timer: Some("t".into()) };
    let timed = Document { stamp, body: vec![0, 255].into(), ..document("b", "") };
    assert_eq!(store.scan(Index::Order, " ".."~", 9, Bodies::With).unwrap(), [document("a", "o")]);
    assert_eq!(store.scan(Index::Timer, " ".."~", 9, Bodies::With).unwrap(), [timed]);
    assert_eq!(store.tally(" ".."~").unwrap().body_bytes, 1);
    assert_eq!(store.next_numbers(2).unwrap(), [8, 9]);
}

#[test]
#[ignore = "needs MongoDB"]
fn a_newer_layout_is_refused_untouched() {
    let rig = Rig::new();
    let newer = doc! { "_id": "store", "layout": 2 };
    wait(rig.collection("leaseq_meta").insert_one(&newer));
    let error = MongoStore::connect(&rig.url).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NewerFormat);
    assert!(error.to_string().contains("version 2, and this leaseq knows 1"), "{error}");
    assert_eq!(rig.collections(), ["leaseq_meta"]);
    assert_eq!(wait(rig.collection("leaseq_meta").find_one(doc! {})), Some(newer));
}

#[test]
#[ignore = "needs MongoDB"]
fn damage_is_named_and_the_sequence_never_starts_again() {
    let rig = Rig::new();
    let store = rig.store();
    assert!(store.write(&[Change::Insert(document("a", "o"))]).unwrap());
    wait(rig.collection("leaseq_documents").update_one(doc! {}, doc! { "$set": { "head": 1 } }));
    assert_eq!(store.get(&["a".into()]).unwrap_err().kind(), ErrorKind::Damaged);
    wait(rig.collection("leaseq_meta").drop());
    assert_eq!(store.next_numbers(1).unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(MongoStore::connect(&rig.url).unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
#[ignore = "needs MongoDB"]
fn clients_that_start_at_once_share_one_new_store() {
    for _ in 0..3 {
        let (rig, barrier) = (Rig::new(), Barrier::new(8));
        let start = || {
            barrier.wait();
            let store = rig.store();
            let number = store.next_numbers(1).unwrap()[0];
            assert!(store.write(&[Change::Insert(document(&number.to_string(), "o"))]).unwrap());
        };
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(start))));
        assert_eq!(rig.store().tally("o".."p").unwrap().documents, 8);
        assert_eq!(rig.collections(), ["leaseq_documents", "leaseq_meta"]);
    }
}
