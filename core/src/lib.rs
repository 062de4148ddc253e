//! A durable message engine that a program links, as it would link SQLite.

mod error;
mod sync;

pub use error::{Error, ErrorKind, Result};
