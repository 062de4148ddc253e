//! A server with the queue `jobs`, on a free loopback port.

use std::time::{Duration, Instant};

use leaseq::{Durability, Engine, ManualClock, Queue, QueueSpec};
use leaseq_io::{Client, Server, ServerOptions};
use tempfile::TempDir;

use crate::proxy::Proxy;

/// Turns a hang into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) engine: Engine,
    pub(crate) jobs: Queue,
    pub(crate) clock: ManualClock,
    pub(crate) dir: TempDir,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Server::options())
    }

    pub(crate) fn with(server: ServerOptions) -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
        let options = Engine::options().durability(Durability::Process).clock(clock.clone());
        let engine = options.open(dir.path().join("data")).unwrap();
        let jobs = engine.declare(QueueSpec::new("jobs")).unwrap();
        let server = server.listen(([127, 0, 0, 1], 0).into()).start(&engine).unwrap();
        Self { server, engine, jobs, clock, dir }
    }

    pub(crate) fn client(&self) -> Client {
        Client::connect(self.server.addr().unwrap()).unwrap()
    }

    pub(crate) fn proxy(&self) -> Proxy {
        Proxy::start(self.server.addr().unwrap())
    }

    pub(crate) fn proxied(&self) -> (Proxy, Client) {
        let proxy = self.proxy();
        let client = Client::connect(proxy.addr).unwrap();
        (proxy, client)
    }
}

#[track_caller]
pub(crate) fn wait_until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
