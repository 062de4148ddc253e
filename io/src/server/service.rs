//! What the connections of one server share.

use std::time::Instant;

use leaseq::Engine;

use super::options::ServerOptions;
use crate::metrics::Traffic;

pub(super) struct Service {
    pub(super) engine: Engine,
    pub(super) options: ServerOptions,
    pub(super) traffic: Traffic,
    pub(super) started: Instant,
}

impl Service {
    pub(super) fn new(engine: Engine, options: ServerOptions) -> Self {
        Self { engine, options, traffic: Traffic::default(), started: Instant::now() }
    }

    pub(super) fn greeting_deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.options.greeting_timeout)
    }

    pub(super) fn closing_deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.options.shutdown_timeout)
    }
}
