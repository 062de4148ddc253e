//! A server's own counts. Only the loop's thread touches them.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) connections: Gauge,
    pub(crate) blocked: Gauge,
    pub(crate) following: Gauge,
    /// Those of `blocked` that wait for room in a store.
    pub(crate) paused_puts: Gauge,
    /// Connections with TLS that are being told why they are turned away.
    pub(crate) refusing: Gauge,
    pub(crate) accepted: Counter,
    pub(crate) rejected: Counter,
    pub(crate) accept_failures: Counter,
    pub(crate) tls_failures: Counter,
    pub(crate) broken_frames: Counter,
    pub(crate) commands: Counter,
    pub(crate) errors: Counter,
    pub(crate) unsent_leases: Counter,
    pub(crate) memory_refusals: Counter,
    pub(crate) stalled: Counter,
    pub(crate) received_bytes: Counter,
    pub(crate) sent_bytes: Counter,
}

/// The state of the memory budget, in bytes, and how many connections wait for it.
#[derive(Clone, Copy)]
pub(crate) struct MemoryUse {
    pub(crate) used: usize,
    pub(crate) peak: usize,
    pub(crate) limit: usize,
    pub(crate) waiting: usize,
}

#[derive(Default)]
pub(crate) struct Counter(Cell<u64>);

/// Counts the [`GaugeGuard`]s that exist, so that no way out of a task can forget to count down.
#[derive(Default)]
pub(crate) struct Gauge(Rc<()>);

pub(crate) struct GaugeGuard {
    _gauge: Rc<()>,
}

impl Counter {
    #[inline]
    pub(crate) fn add(&self, count: u64) {
        self.0.set(self.0.get().wrapping_add(count));
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.get()
    }
}

impl Gauge {
    pub(crate) fn enter(&self) -> GaugeGuard {
        GaugeGuard { _gauge: self.0.clone() }
    }

    pub(crate) fn get(&self) -> u64 {
        Rc::strong_count(&self.0) as u64 - 1
    }
}
