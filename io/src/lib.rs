//! leaseq over sockets.
//!
//! A [`Server`] serves an [`Engine`](leaseq::Engine) to other processes. It speaks RESP, so any
//! Redis client is a client. Rust programs have [`Client`].

mod client;
mod metrics;
#[cfg(feature = "mongodb")]
pub mod mongodb;
mod open;
#[doc(hidden)]
pub mod operator;
mod pool;
#[cfg(feature = "postgres")]
pub mod postgres;
#[doc(hidden)]
pub mod resp;
mod server;
mod source;
#[cfg(feature = "sqlite")]
pub mod sqlite;
mod text_file;
mod tls;
mod url;

pub use client::{Client, ClientOptions, RemoteFollower};
pub use server::{DEFAULT_ADDR, Server, ServerOptions, ServerReloader, ServerStopper, Users};
pub use source::{LineCounts, LineSource, LineSourceError, LineSourceOptions};
pub use tls::ServerTls;
pub use url::StoreUrl;
// For the `leaseq` binary and the fuzz targets. Not part of the public interface.
#[doc(hidden)]
pub use {
    server::Conversation, server::http_routes, source::RawLine, source::Splitter,
    text_file::decoded,
};
