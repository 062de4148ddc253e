//! The work that rows give to leaseq.

pub(crate) mod cycle;
pub(crate) mod payloads;
pub(crate) mod threads;
pub(crate) mod wire;
