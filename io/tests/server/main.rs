//! The server, as a client on loopback sees it.

mod blocking;
#[path = "../certificates/mod.rs"]
mod certificates;
mod faults;
mod flow;
mod frames;
mod greeting;
mod harness;
mod http;
mod inbox;
mod memory;
mod metrics;
mod pipelines;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod process;
mod queues;
mod rights;
mod routing;
mod store;
mod streams;
mod tls;
mod transactions;
