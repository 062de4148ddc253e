//! Queues in a database: a small trait that a database implements, and the stores that need none.
//!
//! [`DocumentStore`] is the contract, and knows nothing of queues. [`MemoryStore`] and [`FileStore`]
//! implement it, and [`DocumentQueue`](crate::DocumentQueue) builds queues on any implementation. A
//! write is applied whole or not at all, and only if each document has the version that the writer
//! read. That is all the coordination there is between processes.

pub(crate) mod codec;
pub(crate) mod file;
mod memory;
pub(crate) mod message_codec;
mod port;
pub(crate) mod queue;
mod reads;
mod table;
mod takes;

pub use file::FileStore;
pub use memory::MemoryStore;
pub use port::{Bodies, Change, Document, DocumentStore, Index, Stamp, Tally, Unnumbered};
pub use queue::Watcher;
#[cfg(feature = "testing")]
pub(crate) use queue::fuzz;
pub use reads::{Answers, Reads, Scan};
pub use takes::{Most, Taken, Timers};
