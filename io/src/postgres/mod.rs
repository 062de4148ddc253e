//! leaseq on PostgreSQL, through [`postgres`] or [`tokio_postgres`]: a store for queues, and the inbox.
//!
//! Each call of the store is one statement, on a primary, with a synced commit. A change that gets no
//! clear refusal has an unknown outcome. [`enqueue`] and the inbox run in the application's transaction.

mod address;
mod clutter;
mod connection;
mod documents;
mod failure;
pub mod inbox;
mod listener;
mod pool;
mod pooler;
mod query;
mod reminder;
mod schema;
mod settings;
mod store;
mod tls;
mod transaction;
mod vacuum;
mod verifier;

/// The version of the blocking driver that these calls take.
pub use ::postgres;
pub use store::{PostgresOptions, PostgresStore};
/// The version of the async driver that these calls take.
pub use tokio_postgres;
pub use transaction::{enqueue, enqueue_async};
