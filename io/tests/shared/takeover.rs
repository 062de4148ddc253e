//! The owner closes.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, thread};

use leaseq::{ErrorKind, QueueStore, StreamPosition, StreamSpec, Update};
use leaseq_io::SharedEngine;

use crate::{PATIENCE, open, quick, take, wait_until};

#[test]
fn leases_waits_and_followers_outlast_it() {
    let dir = tempfile::tempdir().unwrap();
    let owner = open(&dir);
    let heir = SharedEngine::options().engine(quick().release_leases(true)).open(&dir).unwrap();
    owner.declare_stream(StreamSpec::new("audit")).unwrap();
    owner.append("audit", "1").unwrap();
    owner.enqueue("jobs", "held".into()).unwrap();
    let (held, mut follower) =
        (take(&owner), heir.follow("audit", StreamPosition::OLDEST).unwrap());
    thread::scope(|scope| {
        let waiter = scope.spawn(|| take(&heir));
        owner.close().unwrap();
        // No call is needed for that.
        wait_until(|| heir.is_owner());
        heir.enqueue("jobs", "late".into()).unwrap();
        assert_eq!(waiter.join().unwrap().payload(), "late");
    });
    assert!(heir.ack("jobs", held.receipt()).unwrap());
    heir.append("audit", "2").unwrap();
    let events = std::iter::from_fn(|| follower.receive_timeout(PATIENCE).unwrap());
    let events =
        events.filter_map(|it| if let Update::Event(it) = it { Some(it.seq()) } else { None });
    assert!(events.take(2).eq([1, 2]));
}

#[test]
fn no_call_fails_while_owners_come_and_go() {
    let (dir, is_over) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    drop(open(&dir));
    let work = |index: u32| {
        let mut count = 0;
        while !is_over.load(SeqCst) {
            // Half of them ask for the disk, which takes a second request under an owner that does not.
            let engine = if index < 2 { open(&dir) } else { SharedEngine::open(&dir).unwrap() };
            for _ in 0..fastrand::u64(1..40) {
                engine.enqueue("jobs", "a".into()).unwrap();
                count += 1;
            }
            engine.close().unwrap();
            is_over.fetch_or(count > 1000, SeqCst);
        }
        count
    };
    let sent: u64 = thread::scope(|scope| {
        [0, 1, 2, 3]
            .map(|index| scope.spawn(move || work(index)))
            .map(|it| it.join().unwrap())
            .iter()
            .sum()
    });
    assert_eq!(open(&dir).stats("jobs").unwrap().ready, sent);
}

#[test]
fn a_close_ends_a_follower_that_goes_through_its_own_socket() {
    let dir = tempfile::tempdir().unwrap();
    let (owner, heir) = (open(&dir), open(&dir));
    owner.declare_stream(StreamSpec::new("audit")).unwrap();
    let mut follower = heir.follow("audit", StreamPosition::OLDEST).unwrap();
    drop(owner);
    wait_until(|| heir.is_owner());
    let waiter = thread::spawn(move || {
        std::iter::repeat_with(|| follower.receive_timeout(PATIENCE)).find_map(Result::err)
    });
    thread::sleep(std::time::Duration::from_millis(50));
    heir.close().unwrap();
    assert_eq!(waiter.join().unwrap().unwrap().kind(), ErrorKind::Closed);
}

#[test]
#[ignore = "waits 10 s for an owner"]
fn a_takeover_that_fails_says_why_and_makes_no_new_directory() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("data");
    let (owner, attached) = (open(&path), open(&path));
    fs::remove_dir_all(&path).unwrap();
    drop(owner);
    let error = attached.stats("jobs").unwrap_err();
    assert!(
        error.kind() == ErrorKind::Io && error.to_string().contains("has been removed"),
        "{error}"
    );
    assert!(!path.exists());
}
