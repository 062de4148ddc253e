//! The server: one thread, one mio loop, and a task for each socket. HTTP has a thread of its own.
//!
//! | folder | owns | imports |
//! |---|---|---|
//! | [`http`] | the dashboard, the metrics and the health checks | `transport`, `broker`, `access` |
//! | [`transport`] | the loop, listeners, sockets, TLS and limits | `resp`, `broker`, `memory` |
//! | [`resp`] | the commands, and the shapes of their replies | `broker`, `memory` |
//! | [`broker`] | what a call does, and when its reply may be sent | `memory`, `access` |
//! | [`access`] | users, passwords, rights and the trail | none of them |
//! | [`memory`] | the budget for what clients make the server hold | none of them |
//!
//! The files beside this one are the public handle, its options, the thread for a store's ticks, and the fuzz target's door. No folder
//! imports them: each gets its share of the options as a plain struct.

mod access;
mod broker;
mod conversation;
mod handle;
mod http;
mod memory;
mod options;
mod reloader;
mod resp;
mod ticks;
mod transport;

pub use access::Users;
pub use conversation::Conversation;
pub use handle::{Server, ServerStopper};
pub use http::routes as http_routes;
pub use options::{DEFAULT_ADDR, ServerOptions};
pub use reloader::ServerReloader;
