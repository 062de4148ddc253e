//! The blocking client of a [`Server`](crate::Server).
//!
//! 1. A call has a connection to itself, and that returns to the pool only when no reply is owed on it.
//! 2. A change whose answer was lost is not sent again, unless dedupe keys make that safe, or on a
//!    shared directory a receipt. Its error says that the outcome is unknown.
//! 3. A reply of the wrong shape is an error, and never a panic.

mod admin;
mod backup;
mod call;
mod connection;
mod follower;
mod handle;
mod interrupt;
mod options;
mod pool;
mod request;
mod rows;
mod store;
mod streams;
mod transaction;

pub use follower::RemoteFollower;
pub use handle::Client;
pub use interrupt::on_signal;
pub use options::ClientOptions;
pub(crate) use pool::WaitLimit;
pub(crate) use transaction::Operation;
