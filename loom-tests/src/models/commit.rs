//! Group commit, and the moves of the head that sync beside it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::append::append;
use super::{check, spawn};
use crate::api::Durability;
use crate::error::Result;
use crate::log::{Log, Position, SpaceClass, Ticket};
use crate::memory::Memory;
use crate::shim::pin;

fn write(log: &Log, disk: &Memory, note: u8) -> Position {
    let position = append(log, SpaceClass::Grow, &[note]);
    disk.note_written(position);
    position
}

/// Writes a note and waits for it. Its completion must run once, after the sync and before the return.
fn commit(
    log: &Log,
    disk: &Memory,
    note: u8,
    wait: impl FnOnce(Ticket) -> Result<()>,
) -> Result<()> {
    let (position, runs) = (write(log, disk, note), Arc::new(AtomicUsize::new(0)));
    let completion = {
        let (disk, runs) = (disk.clone(), runs.clone());
        move || {
            assert!(disk.is_synced(position));
            runs.fetch_add(1, Relaxed);
        }
    };
    let outcome = wait(log.ticket(Some(crate::log::Completion::boxed(completion))));
    assert_eq!(runs.load(Relaxed), usize::from(outcome.is_ok()));
    outcome
}

fn committer(log: &Arc<Log>, disk: &Memory, note: u8) -> loom::thread::JoinHandle<Result<()>> {
    let (log, disk) = (log.clone(), disk.clone());
    spawn(move || commit(&log, &disk, note, |ticket| log.wait(ticket)))
}

#[test]
fn every_waiter_returns_and_only_after_a_sync_that_covers_it() {
    for (preemptions, waiters) in [(3, 2), (1, 3)] {
        check(preemptions, move || {
            let disk = Memory::default();
            // The third note goes to the next segment.
            let (log, _) = disk.open(Durability::Disk, 160);
            let threads: Vec<_> = (1..=waiters).map(|note| committer(&log, &disk, note)).collect();
            for thread in threads {
                thread.join().unwrap().unwrap();
            }
        });
    }
}

#[test]
fn stalled_writer_does_not_hold_up_a_commit_behind_it() {
    check(3, || {
        let disk = Memory::default();
        let (log, _) = disk.open(Durability::Disk, 512);
        let guard = pin();
        let mut stalled = log.allocate(SpaceClass::Grow, 32, &guard).unwrap();
        committer(&log, &disk, 1).join().unwrap().unwrap();

        let late = stalled.write(&super::append::Note(2));
        disk.note_written(late);
        log.wait(log.ticket(None)).unwrap();
        assert!(disk.is_synced(late));
    });
}

#[test]
fn async_waiter_is_served_by_the_sync_thread() {
    check(3, || {
        let disk = Memory::default();
        let (log, _) = disk.open(Durability::Disk, 512);
        let sync_thread = spawn({
            let log = log.clone();
            move || {
                log.status().sync_wanted.wait(None);
                log.serve_tickets().unwrap();
            }
        });
        let wait = |ticket| {
            log.status().sync_wanted.notify();
            loom::future::block_on(log.wait_async(ticket))
        };
        commit(&log, &disk, 1, wait).unwrap();
        sync_thread.join().unwrap();
    });
}

#[test]
fn failed_sync_fails_every_waiter_and_is_never_retried() {
    check(3, || {
        let disk = Memory::default();
        let (log, _) = disk.open(Durability::Disk, 512);
        disk.books().is_failing = true;
        let waiters = [1, 2].map(|note| {
            write(&log, &disk, note);
            let log = log.clone();
            move || log.wait(log.ticket(None))
        });
        for thread in waiters.map(spawn) {
            assert!(thread.join().unwrap().is_err());
        }
        assert_eq!(disk.books().syncs, 1);
        assert!(log.check().is_err());
    });
}

/// A log of three segments, none of them synced, and the first note in each.
fn three_segments(disk: &Memory) -> (Arc<Log>, [Position; 3]) {
    let (log, _) = disk.open(Durability::Process, 160);
    let mut last = write(&log, disk, 0);
    let first = last;
    let [second, third] = [1, 2].map(|step| {
        while last.segment() < first.segment() + step {
            last = write(&log, disk, 0);
        }
        last
    });
    (log, [first, second, third])
}

/// Moves the head to the segment of `kept`, and deletes what lies before it.
fn cutter(log: &Arc<Log>, kept: Position) -> loom::thread::JoinHandle<()> {
    let log = log.clone();
    spawn(move || {
        log.cut(kept.segment(), None).unwrap();
        assert!(log.is_synced(kept));
    })
}

#[test]
fn a_commit_never_syncs_a_segment_that_a_cut_has_deleted() {
    check(2, || {
        let disk = Memory::default();
        let (log, [_, _, third]) = three_segments(&disk);
        let (cutter, committer) = (cutter(&log, third), committer(&log, &disk, 1));
        cutter.join().unwrap();
        committer.join().unwrap().unwrap();
    });
}
