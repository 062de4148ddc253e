//! The calls and options for programs that count microseconds.

mod counts;
mod in_place;
mod manual;
mod options;

use std::time::Duration;

use leaseq::{
    Durability, Engine, EngineOptions, ManualClock, Queue, QueueSpec, Upkeep, UpkeepBudget,
    UpkeepLeft,
};
use tempfile::TempDir;

const SECOND: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(60);

/// An engine whose upkeep the test runs, by a clock that the test moves.
struct Rig {
    engine: Engine,
    jobs: Queue,
    clock: ManualClock,
    options: EngineOptions,
    dir: TempDir,
}

impl Rig {
    fn new() -> Self {
        Self::with(|options| options)
    }

    fn with(change: impl FnOnce(EngineOptions) -> EngineOptions) -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let options = Engine::options().durability(Durability::Process).upkeep(Upkeep::Manual);
        let options = change(options.clock(clock.clone()));
        let engine = options.open(&dir).unwrap();
        let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
        Self { engine, jobs, clock, options, dir }
    }

    fn reopen(&mut self) {
        self.engine.close().unwrap();
        self.engine = self.options.open(&self.dir).unwrap();
        self.jobs = self.engine.queue("jobs").unwrap();
    }

    fn keep_up(&self) {
        let budget = UpkeepBudget::new(PATIENCE).may_wait_for_disk(true);
        assert_eq!(self.engine.run_upkeep(budget).unwrap(), UpkeepLeft::Nothing);
    }

    fn cycle(&self, payload: &[u8]) {
        self.jobs.enqueue(payload).unwrap();
        let lease = self.jobs.try_receive().unwrap().unwrap();
        assert!(lease.payload() == payload && self.jobs.ack(lease.receipt()).unwrap());
    }

    fn syncs(&self) -> u64 {
        self.engine.log_stats().syncs
    }
}
