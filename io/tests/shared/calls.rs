//! An attached process gets what the owner gets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use leaseq::conformance::Suite;
use leaseq::{
    Engine, ErrorKind, ManualClock, NewEvent, Page, QueueSpec, QueueStore, StreamPosition,
    StreamSpec,
};
use leaseq_io::{Client, SharedEngine, StoreUrl};

use crate::{open, quick, take};

fn owning_and_attached(test: impl Fn(&SharedEngine)) {
    for is_owner in [true, false] {
        let dir = tempfile::tempdir().unwrap();
        let both = [open(&dir), open(&dir)];
        test(both.iter().find(|engine| engine.is_owner() == is_owner).unwrap());
    }
}

#[test]
fn passes_the_conformance_suite_owning_and_attached() {
    for index in 0..2 {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let options = SharedEngine::options().engine(quick().clock(clock.clone()));
        let both = [(); 2].map(|()| options.open(&dir).unwrap());
        assert_eq!(both[index].is_owner(), index == 0);
        let report = Suite::new(&both[index], &clock).run();
        report.assert_passed();
        assert_eq!(report.skipped().count(), 0);
    }
}

#[test]
fn a_transaction_is_whole_or_refused_with_its_cause() {
    owning_and_attached(|engine| {
        engine.declare(QueueSpec::new("done")).unwrap();
        engine.declare_stream(StreamSpec::new("audit")).unwrap();
        engine.enqueue("jobs", "a".into()).unwrap();
        let receipt = take(engine).receipt();
        let commit = |target: &str, id: &str| {
            let mut step = engine.transaction();
            step.claim("c", "s", id).append("audit", NewEvent::new("x").header("h", "1"));
            step.enqueue(target, "b").ack("jobs", receipt).enqueue(target, "c");
            step.commit()
        };
        assert_eq!(commit("missing", "1").unwrap_err().kind(), ErrorKind::NoQueue);
        let committed = commit("done", "1").unwrap();
        let stored = engine.peek("done", Page::first(9)).unwrap();
        assert!(committed.enqueued.iter().map(|it| it.id()).eq(stored.iter().map(|it| it.id())));
        assert_eq!(committed.appended, [engine.tip("audit").unwrap()]);
        assert_eq!(commit("done", "2").unwrap_err().kind(), ErrorKind::StaleReceipt);
        assert_eq!(["1", "2"].map(|id| engine.is_claimed("c", "s", id).unwrap()), [true, false]);
        let events = engine.read("audit", StreamPosition::OLDEST, 9).unwrap();
        assert_eq!((events.len(), events[0].header("h"), stored.len()), (1, Some(&b"1"[..]), 2));

        for count in [0, 10_000, 10_001] {
            let mut step = engine.transaction();
            (0..count).for_each(|_| _ = step.enqueue("jobs", "x"));
            let expected = if count > 10_000 { Err(ErrorKind::TooLarge) } else { Ok(count) };
            assert_eq!(step.commit().map(|it| it.enqueued.len()).map_err(|it| it.kind()), expected);
        }
    });
}

#[test]
fn a_closed_handle_refuses_every_call_and_ends_a_wait() {
    owning_and_attached(|engine| {
        std::thread::scope(|scope| {
            let waiter = scope
                .spawn(|| engine.receive("jobs", leaseq::Receive::up_to(1).wait(Duration::MAX)));
            std::thread::sleep(Duration::from_millis(20));
            engine.close().unwrap();
            assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
        });
        assert_eq!(engine.queue_names().unwrap_err().kind(), ErrorKind::Closed);
        engine.close().unwrap();
    });
}

#[test]
fn a_long_path_has_a_private_socket_that_goes_with_its_owner() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("é ".repeat(80)).join("x".repeat(200));
    let (owner, attached) = (open(&path), open(&path));
    attached.enqueue("jobs", "a".into()).unwrap();
    assert_eq!(take(&owner).payload(), "a");
    let socket = path.join("leaseq.sock");
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(Engine::open(&path).unwrap_err().kind(), ErrorKind::Locked);
    drop((attached, owner));
    assert!(!socket.exists() && Engine::open(&path).is_ok());
}

#[test]
fn an_engine_that_does_not_share_locks_it_out() {
    let dir = tempfile::tempdir().unwrap();
    let _plain = Engine::open(&dir).unwrap();
    let error = SharedEngine::options().lock_timeout(Duration::ZERO).open(&dir).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Locked);
}

#[test]
fn a_file_in_the_sockets_place_is_kept_and_the_owner_works_alone() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("leaseq.sock");
    fs::write(&path, "mine").unwrap();
    open(&dir).enqueue("jobs", "a".into()).unwrap();
    assert_eq!(fs::read(path).unwrap(), b"mine");
}

#[test]
fn whoever_asks_for_the_disk_gets_a_sync_for_each_change_under_any_owner() {
    let dir = tempfile::tempdir().unwrap();
    let options = SharedEngine::options().engine(quick().flush_interval(Duration::from_secs(3600)));
    let owner = options.open(&dir).unwrap();
    owner.declare(QueueSpec::new("jobs")).unwrap();
    let syncs_for = |engine: SharedEngine| {
        let syncs = || owner.engine().unwrap().log_stats().syncs;
        let before = syncs();
        (0..20).for_each(|_| _ = engine.enqueue("jobs", "a".into()).unwrap());
        syncs() - before
    };
    assert!(syncs_for(options.open(&dir).unwrap()) < 10);
    assert!(syncs_for(SharedEngine::open(&dir).unwrap()) >= 20);
}

#[test]
fn a_store_that_is_no_engine_says_what_it_lacks() {
    let store = "memory:".parse::<StoreUrl>().unwrap().open_any(Client::options()).unwrap();
    store.declare(QueueSpec::new("jobs")).unwrap();
    assert_eq!(store.streams().unwrap_err().kind(), ErrorKind::Unsupported);
    store.close().unwrap();
    assert_eq!(store.stats("jobs").unwrap_err().kind(), ErrorKind::Closed);
}
