//! One directory in several processes.

mod calls;
mod fork;
mod kills;
mod takeover;

use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use leaseq::{Durability, Engine, EngineOptions, Lease, QueueSpec, QueueStore, Receive};
use leaseq_io::SharedEngine;

const PATIENCE: Duration = Duration::from_secs(60);

fn quick() -> EngineOptions {
    Engine::options().durability(Durability::Process).segment_bytes(1 << 20)
}

/// With a queue `jobs`.
fn open(directory: impl AsRef<std::path::Path>) -> SharedEngine {
    let engine = SharedEngine::options().engine(quick()).open(directory).unwrap();
    if engine.spec("jobs").is_err() {
        engine.declare(QueueSpec::new("jobs")).unwrap();
    }
    engine
}

fn take(engine: &SharedEngine) -> Lease {
    engine.receive("jobs", Receive::up_to(1).wait(PATIENCE)).unwrap().remove(0)
}

#[track_caller]
fn wait_until(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE);
        thread::sleep(Duration::from_millis(1));
    }
}

/// This program again, running one test with `ROLE` set. It is killed when dropped.
struct Process(Child);

impl Process {
    fn start(test: &str, role: impl AsRef<std::ffi::OsStr>) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", test, "--nocapture"]).env("ROLE", role).stdout(Stdio::null());
        Self(command.spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and(self.0.wait()).unwrap();
    }
}
