//! The work that rows give to leaseq.

pub(crate) mod bystanders;
pub(crate) mod cycle;
pub(crate) mod dashboard;
pub(crate) mod large;
pub(crate) mod paced;
pub(crate) mod payloads;
#[cfg(feature = "postgres")]
mod postgres_server;
#[cfg(feature = "stores")]
mod replica_set;
pub(crate) mod stores;
pub(crate) mod threads;
pub(crate) mod tls;
pub(crate) mod wire;
