//! Through PgBouncer.

use std::env;
use std::time::Duration;

use leaseq::conformance::{Suite, check_documents};
use leaseq::{DocumentQueue, ErrorKind, ManualClock, Message, QueueSpec, QueueStore, Receive};
use leaseq_io::postgres::PostgresStore;
use postgres::{Client, NoTls, SimpleQueryMessage};

fn url(mode: &str) -> String {
    let [server, port] = ["LEASEQ_TEST_POSTGRES", "LEASEQ_TEST_POSTGRES_POOLER"]
        .map(|name| env::var(name).expect("run .ci/postgres"));
    format!("{}:{port}/{mode}?sslmode=disable", server.rsplit_once(':').unwrap().0)
}

#[test]
#[ignore = "needs a server"]
fn in_transaction_mode_it_conforms_and_leaves_nothing_in_the_shared_session() {
    // PgBouncer itself gives each client its name back, but only if it has one.
    let mut neighbour =
        Client::connect(&(url("transaction") + "&application_name=neighbour"), NoTls).unwrap();
    neighbour
        .batch_execute(
            "SET default_transaction_isolation = serializable; SET synchronous_commit = off",
        )
        .unwrap();
    let mut session = || {
        let sql = "SELECT name || '=' || setting FROM pg_settings WHERE source = 'session' \
            UNION SELECT name FROM pg_prepared_statements UNION SELECT pg_listening_channels() \
            UNION SELECT locktype FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory' ORDER BY 1";
        let rows = neighbour.simple_query(sql).unwrap().into_iter();
        Vec::from_iter(rows.filter_map(|it| {
            if let SimpleQueryMessage::Row(row) = it { row.get(0).map(String::from) } else { None }
        }))
    };
    let before = session();
    assert!(before.contains(&"synchronous_commit=off".into()), "{before:?}");

    let (store, clock) = (PostgresStore::connect(&url("transaction")).unwrap(), ManualClock::new());
    check_documents(&store).assert_passed();
    Suite::new(&DocumentQueue::new(store.clone()).clock(clock.clone()), &clock)
        .only("leases::")
        .run()
        .assert_passed();
    let [sender, receiver] = [(); 2].map(|()| DocumentQueue::new(store.clone()));
    sender.declare(QueueSpec::new("jobs")).unwrap();
    assert!(
        receiver
            .receive("jobs", Receive::up_to(1).wait(Duration::from_millis(300)))
            .unwrap()
            .is_empty()
    );
    sender.enqueue("jobs", Message::new("a")).unwrap();
    assert_eq!(
        receiver.receive("jobs", Receive::up_to(1).wait(Duration::from_secs(30))).unwrap().len(),
        1
    );
    assert_eq!(session(), before);
}

#[test]
#[ignore = "needs a server"]
fn in_session_mode_it_works_and_a_wrong_password_is_invalid() {
    check_documents(&PostgresStore::connect(&url("session")).unwrap()).assert_passed();
    let error = PostgresStore::connect(&url("session").replace('@', "x@")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
}
