//! leaseq over sockets.
//!
//! A [`Server`] serves an [`Engine`](leaseq::Engine) to other processes. It speaks [`resp`], so any
//! Redis client is a client.

mod metrics;
pub mod resp;
mod server;

pub use server::{DEFAULT_ADDR, Server, ServerOptions, Stopper};
