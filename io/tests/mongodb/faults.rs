//! Failovers, stalled replication, lost answers and dead clients.

use std::process::Command;
use std::thread;

use leaseq::document::{Change, DocumentStore, Stamp};
use leaseq::{DocumentQueue, Message, QueueSpec, QueueStore, Receive};
use leaseq_io::mongodb::MongoStore;
use mongodb::bson::{Document as Fields, doc};
use mongodb::options::DriverInfo;
use mongodb::{Client, ClientSession, Database};

use crate::rig::{Rig, client, document, variable, wait};

fn insert(keys: &[&str]) -> Vec<Change> {
    keys.iter().map(|key| Change::Insert(document(key, "o"))).collect()
}

fn leased() -> Stamp {
    Stamp { version: 2, order: Some("z".into()), timer: None }
}

/// Keeps the secondaries from storing anything, until it is dropped.
struct Stall(Vec<Database>);

impl Stall {
    fn new(rig: &Rig) -> Self {
        let stall = Self(rig.secondaries());
        stall.tell(doc! { "fsync": 1, "lock": true });
        stall
    }

    fn tell(&self, command: Fields) {
        self.0.iter().for_each(|secondary| drop(wait(secondary.run_command(command.clone()))));
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.tell(doc! { "fsyncUnlock": 1 });
    }
}

#[test]
#[ignore = "needs MongoDB"]
fn no_answer_rests_on_what_only_the_primary_has() {
    let rig = Rig::new();
    let weak = "w=1&readConcernLevel=local&wTimeoutMS=2000&serverSelectionTimeoutMS=2000";
    let patient = DocumentQueue::new(rig.store());
    patient.declare(QueueSpec::new("jobs")).unwrap();
    patient.enqueue_batch("jobs", &["a", "b", "c", "d"].map(Message::new)).unwrap();
    let receipt = patient.receive("jobs", Receive::up_to(1)).unwrap()[0].receipt();
    let store = MongoStore::connect(&format!("{}&{weak}", rig.url)).unwrap();
    let queues = DocumentQueue::new(&store);
    let keyed = || Message::new("e").dedupe_key("key");

    let stall = Stall::new(&rig);
    let fails = |is_unknown: bool, outcome: leaseq::Result<()>| {
        let error = outcome.expect_err("it answered");
        assert!(error.is_retryable() && error.is_outcome_unknown() == is_unknown, "{error:?}");
    };
    let write = |keys: &[&str]| store.write(&insert(keys)).map(drop);
    thread::scope(|scope| {
        scope.spawn(|| fails(true, write(&["one"])));
        scope.spawn(|| fails(true, write(&["three", "two"])));
        scope.spawn(|| fails(false, store.next_numbers(1).map(drop)));
        for count in [1, 2] {
            let store = &store;
            scope.spawn(move || {
                fails(true, store.take("jobs/r".."jobs/s", count, &leased()).map(drop))
            });
        }
    });
    // The primary has all of that now, and must not say so.
    assert!(wait(rig.collection("leaseq_documents").find_one(doc! { "_id": "two" })).is_some());
    thread::scope(|scope| {
        scope.spawn(|| fails(false, store.get(&["one".into()]).map(drop)));
        scope.spawn(|| fails(false, store.tally("o".."p").map(drop)));
        scope.spawn(|| fails(false, queues.enqueue("jobs", keyed()).map(drop)));
        scope.spawn(|| fails(false, queues.release("jobs", receipt).map(drop)));
    });
    drop(stall);
    assert!(!patient.enqueue("jobs", keyed()).unwrap().is_duplicate());
}

#[test]
#[ignore = "needs MongoDB"]
fn a_change_whose_answer_is_lost_is_applied_once() {
    let rig = Rig::new();
    let store = MongoStore::connect(&format!("{}&appName=unlucky", rig.url)).unwrap();
    // The server runs the command, and then answers as a primary that was deposed meanwhile.
    let lose = |command: &str, times: i32| {
        let data = doc! {
            "failCommands": [command],
            "appName": "unlucky",
            "writeConcernError": { "code": 189, "errmsg": "stepped down" },
            "errorLabels": ["RetryableWriteError"],
        };
        rig.admin(
            doc! { "configureFailPoint": "failCommand", "mode": { "times": times }, "data": data },
        );
    };
    lose("insert", 1);
    assert!(store.write(&insert(&["a"])).unwrap());
    lose("commitTransaction", 1);
    assert!(store.write(&insert(&["b", "c"])).unwrap());
    lose("findAndModify", 1);
    assert_eq!(store.take("o".."p", 1, &leased()).unwrap().len(), 1);
    lose("delete", 1);
    assert!(store.write(&[Change::Delete { key: "a".into(), expected: 2 }]).unwrap());
    assert_eq!(store.tally("o".."~").unwrap().documents, 2);

    for (command, keys) in [("insert", &["d"][..]), ("commitTransaction", &["e", "f"])] {
        lose(command, 2);
        let error = store.write(&insert(keys)).unwrap_err();
        assert!(error.is_retryable() && error.is_outcome_unknown(), "{error:?}");
    }
    assert_eq!(store.tally("o".."p").unwrap().documents, 5);
}

#[test]
#[ignore = "needs MongoDB"]
fn a_document_that_is_put_back_during_a_take_is_returned_once() {
    let rig = Rig::new();
    let (store, rival) = (MongoStore::connect(&format!("{}&appName=slow", rig.url)), rig.store());
    assert!(rival.write(&insert(&["a", "b"])).unwrap());
    // Both rounds of the take are held up, just before they write.
    let data = doc! {
        "failCommands": ["update", "findAndModify"],
        "appName": "slow",
        "blockConnection": true,
        "blockTimeMS": 2000,
    };
    let hold = doc! { "configureFailPoint": "failCommand", "mode": { "times": 2 }, "data": data };
    let held = rig.admin(hold);
    let entered = held.get_i32("count").map(i64::from).or(held.get_i64("count")).unwrap();
    let wait_for_round = |round: i64| {
        let times = entered + round;
        rig.admin(
            doc! { "waitForFailPoint": "failCommand", "timesEntered": times, "maxTimeMS": 60_000 },
        );
    };
    let taken = thread::scope(|scope| {
        let taking = scope.spawn(|| store.unwrap().take("o".."p", 2, &leased()).unwrap());
        wait_for_round(1);
        assert!(rival.write(&[Change::Delete { key: "b".into(), expected: 1 }]).unwrap());
        wait_for_round(2);
        let (stamp, head) = (document("a", "o").stamp, "put back".into());
        assert!(
            rival.write(&[Change::Update { key: "a".into(), expected: 2, stamp, head }]).unwrap()
        );
        taking.join().unwrap()
    });
    assert_eq!(taken.iter().map(|it| &it.head).collect::<Vec<_>>(), ["put back"]);
}

#[test]
#[ignore = "needs MongoDB"]
fn an_abandoned_transaction_is_ended_and_the_application_s_is_not() {
    let rig = Rig::new();
    let name = rig.database.name();
    rig.admin(
        doc! { "createUser": name, "pwd": "plain", "roles": [{ "role": "readWrite", "db": name }] },
    );
    let url = rig.url_as(&format!("{name}:plain"));
    // The call that is held up has the only connection.
    let store = MongoStore::connect(&format!("{url}&maxPoolSize=1")).unwrap();
    assert!(store.write(&insert(&["a", "b", "c"])).unwrap());
    let hold = |client: &Client, key: &str| -> ClientSession {
        let documents = client.database(name).collection::<Fields>("leaseq_documents");
        let mut session = wait(client.start_session());
        wait(session.start_transaction());
        wait(documents.delete_one(doc! { "_id": key }).session(&mut session));
        session
    };
    let mut application = hold(&client(&url, |_| ()), "c");
    let dead =
        client(&url, |it| it.driver_info = Some(DriverInfo::builder().name("leaseq").build()));

    // One on a slow link idles for longer in all than the limit, but never for as long at a time.
    let (mut slow, documents) =
        (hold(&dead, "slow"), dead.database(name).collection::<Fields>("leaseq_documents"));
    let give_way =
        [("a", 1), ("c", 1)].map(|(key, expected)| Change::Delete { key: key.into(), expected });
    for _ in 0..5 {
        thread::sleep(std::time::Duration::from_secs(1));
        assert!(!store.write(&give_way).unwrap());
        wait(documents.delete_one(doc! { "_id": "slow" }).session(&mut slow));
    }
    wait(slow.commit_transaction());

    // A statement waits for the document, and a transaction gives way.
    let _first = hold(&dead, "a");
    assert_eq!(store.take("o".."p", 1, &leased()).unwrap()[0].key, "a");
    let _second = hold(&dead, "b");
    let deletes =
        [("a", 2), ("b", 1)].map(|(key, expected)| Change::Delete { key: key.into(), expected });
    while !store.write(&deletes).unwrap() {
        thread::sleep(std::time::Duration::from_millis(100));
    }
    // Had the server's own limit ended those two, it would have ended this older one.
    wait(application.commit_transaction());
    assert_eq!(store.tally(" ".."~").unwrap().documents, 0);
}

#[test]
#[ignore = "needs MongoDB"]
fn four_processes_lose_nothing_when_one_and_the_primary_are_killed() {
    crate::failover::serve_if_member();
    let rig = Rig::new();
    let member = |verb: &str, host: &str| {
        let port = host.rsplit_once(':').unwrap().1;
        assert!(Command::new(variable("_MEMBER")).args([verb, port]).status().unwrap().success());
    };
    let mut killed = String::new();
    let failed = crate::failover::run(&rig.url, || {
        killed = rig.primary();
        member("kill", &killed);
        assert_ne!(rig.primary(), killed);
    });
    println!("{failed} calls failed, all as retryable");
    member("start", &killed);
}
