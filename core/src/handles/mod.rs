//! What programs hold: the engine, its queues, streams and followers, and transactions.
//!
//! A handle checks its arguments and runs a step through the driver. It keeps no rule of its own.

mod backlog;
mod claims;
mod engine;
mod follower;
mod options;
mod pipeline;
mod queue;
mod schedules;
mod set;
mod stream;
mod transaction;

pub use engine::Engine;
pub use follower::Follower;
pub use options::EngineOptions;
pub use pipeline::Pipeline;
pub use queue::Queue;
pub use set::QueueSet;
pub use stream::Stream;
pub use transaction::{Committed, Transaction};
