//! A service with many customers: a noisy one, an outside API with a rate limit, and a nightly job.
//!
//! It runs on a manual clock, so that the night takes no real time, and it checks its own results.

use std::iter::repeat_n;
use std::time::Duration;

use leaseq::{Engine, ManualClock, Message, QueueSpec, Receive, Result, Schedule, When};

const SECOND: Duration = Duration::from_secs(1);

fn noisy_customer(engine: &Engine) -> Result<()> {
    let exports = engine.declare(QueueSpec::new("exports").max_leased_per_tenant(2))?;
    exports.enqueue_batch(repeat_n(Message::new("export").tenant("noisy"), 10_000))?;
    exports.enqueue(Message::new("export").tenant("quiet"))?;

    // The quiet customer is second, and the noisy one gets two of the eight workers.
    let running = exports.receive_batch(Receive::up_to(8))?;
    let served: Vec<&str> = running.iter().filter_map(|lease| lease.tenant()).collect();
    assert_eq!(served, ["noisy", "quiet", "noisy"]);
    println!("served  {served:?}; {} wait at their tenant's limit", exports.stats()?.held_back);
    Ok(())
}

fn rate_limited_api(engine: &Engine, clock: &ManualClock) -> Result<()> {
    let calls = engine.declare(QueueSpec::new("calls").rate_limit(10, SECOND))?;
    calls.enqueue_batch(repeat_n("GET /prices", 100))?;

    // One burst of ten, and then one call each 100 ms, however many workers ask.
    let mut made = Vec::new();
    for _ in 0..5 {
        let leases = calls.receive_batch(Receive::up_to(100))?;
        made.push(calls.ack_batch(leases.iter().map(|lease| lease.receipt()))?);
        clock.advance(SECOND / 10);
    }
    assert_eq!(made, [10, 1, 1, 1, 1]);
    println!("called  {made:?} in steps of 100 ms");
    Ok(())
}

fn nightly_job(engine: &Engine, clock: &ManualClock) -> Result<()> {
    let reports = engine.declare(QueueSpec::new("reports"))?;
    let nightly =
        Schedule::new("nightly", When::cron("30 2 * * *"), "reports", "send the invoices");
    engine.schedule(nightly.zone("Europe/Berlin"))?;
    assert!(reports.try_receive()?.is_none());

    clock.advance(24 * 60 * 60 * SECOND);
    let job = reports.receive()?;
    assert_eq!(job.header(Schedule::NAME_HEADER), Some(&b"nightly"[..]));
    println!("ticked  {:?} at 02:30 in Berlin", String::from_utf8_lossy(job.payload()));
    reports.ack(job.receipt()).map(drop)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (dir, clock) = (tempfile::tempdir()?, ManualClock::new());
    let engine = Engine::options().clock(clock.clone()).open(dir.path())?;
    noisy_customer(&engine)?;
    rate_limited_api(&engine, &clock)?;
    nightly_job(&engine, &clock)?;
    Ok(engine.close()?)
}
