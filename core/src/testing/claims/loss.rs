//! What claims do about records that are not on disk yet, and what compaction does with them.

use std::fs;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};

use super::{add_garbage, open, options};
use crate::internal::Pipeline;
use crate::{Durability, Engine, ErrorKind, ManualClock, QueueSpec, Receive, Transaction};

fn claiming<'a>(engine: &Engine, id: &str) -> Transaction<'a> {
    let mut step = engine.transaction();
    step.claim("c", "s", id);
    step
}

/// Copies the files whose names end in `suffix`, as they are now.
fn copy(from: &Path, to: &Path, suffix: &str) {
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if file.file_name().to_string_lossy().ends_with(suffix) {
            fs::copy(file.path(), to.join(file.file_name())).unwrap();
        }
    }
}

/// Replaces each `text` in a directory's files with `new`, and counts them.
fn replace(directory: &Path, text: &str, new: &str) -> usize {
    let mut count = 0;
    for path in fs::read_dir(directory).unwrap().map(|file| file.unwrap().path()) {
        let mut bytes = fs::read(&path).unwrap();
        for at in 0..bytes.len() {
            if bytes[at..].starts_with(text.as_bytes()) {
                bytes[at..at + new.len()].copy_from_slice(new.as_bytes());
                count += 1;
            }
        }
        fs::write(path, bytes).unwrap();
    }
    count
}

#[test]
fn nobody_is_told_of_a_claim_before_its_sync() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&options(Durability::Disk), directory.path());
    let mut pipeline = Pipeline::new(&engine);
    block_on(async {
        let mut first = pin!(claiming(&engine, "7").commit_async());
        let mut second = pin!(claiming(&engine, "7").commit_async());
        let mut pipelined = pin!(pipeline.commit(claiming(&engine, "7")));
        let mut asked = pin!(engine.is_claimed_async("c", "s", "7"));
        assert!(poll_once(&mut first).await.is_none());
        assert!(poll_once(&mut second).await.is_none());
        assert!(poll_once(&mut pipelined).await.is_none());
        assert!(poll_once(&mut asked).await.is_none());

        engine.sync().unwrap();
        first.await.unwrap();
        assert_eq!(second.await.unwrap_err().kind(), ErrorKind::AlreadyClaimed);
        assert_eq!(pipelined.await.unwrap_err().kind(), ErrorKind::AlreadyClaimed);
        assert!(asked.await.unwrap());
        // From now on a repeat costs no sync.
        let repeat = poll_once(claiming(&engine, "7").commit_async()).await.unwrap();
        assert_eq!(repeat.unwrap_err().kind(), ErrorKind::AlreadyClaimed);
    });
}

#[test]
fn voided_transaction_takes_its_claim_with_it_for_good() {
    let [directory, image] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let options = options(Durability::Process);
    let engine = open(&options, directory.path());
    let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
    jobs.enqueue_batch(["kept"]).unwrap();
    jobs.enqueue("lost").unwrap();
    for (lease, id) in jobs.receive_batch(Receive::up_to(2)).unwrap().iter().zip(["1", "2"]) {
        let mut step = claiming(&engine, id);
        step.ack(&jobs, lease.receipt());
        step.commit().unwrap();
    }
    copy(directory.path(), image.path(), "");
    assert_eq!(replace(image.path(), "lost", "torn"), 1);

    for _ in 0..2 {
        let engine = open(&options, image.path());
        assert_eq!(["1", "2"].map(|id| engine.is_claimed("c", "s", id).unwrap()), [true, false]);
    }
}

#[test]
fn claims_stay_in_place_and_pruning_returns_their_space() {
    let (directory, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let options = options(Durability::Process).segment_bytes(32 << 10).clock(clock.clone());
    let engine = open(&options, directory.path());
    let has_first_segment = {
        claiming(&engine, "first").commit().unwrap();
        let files = fs::read_dir(directory.path()).unwrap().map(|file| file.unwrap().path());
        let first = files.filter(|path| path.extension().is_some_and(|end| end == "log")).min();
        move || first.as_ref().unwrap().exists()
    };
    for id in 1..10_000 {
        claiming(&engine, &id.to_string()).commit().unwrap();
        clock.advance(Duration::from_millis(1));
    }
    let full_bytes = engine.log_stats().disk_bytes;
    (0..3).for_each(|_| engine.reclaim_manually().unwrap());
    assert!(has_first_segment());

    add_garbage(&engine, 400);
    (0..3).for_each(|_| engine.reclaim_manually().unwrap());
    assert!(has_first_segment() && engine.log_stats().disk_bytes < 2 * full_bytes);
    engine.close().unwrap();

    let engine = open(&options, directory.path());
    assert_eq!(engine.prune_claims(Duration::ZERO).unwrap(), 10_000);
    (0..3).for_each(|_| engine.reclaim_manually().unwrap());
    assert!(
        engine.log_stats().disk_bytes < full_bytes / 2,
        "{} of {full_bytes}",
        engine.log_stats().disk_bytes
    );
}
