//! The port that any queue store implements, the features that a store may lack, and [`AsyncStore`].
//!
//! A store refuses what its [`QueueFeatures`] lack before it changes anything. [`AsyncStore`] calls an
//! engine through its async methods and any other store on a thread pool, and releases the leases of a
//! receive that was dropped.

mod asynchronous;
mod engine;
mod features;
mod poll;
mod port;
mod waits;

pub use asynchronous::AsyncStore;
pub use features::QueueFeatures;
pub(crate) use features::lacks;
pub(crate) use poll::ask_each;
pub use port::{QueueStore, Seal};
pub use waits::Waits;
pub(crate) use waits::{SHORTEST_POLL, Wait};
