//! The port that any queue store implements, and what is built on the port alone.

mod asynchronous;
mod engine;
mod features;
mod manifest;
mod port;

pub use asynchronous::AsyncStore;
pub use features::QueueFeatures;
pub use manifest::QueueManifest;
pub use port::QueueStore;
