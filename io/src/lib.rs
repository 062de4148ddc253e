//! leaseq over sockets.
//!
//! A [`Server`] serves an [`Engine`](leaseq::Engine) to other processes. It speaks [`resp`], so any
//! Redis client is a client. Rust programs have [`Client`].

mod client;
mod metrics;
pub mod resp;
mod server;

pub use client::{Client, ClientOptions, RemoteFollower};
pub use server::{DEFAULT_ADDR, Server, ServerOptions, Stopper};
