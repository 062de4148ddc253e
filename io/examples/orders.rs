//! Books each order exactly once in SQLite, though orders are sent twice and handlers fail.
//!
//! `cargo run -p leaseq-io --features sqlite --example orders`

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use leaseq::worker::{Backoff, Failure, Job, Worker};
use leaseq::{Engine, Message, QueueSpec};
use leaseq_io::sqlite::inbox;
use rusqlite::Connection;

const ORDERS: u64 = 100;

#[derive(Default)]
struct Counts {
    failed_before_commit: AtomicU64,
    failed_after_commit: AtomicU64,
    skipped: AtomicU64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("shop.db");
    let database = Connection::open(&path)?;
    // No unique index: only the inbox stands between a redelivery and a second booking.
    database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE bookings (id INTEGER)")?;
    inbox::migrate(&database)?;

    let engine = Engine::open(directory.path().join("queues"))?;
    let orders = engine.declare(QueueSpec::new("orders"))?;
    // The shop sends every tenth order twice.
    let sent = (1..=ORDERS).chain((10..=ORDERS).step_by(10));
    let sent = orders.enqueue_batch(sent.map(|id| Message::owned(id.to_string())))?.len();

    let counts = Arc::new(Counts::default());
    let shared = counts.clone();
    let backoff = Backoff::exponential(Duration::from_millis(5), Duration::from_millis(50));
    let worker = Worker::new(engine, "orders").concurrency(4).backoff(backoff).until_empty(true);
    let summary = worker.run(move |job| book(&path, &job, &shared))?;

    let Counts { failed_before_commit, failed_after_commit, skipped } = &*counts;
    let [before, after, skipped] =
        [failed_before_commit, failed_after_commit, skipped].map(|count| count.load(SeqCst));
    println!("{sent} messages for {ORDERS} orders, and {} redeliveries", summary.retried);
    println!("{before} handlers failed before their commit, and {after} after it");
    println!("{skipped} deliveries found their work done");

    let mut query = database.prepare("SELECT id FROM bookings ORDER BY id")?;
    let booked = query.query_map([], |row| row.get(0))?.collect::<Result<Vec<u64>, _>>()?;
    assert_eq!(booked, Vec::from_iter(1..=ORDERS));
    assert_eq!(summary.succeeded, sent as u64);
    assert!(before > 0 && after > 0 && skipped >= after);
    println!("each order was booked exactly once");
    Ok(())
}

/// An error has the message delivered again, and `Ok` acknowledges it.
fn book(path: &Path, job: &Job, counts: &Counts) -> Result<(), Failure> {
    let text = str::from_utf8(job.payload())?;
    let id: u64 = text.parse()?;
    let mut database = Connection::open(path)?;
    let transaction = database.transaction()?;
    if !inbox::claim(&transaction, "bookkeeping", "/shop", text)? {
        counts.skipped.fetch_add(1, SeqCst);
        return Ok(());
    }
    transaction.execute("INSERT INTO bookings VALUES (?1)", [id])?;
    if id.is_multiple_of(3) && job.attempt() == 1 {
        // The booking and the claim are rolled back, so the next attempt makes both.
        counts.failed_before_commit.fetch_add(1, SeqCst);
        return Err("the handler failed before its commit".into());
    }
    transaction.commit()?;
    if id.is_multiple_of(4) {
        // Both have lasted, so the next attempt only acknowledges.
        counts.failed_after_commit.fetch_add(1, SeqCst);
        return Err("the handler failed after its commit".into());
    }
    Ok(())
}
