//! The backup of a running engine.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use leaseq::internal::{BackupWriter, Chunk, Snapshot};
use leaseq::{Engine, ErrorKind, QueueSpec};

use crate::site::{COUNT, Site, contents, numbers, payload};

#[test]
fn backup_under_load_has_each_confirmed_message_in_exactly_one_queue() {
    const MESSAGES: u64 = 2000;
    let site = Site::empty();
    let engine = site.open(16 << 10);
    let (jobs, done) =
        (engine.queue("jobs").unwrap(), engine.declare(QueueSpec::new("done")).unwrap());
    let (churn, confirmed) = (engine.declare(QueueSpec::new("churn")).unwrap(), AtomicU64::new(0));
    thread::scope(|scope| {
        let producer = scope.spawn(|| {
            for number in 0..MESSAGES {
                jobs.enqueue(payload(number)).unwrap();
                confirmed.store(number + 1, SeqCst);
                // Garbage, so that compaction moves the rest about.
                churn.enqueue(&[0; 2000]).unwrap();
                churn.ack(churn.receive().unwrap().receipt()).unwrap();
            }
        });
        scope.spawn(|| {
            for _ in 0..MESSAGES {
                let (lease, mut step) = (jobs.receive().unwrap(), engine.transaction());
                step.ack(&jobs, lease.receipt()).enqueue(&done, lease.payload().clone());
                step.commit().unwrap();
            }
        });
        for round in 0.. {
            let is_last = producer.is_finished();
            let (before, to) = (confirmed.load(SeqCst), site.copy.join(round.to_string()));
            engine.backup(&to, |_| {}).unwrap();
            let copy = Engine::open(&to).unwrap();
            let held = [numbers(&copy, "done"), numbers(&copy, "jobs")].concat();
            assert!(held.len() as u64 >= before && held.iter().copied().eq(0..held.len() as u64));
            assert_eq!(copy.open_report().torn_bytes, 0);
            if is_last {
                break;
            }
        }
    });
}

#[test]
fn snapshot_outlives_its_segments_and_its_engine() {
    let site = Site::filled();
    let engine = site.open(4096);
    let (mut snapshot, jobs) = (Snapshot::of(&engine).unwrap(), engine.queue("jobs").unwrap());
    jobs.purge().unwrap();
    let began = Instant::now();
    while site.segment(5).exists() {
        assert!(began.elapsed() < Duration::from_secs(30), "no segment was deleted");
        jobs.enqueue(payload(0)).and(jobs.purge()).unwrap();
        thread::sleep(Duration::from_millis(1));
    }
    engine.close().unwrap();

    let mut writer = BackupWriter::create(&site.copy, snapshot.remaining_bytes()).unwrap();
    while let Some(chunk) = block_on(snapshot.next_async()) {
        writer.write(&chunk.file, &chunk.bytes).unwrap();
    }
    writer.finish(|_| {}).unwrap();
    assert_eq!(numbers(&Engine::open(&site.copy).unwrap(), "jobs"), Vec::from_iter(0..COUNT));
}

#[test]
fn engine_that_has_stored_nothing_has_a_backup() {
    let site = Site::empty();
    block_on(Engine::open(&site.data).unwrap().backup_async(&site.copy, |_| {})).unwrap();
    assert!(Engine::open(&site.copy).unwrap().queues().unwrap().is_empty());
}

#[test]
fn backup_that_is_cut_off_anywhere_does_not_open() {
    let site = Site::filled();
    let mut snapshot = Snapshot::of(&site.open(4096)).unwrap();
    let mut writer = BackupWriter::create(&site.copy, 0).unwrap();
    loop {
        let crashed = tempfile::tempdir().unwrap();
        for (path, bytes) in contents(&site.copy) {
            fs::write(crashed.path().join(path.file_name().unwrap()), bytes).unwrap();
        }
        assert_eq!(Engine::open(crashed.path()).unwrap_err().kind(), ErrorKind::Damaged);
        let Some(chunk) = snapshot.next() else { break };
        writer.write(&chunk.file, &chunk.bytes).unwrap();
    }
    drop(writer);
    assert!(!site.copy.exists());
}

#[test]
fn backup_that_lacks_any_chunk_is_not_finished() {
    let site = Site::filled();
    let chunks: Vec<Chunk> = Snapshot::of(&site.open(4096)).unwrap().collect();
    for lost in 0..chunks.len() {
        let mut writer = BackupWriter::create(&site.copy, 0).unwrap();
        for chunk in chunks[..lost].iter().chain(&chunks[lost + 1..]) {
            writer.write(&chunk.file, &chunk.bytes).unwrap();
        }
        assert_eq!(writer.finish(|_| {}).unwrap_err().kind(), ErrorKind::Damaged);
    }
}

#[test]
fn writer_takes_only_leaseqs_own_files_in_order() {
    let site = Site::empty();
    let mut writer = BackupWriter::create(&site.copy, 0).unwrap();
    writer.write("leaseq-000000000002.log", b"a").unwrap();
    let outside = site.data.to_str().unwrap();
    let names = ["", "..", "../data", outside, "leaseq-3.log", "leaseq-000000000001.log"];
    for name in names.into_iter().chain(["leaseq.mark/", "./leaseq.mark", "leaseq.mark.copy"]) {
        assert_eq!(writer.write(name, b"a").unwrap_err().kind(), ErrorKind::Invalid, "{name}");
    }
    assert!(contents(&site.copy).len() == 2 && !site.data.exists());
    assert!(writer.write("leaseq.mark", &[0; 1 << 20]).is_err());
}
