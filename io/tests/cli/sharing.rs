//! Commands beside the owner of a directory.

use std::thread;

use leaseq::{QueueSpec, QueueStore};
use leaseq_io::SharedEngine;
use rustix::process::Signal;

use crate::rig::{Rig, Running, eventually};

#[test]
fn commands_attach_to_a_program_that_shares_the_directory() {
    let rig = Rig::new();
    let engine = SharedEngine::open(rig.path("data")).unwrap();
    engine.declare(QueueSpec::new("jobs")).unwrap();
    rig.run("put jobs a").text();
    assert_eq!((rig.counts(), engine.stats("jobs").unwrap().ready), ([1, 0, 0, 0], 1));
    rig.run("backup --to copy").text();
    assert!(rig.run_bare("peek jobs --dir copy").text().contains(" a"));
    rig.run_bare("serve --dir data --listen 127.0.0.1:0").fails(1, "--standby waits for it");
}

#[test]
fn commands_that_run_at_once_all_succeed() {
    let rig = Rig::new();
    rig.run("declare jobs").text();
    thread::scope(|scope| {
        (0..4).for_each(|_| {
            _ = scope.spawn(|| (0..5).for_each(|_| _ = rig.run("put jobs a").text()))
        });
    });
    assert_eq!(rig.counts(), [20, 0, 0, 0]);
}

#[test]
fn work_is_an_owner_and_a_standby_serves_after_it() {
    let rig = Rig::new();
    rig.run("declare jobs").text();
    let work = Running::start(rig.command("work jobs -- true"));
    eventually("it listens", || rig.path("data/leaseq.sock").exists());
    let mut standby = Running::start(rig.command("serve --standby --listen 127.0.0.1:0"));
    standby.await_log("standing by");
    rig.run("put jobs a").text();
    eventually("the job has run", || rig.counts() == [0; 4]);
    assert_eq!(work.stop(Signal::TERM), Some(0));

    assert!(standby.line().starts_with("listening on"));
    rig.run("put jobs b").text();
    assert_eq!(rig.counts(), [1, 0, 0, 0]);
    assert_eq!(standby.stop(Signal::TERM), Some(0));
}
