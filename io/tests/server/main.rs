//! The server, as a client on loopback sees it.

mod blocking;
mod faults;
mod flow;
mod frames;
mod greeting;
mod harness;
mod inbox;
mod memory;
mod metrics;
mod pipelines;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod process;
mod queues;
mod routing;
mod streams;
mod transactions;
