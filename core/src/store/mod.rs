//! The port that any queue store implements, and what is built on the port alone.

mod asynchronous;
pub mod conformance;
pub mod document;
mod engine;
mod features;
mod manifest;
mod port;

pub use asynchronous::AsyncStore;
pub use features::QueueFeatures;
pub use manifest::QueueManifest;
pub use port::QueueStore;
pub(crate) use port::Seal;

/// Has the tests compile and run the manual's examples.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../docs/queues.md")]
    struct Queues;
    #[doc = include_str!("../../../docs/manifest.md")]
    struct Manifest;
    #[doc = include_str!("../../../docs/stores.md")]
    struct Stores;
}
