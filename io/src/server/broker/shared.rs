//! What the clients of one server share.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leaseq::Result;

use super::consumers::Consumers;
use super::rights::Scope;
use super::source::{Sets, Source};
use crate::metrics::{self, MemoryUse, Traffic};
use crate::served::Served;
use crate::server::access::Gate;
use crate::server::memory::Budget;

/// The server's options of the same names.
pub(crate) struct Config {
    pub(crate) max_unread_bytes: usize,
    pub(crate) max_memory: usize,
    pub(crate) memory_timeout: Duration,
    pub(crate) backup_timeout: Duration,
}

/// What is served, the users and the server's counts.
pub(crate) struct Broker {
    served: Served,
    gate: Arc<Gate>,
    consumers: Consumers,
    config: Config,
    traffic: Rc<Traffic>,
    budget: Rc<Budget>,
    sets: RefCell<Sets>,
    started: Instant,
}

/// How a protocol turns the names in a request into what a call is about.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub(super) broker: &'a Broker,
    pub(crate) scope: Scope<'a>,
}

impl Lookup<'_> {
    /// For names and their weights.
    pub(crate) fn set(self, queues: &[(&str, u32)]) -> Result<Source> {
        let Broker { sets, served, .. } = self.broker;
        sets.borrow_mut().get(queues).map(|set| Source::Set(served.clone(), set))
    }
}

impl Broker {
    pub(crate) fn new(served: impl Into<Served>, gate: Arc<Gate>, config: Config) -> Rc<Self> {
        let budget = Budget::new(config.max_memory);
        Rc::new(Self {
            served: served.into(),
            gate,
            consumers: Consumers::default(),
            config,
            traffic: Rc::default(),
            budget,
            sets: RefCell::default(),
            started: Instant::now(),
        })
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.gate
    }

    pub(crate) fn consumers(&self) -> &Consumers {
        &self.consumers
    }

    pub(crate) fn traffic(&self) -> &Rc<Traffic> {
        &self.traffic
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn memory_use(&self) -> MemoryUse {
        let budget = &self.budget;
        let (used, peak, limit) = (budget.used(), budget.peak(), budget.limit());
        MemoryUse { used, peak, limit, waiting: budget.waiting() }
    }

    /// The metrics that belong to no queue or stream, as Prometheus text.
    pub(crate) fn own_metrics(&self) -> Result<String> {
        metrics::render_server(
            self.served.engine(),
            &self.traffic,
            self.memory_use(),
            self.gate.failures(),
        )
    }

    pub(super) fn budget(&self) -> &Rc<Budget> {
        &self.budget
    }

    pub(crate) fn served(&self) -> &Served {
        &self.served
    }

    pub(super) fn config(&self) -> &Config {
        &self.config
    }
}
