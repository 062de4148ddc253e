//! A payments service on tokio, which may be killed at any moment.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use leaseq::worker::{Backoff, Failure, Job, Worker};
use leaseq::{Engine, Message, Queue, QueueSpec};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::{DECLINED, ORDERS};

const DAY: Duration = Duration::from_secs(24 * 3600);

pub(crate) async fn run(directory: &Path) -> Result<(), Box<dyn Error>> {
    // The handlers died with the last process, so there is no need to wait for their leases.
    let engine =
        Engine::options().release_leases(true).open_async(directory.join("queues")).await?;
    let receipts = engine.declare_async(QueueSpec::new("receipts")).await?;
    engine.declare_async(QueueSpec::new("declined")).await?;
    let orders = QueueSpec::new("orders").dedupe_window(DAY).dead_letter_to("declined");
    let orders = engine.declare_async(orders).await?;

    // The shop cannot know what arrived before a crash, so it sends everything again, and every tenth order twice.
    let numbers = (1..=ORDERS + DECLINED).chain((10..=ORDERS).step_by(10));
    orders.enqueue_batch_async(numbers.map(order)).await?;

    let (before, gateway) = (receipts.stats_async().await?.ready, directory.join("gateway"));
    let backoff = Backoff::exponential(Duration::from_millis(2), Duration::from_millis(50));
    let worker =
        Worker::new(engine.clone(), "orders").concurrency(16).backoff(backoff).until_empty(true);
    let summary = worker.run_async(|job| pay(job, &engine, &receipts, &gateway)).await?;

    println!("the last run: {summary:?}");
    assert_eq!(
        (summary.succeeded, summary.lost),
        (receipts.stats_async().await?.ready - before, 0)
    );
    Ok(engine.close_async().await?)
}

fn order(number: u64) -> Message<'static> {
    Message::owned(number.to_string())
        // A resent order is not stored again, until a day after the first has left the queue.
        .dedupe_key(format!("order-{number}"))
        // One customer's orders are charged one at a time, and in order.
        .group(format!("customer-{}", number % 100))
}

async fn pay(job: Job, engine: &Engine, receipts: &Queue, gateway: &Path) -> Result<(), Failure> {
    let number = str::from_utf8(job.payload())?;
    // No transaction covers the gateway, so this call may be repeated. Its idempotency key comes from the order, and
    // not from the message or the attempt, so that every repeat has the same.
    let charging = charge(gateway, format!("order-{number}"), number);
    let answer = tokio::time::timeout(Duration::from_secs(10), charging).await??;
    match answer.as_str() {
        "charged" => {}
        "declined" => return Err(Failure::permanent("card declined")),
        other => return Err(format!("the gateway answered {other:?}").into()),
    }
    // The receipt and the ack are stored together, or not at all.
    let mut step = engine.transaction();
    step.enqueue(receipts, number);
    job.commit_async(step).await?;
    Ok(())
}

async fn charge(gateway: &Path, idempotency_key: String, number: &str) -> std::io::Result<String> {
    let (mut connection, mut answer) = (UnixStream::connect(gateway).await?, String::new());
    connection.write_all(format!("{idempotency_key} {number}\n").as_bytes()).await?;
    connection.read_to_string(&mut answer).await.map(|_| answer)
}
