//! leaseq on SQLite, through [`rusqlite`].

pub mod inbox;

/// The version of the driver that these calls take.
pub use rusqlite;
