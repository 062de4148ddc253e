//! A real file system with no room left. `.ci/full-disk` mounts one, and runs these one at a time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, process, thread};

use leaseq::{Durability, Engine, ErrorKind, Message, Nack, Queue, QueueSpec, Receive, StreamSpec};
use tempfile::NamedTempFile;

use crate::crash::{DIRECTORY, spawn};
use crate::rig::{MODES, PATIENCE, Rig, drain, eventually, number_of, numbered, secs};

const PAYLOAD_BYTES: usize = 1024;
/// Tests fill no file system that is larger.
const MOST_DISK_BYTES: u64 = 64 << 20;

fn disk() -> PathBuf {
    let path = env::var("LEASEQ_TEST_SMALL_DISK").expect("run these tests with .ci/full-disk");
    let disk = rustix::fs::statvfs(&path).unwrap();
    assert!(disk.f_blocks * disk.f_frsize <= MOST_DISK_BYTES, "{path} is no small disk");
    path.into()
}

/// Each mode, with small segments and with the default ones, which are larger than the disk.
fn rigs() -> impl Iterator<Item = Rig> {
    let settings = MODES.into_iter().flat_map(|mode| [(mode, 64 << 10), (mode, 32 << 20)]);
    settings.map(|(mode, segment_bytes)| {
        println!("{mode:?} mode, segments of {segment_bytes} bytes");
        let rig = Rig::with(|options| options.durability(mode).segment_bytes(segment_bytes));
        Rig { dir: tempfile::tempdir_in(disk()).unwrap(), ..rig }
    })
}

/// Somebody else's file, which goes when this is dropped.
pub(crate) struct Hog(NamedTempFile);

impl Hog {
    fn new() -> Self {
        Self::on(disk())
    }

    pub(crate) fn on(disk: PathBuf) -> Self {
        Self(NamedTempFile::new_in(disk).unwrap())
    }

    /// Takes the disk's last block.
    pub(crate) fn eat(&self) {
        let mut file: &File = self.0.as_file();
        // Until a sync, a file system may hold back blocks that it turns out not to need.
        for bytes in [64 << 10, 4096, 4096] {
            let error = (0..).find_map(|_| file.write_all(&vec![7; bytes]).err()).unwrap();
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
            file.sync_all().unwrap();
        }
    }
}

/// Enqueues the numbers from `first` on until not one more fits, and returns the next number.
fn fill(queue: &Queue, first: u64, payload_bytes: usize) -> u64 {
    let mut next = first;
    for count in [256, 16, 1] {
        let message = |number| Message::owned(numbered(number, payload_bytes));
        let error = loop {
            match queue.enqueue_batch((next..next + count).map(message)) {
                Ok(_) => next += count,
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), ErrorKind::Full, "{error}");
    }
    println!("{} fit", next - first);
    next
}

fn file_sizes(path: &Path) -> Vec<(PathBuf, u64)> {
    match fs::read_dir(path) {
        Ok(files) => files.flat_map(|file| file_sizes(&file.unwrap().path())).collect(),
        Err(_) => vec![(path.into(), path.metadata().map_or(0, |file| file.len()))],
    }
}

/// Fills an empty queue, which must take more than `least` messages.
#[track_caller]
fn fill_past(queue: &Queue, least: u64) -> u64 {
    let count = fill(queue, 0, PAYLOAD_BYTES);
    assert!(count > least, "only {count} fit, in {:?}", file_sizes(&disk()));
    count
}

fn store(queue: &Queue, count: u64) {
    let message = |number| Message::owned(numbered(number, PAYLOAD_BYTES));
    queue.enqueue_batch((0..count).map(message)).unwrap();
}

/// Leases one by one, which takes the most room, and expects the numbers below `count`.
fn drain_singly(queue: &Queue, count: u64, mut now_and_then: impl FnMut()) {
    let mut receipts = Vec::new();
    for number in 0..count {
        let lease = queue.try_receive().unwrap().unwrap();
        assert_eq!(number_of(lease.payload()), number);
        receipts.push(lease.receipt());
        if receipts.len() == 64 || number + 1 == count {
            // Backwards, so that each takes a record, though all share a sync.
            assert_eq!(queue.ack_batch(receipts.drain(..).rev()).unwrap() as u64, number % 64 + 1);
            now_and_then();
        }
    }
    assert!(queue.try_receive().unwrap().is_none());
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_backlog_that_fills_the_disk_drains_and_fits_again() {
    for rig in rigs() {
        let (_engine, jobs) = rig.jobs();
        for _ in 0..3 {
            drain_singly(&jobs, fill_past(&jobs, 3000), || {});
        }
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_disk_full_of_tiny_messages_reopens_and_drains() {
    for rig in rigs() {
        let count = fill(&rig.jobs().1, 0, 8);
        let jobs = rig.open().queue("jobs").unwrap();
        drain_singly(&jobs, count, || {});
        jobs.enqueue("x").unwrap();
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_full_disk_can_be_purged_and_its_streams_dropped() {
    for rig in rigs() {
        let (engine, jobs) = rig.jobs();
        let events = engine.declare_stream(StreamSpec::new("events")).unwrap();
        let (count, hog) = (fill(&jobs, 0, PAYLOAD_BYTES), Hog::new());
        hog.eat();
        assert_eq!(jobs.purge().unwrap(), count);

        let append = |_| events.append_batch([[7; PAYLOAD_BYTES]; 64]).err();
        assert_eq!((0..).find_map(append).unwrap().kind(), ErrorKind::Full);
        let tip = events.tip().unwrap().seq();
        assert!(tip > count / 2, "{tip} events fit where {count} messages were");
        assert_eq!(engine.drop_stream("events").unwrap(), tip);
        fill_past(&jobs, count / 2);
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_backlog_drains_after_another_file_has_eaten_the_space_and_makes_room_for_more() {
    for rig in rigs() {
        let ((_engine, jobs), hog) = (rig.jobs(), Hog::new());
        store(&jobs, 2000);
        hog.eat();
        let count = fill(&jobs, 2000, PAYLOAD_BYTES);
        drain_singly(&jobs, count, || {});
        fill_past(&jobs, 1000);
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_backlog_opens_and_drains_while_another_file_takes_all_that_comes_free() {
    for rig in rigs() {
        let (hog, mut calls) = (Hog::new(), 0);
        store(&rig.jobs().1, 2000);
        for _ in 0..5 {
            hog.eat();
            assert_eq!(rig.jobs().1.stats().unwrap().ready, 2000);
        }
        hog.eat();
        let jobs = rig.open().queue("jobs").unwrap();
        drain_singly(&jobs, 2000, || {
            calls += 1;
            if calls % 4 == 0 {
                hog.eat();
            }
        });
        drop(hog);
        fill_past(&jobs, 3000);
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_full_backlog_can_be_given_up_and_redriven() {
    for rig in rigs().take(2) {
        let ((_engine, jobs), hog) = (rig.jobs(), Hog::new());
        let count = fill(&jobs, 0, PAYLOAD_BYTES);
        hog.eat();
        while let Some(lease) = jobs.try_receive().unwrap() {
            assert!(jobs.nack(lease.receipt(), Nack::DeadLetter("why".into())).unwrap());
        }
        assert_eq!(jobs.redrive_all().unwrap(), count);
        drain_singly(&jobs, count, || {});
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_full_backlog_can_be_retried_again_and_again() {
    for payload_bytes in [PAYLOAD_BYTES, 8] {
        for rig in rigs().take(2) {
            let ((_engine, jobs), hog) = (rig.jobs(), Hog::new());
            let count = fill(&jobs, 0, payload_bytes);
            hog.eat();
            // From the second round on, the reserve lasts only if compaction keeps up.
            for _ in 0..3 {
                while let Some(lease) = jobs.try_receive().unwrap() {
                    assert!(jobs.nack(lease.receipt(), Nack::After(secs(1))).unwrap());
                }
                assert_eq!(jobs.stats().unwrap().delayed, count);
                rig.clock.advance(secs(1));
            }
            assert!(drain(&jobs).into_iter().eq(0..count));
        }
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_first_open_on_a_full_disk_fails_as_full_and_works_once_there_is_room() {
    for rig in rigs() {
        let hog = Hog::new();
        hog.eat();
        let declared = rig.options.open(&rig.dir).and_then(|it| it.declare(QueueSpec::new("jobs")));
        assert_eq!(declared.unwrap_err().kind(), ErrorKind::Full);
        drop(hog);
        rig.jobs().1.enqueue("x").unwrap();
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn a_process_that_dies_on_a_full_disk_leaves_a_backlog_that_opens_and_drains() {
    const TEST: &str =
        "full_disk::a_process_that_dies_on_a_full_disk_leaves_a_backlog_that_opens_and_drains";
    if let Ok(directory) = env::var(DIRECTORY) {
        let engine = Engine::options().durability(Durability::Process).open(directory).unwrap();
        let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
        println!("\nstored {}", fill(&jobs, 0, PAYLOAD_BYTES));
        // No destructor runs, so nothing is closed or synced.
        process::exit(9);
    }
    for rig in rigs() {
        let output = spawn(TEST, rig.dir.path(), 0).wait_with_output().unwrap().stdout;
        let output = String::from_utf8(output).unwrap();
        let count = output.lines().find_map(|line| line.strip_prefix("stored ")?.parse().ok());
        let hog = Hog::new();
        hog.eat();
        let jobs = rig.open().queue("jobs").unwrap();
        drain_singly(&jobs, count.expect(&output), || {});
        jobs.enqueue("x").unwrap();
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn consumers_are_never_refused_while_producers_press_on_a_full_disk() {
    for rig in rigs() {
        let (_engine, jobs) = rig.jobs();
        let batches = fill(&jobs, 0, PAYLOAD_BYTES) / 16;
        // Less than is consumed, since a backlog among leases and acks takes more room.
        let each = batches / 4 * 3;
        let is_stored = || {
            let refusal = jobs.enqueue_batch([&numbered(0, PAYLOAD_BYTES); 16]).err();
            refusal.inspect(|error| assert_eq!(error.kind(), ErrorKind::Full, "{error}")).is_none()
        };
        let consume = || {
            for _ in 0..batches {
                let receive = |_| jobs.receive_batch(Receive::up_to(1).wait(PATIENCE)).unwrap();
                let receipts: Vec<_> = (0..16).flat_map(receive).map(|it| it.receipt()).collect();
                assert_eq!(jobs.ack_batch(receipts).unwrap(), 16);
            }
        };
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| (0..each).for_each(|_| eventually(is_stored)));
                scope.spawn(consume);
            }
        });
        assert_eq!(drain(&jobs).len() as u64 / 16, 2 * each - batches);
    }
}

#[test]
#[ignore = "needs a small file system: .ci/full-disk"]
fn messages_fill_most_of_a_small_disk() {
    for rig in rigs() {
        let free = rustix::fs::statvfs(disk()).map(|disk| disk.f_bavail * disk.f_frsize).unwrap();
        let (_engine, jobs) = rig.jobs();
        let least_percent = if free > 30 << 20 { 70 } else { 65 };
        let count = fill_past(&jobs, free * least_percent / 100 / PAYLOAD_BYTES as u64);
        drain_singly(&jobs, count, || {});
        assert_eq!(
            jobs.enqueue_batch([&vec![0; free as usize / 2]; 2]).unwrap_err().kind(),
            ErrorKind::TooLarge
        );
    }
}
