use std::path::Path;
use std::sync::Barrier;
use std::time::Duration;
use std::{fs, thread};

use leaseq::conformance::{Suite, check_documents};
use leaseq::{DocumentQueue, ErrorKind, ManualClock, Message, QueueSpec, QueueStore, Receive};
use leaseq_io::sqlite::SqliteStore;
use rusqlite::Connection;
use tempfile::{TempDir, tempdir};

use crate::{failover, first_format};

/// A database with the queue `jobs`, and the application's connection to it.
pub(crate) fn shop() -> (TempDir, DocumentQueue<SqliteStore>, Connection) {
    let dir = tempdir().unwrap();
    let path = dir.path().join("db");
    let queues = DocumentQueue::new(SqliteStore::open(&path).unwrap());
    queues.declare(QueueSpec::new("jobs")).unwrap();
    (dir, queues, Connection::open(path).unwrap())
}

fn refusal(path: impl AsRef<Path>) -> ErrorKind {
    SqliteStore::open(path).unwrap_err().kind()
}

#[test]
fn it_keeps_the_contract_of_a_document_store() {
    let dir = tempdir().unwrap();
    check_documents(&SqliteStore::open(dir.path().join("db")).unwrap()).assert_passed();
}

#[test]
fn its_queues_conform_and_leave_no_body_behind() {
    let (_dir, queues, database) = shop();
    let clock = ManualClock::new();
    Suite::new(&queues.clock(clock.clone()), &clock).run().assert_passed();
    let strays =
        "SELECT count(*) - (SELECT count(body_id) FROM leaseq_documents) FROM leaseq_bodies";
    assert_eq!(database.query_row(strays, [], |row| row.get(0)), Ok(0));
}

#[test]
fn processes_share_a_queue_while_one_is_killed() {
    failover::serve_if_member();
    let dir = tempdir().unwrap();
    let url = format!("sqlite:{}", dir.path().join("db").display());
    failover::run(&url, || {});
}

#[test]
fn many_can_create_the_store_at_once() {
    for _ in 0..5 {
        let (dir, barrier) = (tempdir().unwrap(), Barrier::new(8));
        let path = dir.path().join("db");
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    barrier.wait();
                    SqliteStore::open(&path).unwrap();
                });
            }
        });
        let count = "SELECT count(*) FROM leaseq_store";
        assert_eq!(Connection::open(path).unwrap().query_row(count, [], |row| row.get(0)), Ok(1));
    }
}

#[test]
fn the_first_format_opens_and_is_still_what_is_written() {
    let dir = tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| dir.path().join(name));
    Connection::open(&old).unwrap().execute_batch(include_str!("format-1.sql")).unwrap();
    first_format::fill(&DocumentQueue::new(SqliteStore::open(&new).unwrap()));
    let [old, new] = [old, new].map(|path| {
        first_format::check(&DocumentQueue::new(SqliteStore::open(&path).unwrap()));
        let schema = "SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema";
        Connection::open(path).unwrap().query_row(schema, [], |row| row.get::<_, String>(0))
    });
    assert_eq!(old.unwrap(), new.unwrap());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("db");
    let newer = "CREATE TABLE leaseq_store (format); INSERT INTO leaseq_store VALUES (2)";
    Connection::open(&path).unwrap().execute_batch(newer).unwrap();
    let before = fs::read(&path).unwrap();
    let error = SqliteStore::open(&path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NewerFormat);
    assert!(error.to_string().contains("format 2, and this leaseq knows 1"), "{error}");
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
fn what_is_no_database_file_is_refused() {
    let dir = tempdir().unwrap();
    let letter = dir.path().join("letter");
    fs::write(&letter, "Dear reader".repeat(50)).unwrap();
    assert_eq!(refusal(&letter), ErrorKind::Invalid);
    assert_eq!(fs::read_to_string(letter).unwrap(), "Dear reader".repeat(50));
    assert_eq!(refusal(dir.path().join("missing/db")), ErrorKind::Io);
    assert_eq!([refusal(":memory:"), refusal(""), refusal("a\0b")], [ErrorKind::Invalid; 3]);
}

#[test]
fn a_lost_body_is_damage() {
    let (_dir, queues, database) = shop();
    queues.enqueue("jobs", Message::new("a")).unwrap();
    database.execute_batch("DELETE FROM leaseq_bodies").unwrap();
    assert_eq!(queues.receive("jobs", Receive::up_to(1)).unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn another_writer_makes_changes_retryable_and_lets_reads_pass() {
    let (_dir, queues, database) = shop();
    let hasty = DocumentQueue::new(queues.store().clone().busy_timeout(Duration::from_millis(10)));
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let error = hasty.enqueue("jobs", Message::new("a")).unwrap_err();
    assert_eq!((error.kind(), error.is_outcome_unknown()), (ErrorKind::Unavailable, false));
    assert!(hasty.receive("jobs", Receive::up_to(1)).unwrap().is_empty());
    database.execute_batch("COMMIT").unwrap();
    hasty.enqueue("jobs", Message::new("a")).unwrap();
    assert_eq!(hasty.stats("jobs").unwrap().ready, 1);
}

#[test]
fn opening_makes_what_the_log_holds_durable() {
    let (dir, queues, _database) = shop();
    queues.enqueue("jobs", Message::new("only in the log")).unwrap();
    let path = dir.path().join("db");
    // SQLite syncs the log before it copies anything from there.
    let before = fs::metadata(&path).unwrap().len();
    SqliteStore::open(&path).unwrap();
    assert!(fs::metadata(&path).unwrap().len() > before);
}
