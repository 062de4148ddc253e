//! The port that any queue store implements, and what is built on the port alone.

mod engine;
mod features;
mod port;

pub use features::QueueFeatures;
pub use port::QueueStore;
