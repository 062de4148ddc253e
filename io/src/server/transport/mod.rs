//! Moving bytes: the mio loop, the listeners, the sockets, and the limits on connections.
//!
//! 1. One thread runs every task, and no task blocks it. A task with more to do yields after a
//!    bounded turn, so a busy client cannot starve the others.
//! 2. A connection is read only when its requests so far have been served, and only as far as the
//!    memory budget has room. One that holds memory and stops is closed once others need it.
//! 3. Unless the loop fails, a connection that ends releases its unsent leases, even after a panic.
//! 4. Sockets never hold the last descriptors, which the engine needs.
//! 5. Without a password, only the server's own user and root may send commands.

mod admission;
mod connection;
mod deadlock;
mod descriptors;
mod desk;
mod limits;
mod listener;
mod peer;
mod reactor;
mod socket;
mod stall;
mod tls;

pub(super) use descriptors::has_room_for_http;
pub(super) use desk::Desk;
pub(super) use limits::Limits;
pub(super) use listener::Listener;
pub(super) use peer::{SocketTable, is_trusted, tcp_user};
pub(super) use reactor::{LoopWaker, Reactor};

#[cfg(test)]
mod tests;
