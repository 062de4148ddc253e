//! The server: one thread, one mio loop, and a task for each socket.
//!
//! A [`session`] is a connection's state with no socket: requests in, reply bytes out. A
//! [`connection`] moves those bytes, and the [`reactor`] runs the connections.

mod connection;
mod handle;
mod listener;
mod options;
mod reactor;
mod scrape;
mod service;
mod session;
mod socket;

pub use handle::{Server, ServerStopper};
pub use options::{DEFAULT_ADDR, ServerOptions};
