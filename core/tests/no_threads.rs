//! An engine in memory and a worker that drains start no thread. One test, since all threads are counted.

#![cfg(target_os = "linux")]

use std::time::Duration;

use leaseq::worker::{Failure, Job, Worker};
use leaseq::{Engine, ManualClock, QueueSpec};

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn paused_time_passes_only_for_what_the_handlers_wait() {
    let (before, clock, hour) = (threads(), ManualClock::new(), Duration::from_secs(3600));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let engine =
            Engine::options().clock(clock.clone()).segment_bytes(4096).open_in_memory().unwrap();
        let spec = QueueSpec::new("jobs").max_attempts(2).dead_letter_to("failed");
        let jobs = engine.declare_async(spec).await.unwrap();
        let failed = engine.declare_async(QueueSpec::new("failed")).await.unwrap();
        // Each is larger than a segment, so its enqueue has to make room.
        for _ in 0..8 {
            jobs.enqueue_async(vec![7; 10_000]).await.unwrap();
        }
        let handle = async |job: Job| -> Result<(), Failure> {
            tokio::time::sleep(hour).await;
            assert_eq!(job.is_last_attempt(), job.attempt() == 2);
            Err("no".into())
        };
        let (began, worker) = (tokio::time::Instant::now(), || Worker::new(engine.clone(), "jobs"));
        let drain = || tokio::time::timeout(3 * hour, worker().concurrency(4).drain_async(handle));
        assert_eq!(drain().await.unwrap().unwrap().retried, 8);
        clock.advance(hour);
        assert_eq!(drain().await.unwrap().unwrap().dead_lettered, 8);
        assert_eq!(failed.stats_async().await.unwrap().ready, 8);
        engine.sync_async().await.unwrap();
        assert_eq!(Worker::new(engine.clone(), "failed").drain(|_| Ok(())).unwrap().succeeded, 8);
        engine.close_async().await.unwrap();
        assert_eq!(began.elapsed(), 4 * hour);
    });
    assert_eq!(threads(), before);
}
