//! `AsyncStore`, over an engine's own twins and over the pool.

mod wrapped;

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use futures_lite::future::{block_on, poll_once};
use leaseq::{AsyncStore, ErrorKind, Message, Nack, Page, QueueSpec, QueueStore, Receive};
use wrapped::Bench;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

fn bench() -> Bench {
    let bench = Bench::new();
    bench.engine.declare(QueueSpec::new("jobs")).unwrap();
    bench
}

fn for_ever() -> Receive {
    Receive::up_to(10).wait(Duration::MAX)
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A store on the pool that reports what each receive got, and holds it until `gate` is passed.
fn gated(bench: &Bench, gate: Arc<Barrier>) -> (AsyncStore, Receiver<usize>) {
    let (mut store, (report, reports)) = (bench.wrapped(), mpsc::channel());
    store.receive = Box::new(move |engine, queue, request| {
        let leases = engine.receive(queue, request)?;
        report.send(leases.len()).unwrap();
        gate.wait();
        Ok(leases)
    });
    (AsyncStore::new(store), reports)
}

async fn use_every_call(store: AsyncStore) -> leaseq::Result<()> {
    store.declare(QueueSpec::new("q")).await?;
    let first = store.enqueue("q", Message::new("a").header("h", "v")).await?;
    assert_eq!(store.enqueue_batch("q", ["b", "c", "d", "e", "f"]).await?.len(), 5);
    let leases = store.receive("q", Receive::up_to(6)).await?;
    assert_eq!((leases[0].id(), leases[0].header("h")), (first.id(), Some(&b"v"[..])));

    assert!(store.extend("q", leases[0].receipt(), PATIENCE).await?);
    assert!(store.ack("q", leases[0].receipt()).await?);
    assert_eq!(store.ack_batch("q", [leases[0].receipt(), leases[1].receipt()]).await?, 1);
    assert!(store.release("q", leases[2].receipt()).await?);
    for lease in &leases[3..] {
        assert!(store.nack("q", lease.receipt(), Nack::DeadLetter("no".into())).await?);
    }
    assert_eq!(store.dead_letters("q", Page::first(2)).await?.len(), 2);
    assert!(store.redrive("q", leases[3].id()).await?);
    assert_eq!(store.redrive_all("q").await?, 2);
    assert_eq!(store.stats("q").await?.ready, 4);
    assert_eq!(store.purge("q").await?, 4);

    assert_eq!(store.stats("other").await.unwrap_err().kind(), ErrorKind::NoQueue);
    let endless = store.enqueue_batch("q", std::iter::repeat(Vec::new())).await;
    assert_eq!(endless.unwrap_err().kind(), ErrorKind::TooLarge);
    Ok(())
}

#[test]
fn every_call_works_on_both_paths_and_can_be_spawned() {
    let bench = bench();
    for store in [AsyncStore::new(bench.engine.clone()), AsyncStore::new(bench.wrapped())] {
        let future = use_every_call(store);
        std::thread::spawn(|| block_on(future)).join().unwrap().unwrap();
    }
}

#[test]
fn engine_behind_any_pointer_answers_without_the_pool() {
    let bench = bench();
    let shared: Arc<dyn QueueStore> = Arc::new(Box::new(bench.engine.clone()));
    let store = AsyncStore::new(shared);
    for _ in 0..100 {
        assert!(block_on(poll_once(store.enqueue("jobs", "a"))).is_some());
        assert_eq!(
            block_on(poll_once(store.receive("jobs", for_ever()))).unwrap().unwrap().len(),
            1
        );
    }
}

#[test]
fn dropped_receive_on_an_engine_takes_nothing() {
    let bench = bench();
    let store = AsyncStore::new(bench.engine.clone());
    let mut receive = Box::pin(store.receive("jobs", for_ever()));
    assert!(block_on(poll_once(&mut receive)).is_none());
    bench.engine.enqueue("jobs", "a".into()).unwrap();
    drop(receive);
    assert_eq!(bench.engine.receive("jobs", Receive::up_to(1)).unwrap()[0].attempt(), 1);
}

#[test]
fn leases_of_a_dropped_receive_come_back_with_their_attempts_unspent() {
    for is_dropped_in_the_call in [true, false] {
        let (bench, gate) = (bench(), Arc::new(Barrier::new(2)));
        let (store, reports) = gated(&bench, gate.clone());
        bench.engine.enqueue_batch("jobs", &["a".into(), "b".into()]).unwrap();

        let mut receive = Box::pin(store.receive("jobs", for_ever()));
        assert!(block_on(poll_once(&mut receive)).is_none(), "the executor was not blocked");
        assert_eq!(reports.recv_timeout(PATIENCE), Ok(2));
        if is_dropped_in_the_call {
            drop(receive);
            gate.wait();
        } else {
            gate.wait();
            // Lets the answer reach the future, which is never polled for it.
            std::thread::sleep(Duration::from_millis(20));
            drop(receive);
        }

        eventually("released", || bench.engine.stats("jobs").unwrap().ready == 2);
        let again = bench.engine.receive("jobs", Receive::up_to(2)).unwrap();
        assert_eq!(again.iter().map(|lease| lease.attempt()).collect::<Vec<_>>(), [1, 1]);
    }
}

#[test]
fn dropped_endless_receive_lets_go_of_its_thread_and_the_store() {
    let bench = bench();
    let (mut store, (report, reports)) = (bench.wrapped(), mpsc::channel());
    store.receive = Box::new(move |engine, queue, request| {
        report.send(()).unwrap();
        engine.receive(queue, request)
    });
    let store = Arc::new(store);
    let asynchronous = AsyncStore::new(store.clone());
    let mut receive = Box::pin(asynchronous.receive("jobs", for_ever()));
    assert!(block_on(poll_once(&mut receive)).is_none());
    reports.recv_timeout(PATIENCE).unwrap();
    drop(receive);
    drop(asynchronous);
    eventually("let go", || Arc::strong_count(&store) == 1);
}

#[test]
fn wait_on_the_pool_outlasts_a_turn_and_ends_with_a_message_or_its_time() {
    let bench = bench();
    let (store, reports) = gated(&bench, Arc::new(Barrier::new(1)));
    std::thread::scope(|scope| {
        let receiving = scope.spawn(|| block_on(store.receive("jobs", for_ever())));
        assert_eq!(reports.recv_timeout(PATIENCE), Ok(0));
        bench.engine.enqueue("jobs", "late".into()).unwrap();
        assert_eq!(receiving.join().unwrap().unwrap()[0].payload(), "late");
    });
    let brief = Receive::up_to(1).wait(Duration::from_millis(10));
    assert!(block_on(store.receive("jobs", brief)).unwrap().is_empty());
}
