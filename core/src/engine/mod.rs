//! The engine: one directory, its log, its queues and streams, and the public doors to them.

mod backlog;
#[cfg(any(test, feature = "testing"))]
mod by_hand;
mod catalog;
mod claims;
mod cleaner;
mod files;
mod follower;
mod handle;
mod options;
pub(crate) mod pipeline;
mod queue;
mod reclaim;
mod replay;
mod shared;
mod stream;
mod subject;
mod transaction;
mod upkeep;

pub use follower::Follower;
pub use handle::Engine;
pub use options::EngineOptions;
pub use queue::Queue;
pub(crate) use replay::is_well_formed;
pub use stream::Stream;
pub use transaction::{Committed, Transaction};
