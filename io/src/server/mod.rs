//! The server: one thread, one mio loop, and a task for each socket.
//!
//! | folder | owns | imports |
//! |---|---|---|
//! | [`transport`] | the loop, listeners, sockets and limits | `resp`, `broker`, `memory` |
//! | [`resp`] | the commands, and the shapes of their replies | `broker`, `memory` |
//! | [`broker`] | what a call does, and when its reply may be sent | `memory` |
//! | [`memory`] | the budget for what clients make the server hold | none of them |
//!
//! The files beside this one are the public handle, its options, and the fuzz target's door. No folder
//! imports them: each gets its share of the options as a plain struct.

mod broker;
mod conversation;
mod handle;
mod memory;
mod options;
mod resp;
mod transport;

pub use conversation::Conversation;
pub use handle::{Server, ServerStopper};
pub use options::{DEFAULT_ADDR, ServerOptions};
