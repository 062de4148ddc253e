//! An engine with no files.

use leaseq::{Engine, ErrorKind, ManualClock, QueueSpec, Schedule, When};

use crate::rig::{Rig, drain, numbered, secs};

#[test]
fn it_reuses_its_memory_and_keeps_a_held_payload() {
    let engine = Engine::options().max_disk_bytes(2 << 20).open_in_memory().unwrap();
    let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
    jobs.enqueue(numbered(7, 1000)).unwrap();
    let held = jobs.receive().unwrap();
    for number in 0..20_000 {
        jobs.enqueue(numbered(number, 1000)).unwrap();
        assert_eq!(drain(&jobs), [number]);
    }
    assert!(engine.log_stats().disk_bytes <= 2 << 20, "{:?}", engine.log_stats());
    engine.close().unwrap();
    assert_eq!(held.payload(), &numbered(7, 1000));
    assert_eq!(jobs.enqueue("a").unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn the_next_call_after_the_clock_has_moved_finds_the_tick() {
    let clock = ManualClock::new();
    let engine = Engine::options().clock(clock.clone()).open_in_memory().unwrap();
    let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
    engine.schedule(Schedule::new("often", When::Every(secs(1)), "jobs", "tick")).unwrap();
    for _ in 0..3 {
        assert!(jobs.try_receive().unwrap().is_none());
        clock.advance(secs(1));
        assert!(jobs.try_receive().unwrap().is_some());
    }
}

#[test]
fn its_backup_opens_as_a_directory() {
    let (engine, rig) = (Engine::in_memory().unwrap(), Rig::new());
    engine.declare(QueueSpec::new("jobs")).unwrap().enqueue(numbered(3, 8)).unwrap();
    let copy = rig.dir.path().join("copy");
    engine.backup(&copy, |_| {}).unwrap();
    assert_eq!(drain(&Engine::open(copy).unwrap().queue("jobs").unwrap()), [3]);
}
