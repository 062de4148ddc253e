//! The work that rows give to leaseq.

pub(crate) mod bystanders;
pub(crate) mod cycle;
pub(crate) mod dashboard;
#[cfg(feature = "stores")]
mod databases;
pub(crate) mod large;
pub(crate) mod paced;
pub(crate) mod payloads;
pub(crate) mod stores;
pub(crate) mod threads;
pub(crate) mod tls;
pub(crate) mod wire;
