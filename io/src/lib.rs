//! leaseq over sockets.
//!
//! A [`Server`] serves an [`Engine`](leaseq::Engine) to other processes. It speaks RESP, so any
//! Redis client is a client. Rust programs have [`Client`]. The processes of one machine need no server: a
//! [`SharedEngine`] opens one directory in all of them.

mod any;
mod client;
#[doc(hidden)]
pub mod libpq;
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
mod served;
mod server;
mod shared;
mod source;
#[cfg(feature = "sqlite")]
pub mod sqlite;
mod text_file;
mod tls;
mod unix_socket;
mod url;

pub use any::{AnyFollower, AnyStore, AnyTransaction};
pub use client::{Client, ClientOptions, RemoteFollower};
pub use server::{DEFAULT_ADDR, Server, ServerOptions, ServerReloader, ServerStopper, Users};
pub use shared::{SharedEngine, SharedOptions};
pub use source::{LineCounts, LineSource, LineSourceError, LineSourceOptions};
pub use tls::ServerTls;
pub use url::StoreUrl;
// For the `leaseq` binary, the bindings and the fuzz targets. Not part of the public interface.
#[doc(hidden)]
pub use {
    client::on_signal, server::Conversation, server::http_routes, shared::Owner, shared::Reached,
    source::RawLine, source::Splitter, text_file::decoded,
};
