//! leaseq on SQLite, through [`rusqlite`]: a store for queues, and the inbox.

mod database;
mod documents;
mod failure;
pub mod inbox;
mod store;
mod transaction;

/// The version of the driver that these calls take.
pub use rusqlite;
pub use store::SqliteStore;
pub use transaction::enqueue;
