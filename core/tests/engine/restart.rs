//! What outlasts an engine: the lock, timers, payloads and other people's files.

use std::fs;

use leaseq::{ErrorKind, Message};

use crate::rig::{Rig, drain, eventually, number_of, numbered, secs};

#[test]
fn a_second_open_fails_until_the_last_handle_is_gone() {
    let rig = Rig::new();
    let (engine, jobs) = rig.jobs();
    drop(engine);
    assert_eq!(rig.options.open(&rig.dir).unwrap_err().kind(), ErrorKind::Locked);
    jobs.enqueue("x").unwrap();
    drop(jobs);
    assert_eq!(rig.jobs().1.stats().unwrap().ready, 1);
}

#[test]
fn wall_clock_jumps_change_no_running_lease_and_never_turn_time_back() {
    let rig = Rig::new();
    let ((engine, jobs), start) = (rig.jobs(), rig.clock.now());
    jobs.enqueue("x").unwrap();
    jobs.receive().unwrap();
    for wall in [start + secs(86_400), start - secs(86_400)] {
        rig.clock.set_wall_time(wall);
        rig.clock.advance(secs(10));
        assert!(jobs.try_receive().unwrap().is_none());
    }
    engine.close().unwrap();

    let (_engine, jobs) = rig.jobs();
    rig.clock.advance(secs(9));
    assert!(jobs.try_receive().unwrap().is_none());
    rig.clock.advance(secs(1));
    assert_eq!(jobs.try_receive().unwrap().unwrap().attempt(), 2);
}

#[test]
fn delays_leases_and_windows_end_on_time_across_restarts_and_clock_jumps() {
    for is_restarting in [true, false] {
        let rig = Rig::new();
        let open = || rig.jobs_with(|spec| spec.visibility(secs(20)).dedupe_window(secs(30)));
        let ((mut engine, mut jobs), start) = (open(), rig.clock.now());
        let keyed = || Message::new("keyed").dedupe_key("k").delay(secs(99));
        jobs.enqueue(Message::new("keyed").dedupe_key("k")).unwrap();
        assert!(jobs.ack(jobs.receive().unwrap().receipt()).unwrap());
        jobs.enqueue_batch([Message::new("leased"), Message::new("late").delay(secs(10))]).unwrap();
        jobs.receive().unwrap();

        let mut ends = Vec::new();
        for second in 1..=30 {
            if is_restarting {
                engine.close().unwrap();
                rig.clock.advance(secs(1));
                (engine, jobs) = open();
            } else {
                let days = secs(86_400 * second);
                rig.clock.set_wall_time(if second % 2 == 0 { start + days } else { start - days });
                rig.clock.advance(secs(1));
            }
            while let Some(lease) = jobs.try_receive().unwrap() {
                ends.push(format!("{} {second}", lease.payload().escape_ascii()));
                assert!(jobs.ack(lease.receipt()).unwrap());
            }
            if !jobs.enqueue(keyed()).unwrap().is_duplicate() {
                ends.push(format!("window {second}"));
            }
        }
        assert_eq!(ends, ["late 10", "leased 20", "window 30"]);
    }
}

#[test]
fn a_held_payload_outlasts_its_segment_and_its_engine_and_foreign_files_stay() {
    let rig = Rig::new();
    let foreign = ["notes.txt", "leaseq-1.log.bak", "leaseq-x"].map(|n| rig.dir.path().join(n));
    foreign.iter().for_each(|path| fs::write(path, "mine").unwrap());
    let (engine, jobs) = rig.jobs();
    jobs.enqueue(numbered(7, 9000)).unwrap();
    let (lease, first_segment) = (jobs.receive().unwrap(), rig.segments().remove(0));
    jobs.ack(lease.receipt()).unwrap();
    eventually(|| {
        jobs.enqueue(numbered(8, 9000)).unwrap();
        drain(&jobs) == [8] && !first_segment.exists()
    });
    engine.close().unwrap();
    rig.open();
    assert_eq!(number_of(lease.payload()), 7);
    foreign.iter().for_each(|path| assert_eq!(fs::read(path).unwrap(), b"mine"));
}

#[test]
fn everything_drains_under_smaller_settings() {
    let mut rig = Rig::with(|options| options.segment_bytes(1 << 20));
    let messages = (0..300).map(|number| Message::owned(numbered(number, 10_000)));
    rig.jobs().1.enqueue_batch(messages).unwrap();
    rig.options = rig.options.segment_bytes(4096).max_disk_bytes(256 << 10).max_payload_bytes(10);
    let jobs = rig.open().queue("jobs").unwrap();
    assert_eq!(jobs.enqueue("x").unwrap_err().kind(), ErrorKind::Full);
    assert!(drain(&jobs).into_iter().eq(0..300));
    jobs.enqueue("x").unwrap();
    assert!(rig.directory_bytes() <= 256 << 10);
}

#[test]
fn a_receipt_of_another_directory_is_not_good() {
    let rigs = [Rig::new(), Rig::new()];
    let [ours, theirs] = rigs.each_ref().map(|rig| rig.jobs().1);
    let lease = |jobs: &leaseq::Queue| jobs.enqueue("x").and_then(|_| jobs.receive()).unwrap();
    let (own, foreign) = (lease(&ours), lease(&theirs));
    assert!(!ours.ack(foreign.receipt()).unwrap() && ours.ack(own.receipt()).unwrap());
}
