//! What the clients of one server share.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use leaseq::{Durability, Engine, LogStats, Queue, Result, Stream};

use super::source::{Sets, Source};
use crate::metrics::{self, MemoryUse, Traffic};
use crate::server::memory::Budget;

/// The server's options of the same names.
pub(crate) struct Config {
    pub(crate) password: Option<Vec<u8>>,
    pub(crate) max_unread_bytes: usize,
    pub(crate) max_memory: usize,
    pub(crate) memory_timeout: Duration,
    pub(crate) backup_timeout: Duration,
}

/// The engine, which nothing outside this folder touches, and the server's counts.
pub(crate) struct Broker {
    engine: Engine,
    config: Config,
    traffic: Rc<Traffic>,
    budget: Rc<Budget>,
    sets: RefCell<Sets>,
    started: Instant,
}

impl Broker {
    pub(crate) fn new(engine: Engine, config: Config) -> Rc<Self> {
        let budget = Budget::new(config.max_memory);
        Rc::new(Self {
            engine,
            config,
            traffic: Rc::default(),
            budget,
            sets: RefCell::default(),
            started: Instant::now(),
        })
    }

    pub(crate) fn queue(&self, name: &str) -> Result<Queue> {
        self.engine.queue(name)
    }

    /// For names and their weights.
    pub(crate) fn set(&self, queues: &[(&str, u32)]) -> Result<Source> {
        self.sets.borrow_mut().get(queues).map(|set| Source::Set(self.engine.clone(), set))
    }

    pub(crate) fn stream(&self, name: &str) -> Result<Stream> {
        self.engine.stream(name)
    }

    pub(crate) fn has_password(&self) -> bool {
        self.config.password.is_some()
    }

    pub(crate) fn traffic(&self) -> &Rc<Traffic> {
        &self.traffic
    }

    /// The server's uptime, the engine's durability, and what its log holds.
    pub(crate) fn status(&self) -> (Duration, Durability, LogStats) {
        (self.started.elapsed(), self.engine.durability(), self.engine.log_stats())
    }

    /// The number that tells this server's directory from any other.
    pub(crate) fn identity(&self) -> Option<u64> {
        leaseq::QueueStore::identity(&self.engine).ok().flatten()
    }

    pub(crate) fn memory_use(&self) -> MemoryUse {
        let budget = &self.budget;
        let (used, peak, limit) = (budget.used(), budget.peak(), budget.limit());
        MemoryUse { used, peak, limit, waiting: budget.waiting() }
    }

    /// Hands `send` every metric, as Prometheus text in pieces.
    pub(crate) async fn metrics(&self, send: impl AsyncFnMut(&str) -> Result<()>) -> Result<()> {
        metrics::render(&self.engine, &self.traffic, self.memory_use(), send).await
    }

    pub(super) fn budget(&self) -> &Rc<Budget> {
        &self.budget
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(super) fn config(&self) -> &Config {
        &self.config
    }
}
