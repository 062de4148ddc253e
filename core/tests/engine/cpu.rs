//! The processor time that an engine takes. Each test measures a child, in which nothing else runs.

#![cfg(target_os = "linux")]

use std::process::Command;
use std::{env, fs, thread};

use leaseq::{Durability, Engine, ErrorKind, Message, Queue, QueueSpec, StreamSpec};
use rustix::time::{ClockId, clock_gettime};

use crate::rig::{Rig, eventually, secs};

const IS_CHILD: &str = "LEASEQ_CHILD_ON_ONE_CORE";

fn on_one_core(test: &str, work: fn()) {
    if env::var_os(IS_CHILD).is_some() {
        return work();
    }
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let cores = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let core = cores.split(|c: char| !c.is_ascii_digit()).next().unwrap();
    let mut child = Command::new("taskset");
    child.args(["-c", core]).arg(env::current_exe().unwrap()).args([
        "--exact",
        test,
        "--nocapture",
    ]);
    let output = child.env(IS_CHILD, "").output().expect("taskset is installed");
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("{text}");
    assert!(output.status.success() && text.contains("1 passed"));
}

/// The microseconds for which this process runs during `work`, however busy the machine is.
fn cpu_us(work: impl FnOnce()) -> i64 {
    let now_us = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec * 1_000_000 + time.tv_nsec / 1000
    };
    let start_us = now_us();
    work();
    now_us() - start_us
}

#[test]
fn an_idle_engine_takes_under_a_thousandth_of_a_core() {
    on_one_core("cpu::an_idle_engine_takes_under_a_thousandth_of_a_core", || {
        let directory = tempfile::tempdir().unwrap();
        let engine = Engine::open(&directory).unwrap();
        let jobs = engine.declare(QueueSpec::new("jobs").visibility(secs(3600))).unwrap();
        jobs.enqueue_batch([Message::new("held"), Message::new("late").delay(secs(3600))]).unwrap();
        jobs.receive().unwrap();
        let events = engine.declare_stream(StreamSpec::new("events")).unwrap();
        let mut follower = events.follow(events.tip().unwrap()).unwrap();
        let receiver = thread::spawn(move || jobs.receive().unwrap_err().kind());
        let reader = thread::spawn(move || while follower.receive_timeout(secs(3600)).is_ok() {});
        // A second holds all of the engine's periodic work.
        eventually(|| {
            let used_us = cpu_us(|| thread::sleep(secs(1)));
            println!("{used_us} µs in a second");
            used_us < 1000
        });
        assert!(!receiver.is_finished() && !reader.is_finished());
        engine.close().unwrap();
        assert_eq!(receiver.join().unwrap(), ErrorKind::Closed);
        reader.join().unwrap();
    });
}

/// Every eighth message takes the queue's lock.
fn cycle(jobs: &Queue, count: usize) {
    for number in 0..count {
        let message = Message::new("resize 42");
        let group = || format!("{:?} {number}", thread::current().id());
        jobs.enqueue(if number % 8 == 0 { message.group(group()) } else { message }).unwrap();
        assert!(jobs.ack(jobs.receive().unwrap().receipt()).unwrap());
    }
}

#[test]
fn many_threads_on_one_core_do_not_spin() {
    on_one_core("cpu::many_threads_on_one_core_do_not_spin", || {
        // Each thread must outlast several time slices, so that it is interrupted inside calls.
        const CYCLES: usize = 160_000;
        let [alone_us, crowded_us] = [1, 16].map(|threads| {
            let rig = Rig::with(|it| it.durability(Durability::Process).segment_bytes(1 << 20));
            let (_engine, jobs) = rig.jobs();
            let work = || cycle(&jobs, CYCLES / threads);
            cpu_us(|| thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work))))
        });
        println!("{alone_us} µs on one thread, {crowded_us} µs on sixteen");
        assert!(crowded_us < 4 * alone_us);
    });
}
