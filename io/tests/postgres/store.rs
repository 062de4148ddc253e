use std::sync::Barrier;
use std::thread;

use leaseq::conformance::{Suite, check_documents};
use leaseq::{DocumentQueue, ErrorKind, ManualClock, Message, QueueStore, Receive};
use leaseq_io::postgres::PostgresStore;

use crate::{Schema, eventually, first_format};

#[test]
#[ignore = "needs a server"]
fn it_keeps_the_contract_of_a_document_store() {
    let schema = Schema::new();
    check_documents(&schema.store()).assert_passed();
}

#[test]
#[ignore = "needs a server"]
fn its_queues_conform() {
    let (schema, clock) = (Schema::new(), ManualClock::new());
    Suite::new(&schema.queues().clock(clock.clone()), &clock).run().assert_passed();
}

#[test]
#[ignore = "needs a server"]
fn many_can_create_or_migrate_the_store_at_once() {
    let (old, new, barrier) = (Schema::new(), Schema::new(), Barrier::new(8));
    old.connect().batch_execute(include_str!("format-1.sql")).unwrap();
    for schema in [&old, &new] {
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    barrier.wait();
                    schema.store();
                });
            }
        });
        assert_eq!(schema.count("SELECT sum(format) FROM leaseq_store"), 2);
    }
    first_format::check(&DocumentQueue::new(old.store()));
}

#[test]
#[ignore = "needs a server"]
fn the_first_format_opens_as_a_new_store_does() {
    let (old, new) = (Schema::new(), Schema::new());
    old.connect().batch_execute(include_str!("format-1.sql")).unwrap();
    first_format::fill(&DocumentQueue::new(new.store()));
    for schema in [old, new] {
        first_format::check(&DocumentQueue::new(schema.store()));
    }
}

#[test]
#[ignore = "needs a server"]
fn the_second_format_opens_as_a_new_store_does() {
    let (old, new) = (Schema::new(), Schema::new());
    old.connect().batch_execute(include_str!("format-2.sql")).unwrap();
    crate::second_format::fill(&DocumentQueue::new(new.store()).clock(ManualClock::new()));
    for schema in [new, old] {
        let clock = ManualClock::new();
        crate::second_format::check(
            &DocumentQueue::new(schema.store()).clock(clock.clone()),
            &clock,
        );
    }
}

#[test]
#[ignore = "needs a server"]
fn a_newer_format_is_refused_untouched() {
    let schema = Schema::new();
    let newer = "CREATE TABLE leaseq_store AS SELECT 3 AS format";
    schema.connect().batch_execute(newer).unwrap();
    let error = PostgresStore::connect(&schema.url()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NewerFormat);
    assert!(error.to_string().contains("format 3, and this leaseq knows 2"), "{error}");
    assert_eq!(schema.count("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema"), 1);
}

#[test]
#[ignore = "needs a server"]
fn a_receive_passes_over_a_locked_message() {
    let schema = Schema::new();
    let (queues, mut client) = (schema.queues(), schema.connect());
    queues.enqueue_batch("jobs", &["a", "b"].map(Message::new)).unwrap();
    let mut transaction = client.transaction().unwrap();
    let lock = "SELECT FROM leaseq_documents WHERE body = 'a' FOR UPDATE";
    assert_eq!(transaction.execute(lock, &[]).unwrap(), 1);
    assert_eq!(queues.receive("jobs", Receive::up_to(1)).unwrap()[0].payload(), "b");
    transaction.rollback().unwrap();
    assert_eq!(queues.receive("jobs", Receive::up_to(1)).unwrap()[0].payload(), "a");
}

/// The statements are planned while the statistics say that the table is all but empty.
#[test]
#[ignore = "needs a server"]
fn stale_statistics_do_not_make_a_cycle_read_the_backlog() {
    const BACKLOG: usize = 5000;
    let schema = Schema::new();
    let queues = schema.queues();
    let freeze =
        "ALTER TABLE leaseq_documents SET (autovacuum_enabled = off); ANALYZE leaseq_documents";
    schema.connect().batch_execute(freeze).unwrap();
    let cycles = || {
        for _ in 0..10 {
            let keyed = Message::new("a").group("g").dedupe_key("k");
            queues
                .enqueue_batch("jobs", &[keyed.priority(1), Message::new("b").priority(1)])
                .unwrap();
            let leases = queues.receive("jobs", Receive::up_to(2)).unwrap();
            assert!(
                queues
                    .extend("jobs", leases[0].receipt(), std::time::Duration::from_secs(9))
                    .unwrap()
            );
            assert!(leases.iter().all(|lease| queues.ack("jobs", lease.receipt()).unwrap()));
        }
    };
    cycles();
    queues.enqueue_batch("jobs", &vec![Message::new("backlog"); BACKLOG]).unwrap();
    cycles();
    // A session reports its counts at its end.
    drop(queues);
    schema.wait_for_sessions(0, "true");
    let rows_read = schema.count(
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables \
         WHERE relid = 'leaseq_documents'::regclass",
    );
    assert!((1..BACKLOG as i64).contains(&rows_read), "{rows_read} rows were read");
}

#[test]
#[ignore = "needs a server"]
fn it_vacuums_after_many_changes_and_not_after_few() {
    let schema = Schema::new();
    let queues = schema.queues();
    let by_hand = "ALTER TABLE leaseq_documents SET (autovacuum_enabled = off)";
    schema.connect().batch_execute(by_hand).unwrap();
    let vacuums = || schema.count("SELECT pg_stat_get_vacuum_count('leaseq_documents'::regclass)");
    let send = || queues.enqueue_batch("jobs", &vec![Message::new("a"); 6000]).unwrap();
    send();
    assert_eq!(vacuums(), 0);
    send();
    eventually("it vacuumed", || vacuums() == 1);
}
