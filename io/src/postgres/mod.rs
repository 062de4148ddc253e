//! leaseq on PostgreSQL, through [`postgres`] or [`tokio_postgres`].

pub mod inbox;

/// The version of the blocking driver that these calls take.
pub use ::postgres;
/// The version of the async driver that these calls take.
pub use tokio_postgres;
