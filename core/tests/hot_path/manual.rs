//! An engine whose upkeep the program runs, or forgets.

use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;
use leaseq::{Durability, Engine, ErrorKind, Message, StreamSpec, UpkeepBudget, UpkeepLeft};

use crate::{PATIENCE, Rig, SECOND, options};

#[test]
fn budget_without_the_disk_never_syncs_and_says_what_is_left() {
    let rig = Rig::new();
    rig.keep_up();
    rig.jobs.enqueue("a").unwrap();
    assert_eq!(rig.engine.run_upkeep(PATIENCE).unwrap(), UpkeepLeft::Nothing);
    rig.clock.advance(SECOND);
    assert_eq!((rig.engine.run_upkeep(PATIENCE).unwrap(), rig.syncs()), (UpkeepLeft::DiskSteps, 0));
    let one_step = UpkeepBudget::new(Duration::ZERO).may_wait_for_disk(true);
    let steps = (0..100)
        .take_while(|_| rig.engine.run_upkeep(one_step).unwrap() == UpkeepLeft::Steps)
        .count();
    assert!((3..100).contains(&steps) && rig.syncs() == 1, "{steps} steps");
}

#[test]
fn any_call_does_a_flush_that_is_overdue() {
    let calls: [fn(&Rig); 4] = [
        |rig| _ = rig.jobs.enqueue("b").unwrap(),
        |rig| _ = rig.jobs.try_receive().unwrap(),
        |rig| _ = rig.jobs.enqueue_batch(["b", "c"]).unwrap(),
        |rig| _ = rig.jobs.stats().unwrap(),
    ];
    for call in calls {
        let rig = Rig::new();
        rig.jobs.enqueue("a").unwrap();
        rig.clock.advance(SECOND * 5 / 4);
        call(&rig);
        assert_eq!(rig.syncs(), 0);
        rig.clock.advance(SECOND / 4);
        call(&rig);
        assert_eq!(rig.syncs(), 1);
    }
}

#[test]
fn forgotten_upkeep_still_gives_space_back() {
    let rig = Rig::with(|options| options.segment_bytes(64 << 10));
    for _ in 0..4000 {
        rig.cycle(&[7; 4000]);
        rig.clock.advance(Duration::from_millis(5));
    }
    assert!(rig.engine.log_stats().disk_bytes < 4 << 20, "{:?}", rig.engine.log_stats());
}

#[test]
fn sleeper_wakes_for_a_delay_that_no_thread_watches() {
    let rig = Rig::new();
    thread::scope(|scope| {
        let blocking = scope.spawn(|| rig.jobs.receive_timeout(PATIENCE).unwrap());
        let waiting = scope.spawn(|| block_on(rig.jobs.receive_timeout_async(PATIENCE)).unwrap());
        thread::sleep(Duration::from_millis(20));
        rig.jobs.enqueue_batch([(); 2].map(|()| Message::new("a").delay(SECOND / 2))).unwrap();
        rig.clock.advance(SECOND / 2);
        assert!(blocking.join().unwrap().is_some() && waiting.join().unwrap().is_some());
    });
}

#[test]
fn follower_hears_that_the_log_has_failed() {
    let rig = Rig::new();
    let mut follower =
        rig.engine.declare_stream(StreamSpec::new("log")).unwrap().follow(0).unwrap();
    follower.receive().unwrap();
    thread::scope(|scope| {
        let sleeper = scope.spawn(move || follower.receive().unwrap_err().kind());
        thread::sleep(Duration::from_millis(20));
        std::fs::remove_file(rig.dir.path().join("leaseq.mark")).unwrap();
        assert_eq!(
            [rig.engine.sync().unwrap_err().kind(), sleeper.join().unwrap()],
            [ErrorKind::Io; 2]
        );
    });
}

#[test]
fn async_calls_reach_the_disk_with_no_upkeep() {
    let rig = Rig::with(|options| options.durability(Durability::Disk));
    let syncs = rig.syncs();
    block_on(rig.jobs.enqueue_async("a")).unwrap();
    assert!(rig.syncs() > syncs && rig.jobs.try_receive().unwrap().is_some());
}

#[test]
#[cfg(target_os = "linux")]
fn blocking_calls_start_no_thread() {
    if !options::is_alone("manual::blocking_calls_start_no_thread") {
        return;
    }
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let before = threads();
    let rig = Rig::with(|options| options.durability(Durability::Disk).segment_bytes(16 << 10));
    for _ in 0..20 {
        rig.cycle(&[7; 4000]);
        rig.clock.advance(SECOND);
    }
    assert!(rig.jobs.receive_timeout(Duration::from_millis(15)).unwrap().is_none());
    assert_eq!(threads(), before);
}

#[test]
fn upkeep_is_refused_by_an_engine_with_threads_and_by_a_closed_one() {
    let (rig, dir) = (Rig::new(), tempfile::tempdir().unwrap());
    let error = Engine::open(&dir).unwrap().run_upkeep(SECOND).unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("Upkeep::Manual"));
    rig.engine.close().unwrap();
    assert_eq!(rig.engine.run_upkeep(SECOND).unwrap_err().kind(), ErrorKind::Closed);
}
