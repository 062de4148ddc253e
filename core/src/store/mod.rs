//! The port that any queue store implements, and what is built on the port alone.

mod asynchronous;
pub mod conformance;
pub mod document;
mod engine;
mod features;
mod manifest;
mod port;

pub use asynchronous::AsyncStore;
pub use document::queue::DocumentQueue;
pub use features::QueueFeatures;
pub use manifest::QueueManifest;
pub use port::QueueStore;
pub(crate) use port::Seal;
