//! The engine: one directory, its log and its queues, and the public doors to them.

mod catalog;
mod handle;
mod options;
mod pipeline;
mod queue;
mod queue_admin;
mod reclaim;
mod replay;
mod shared;
mod transaction;
mod upkeep;

pub use handle::Engine;
pub use options::EngineOptions;
pub use pipeline::Pipeline;
pub use queue::Queue;
pub use transaction::Transaction;
