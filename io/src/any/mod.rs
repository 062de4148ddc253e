//! Queues and streams by name, wherever they are. The command line and the language bindings are built on it.
//!
//! Each call picks a [`Route`] and is passed on. No rule of queues or streams is written here.

mod handle;
mod operate;
mod queue_store;
mod streams;
mod transaction;

pub use handle::AnyStore;
pub(crate) use handle::{Place, Route, closed};
pub use streams::AnyFollower;
pub use transaction::AnyTransaction;
