//! Concurrency building blocks.
//!
//! Code that threads share takes its primitives from [`shim`] alone. The `loom-tests` crate compiles
//! the same source files against a shim of its own, so the checked code is the shipped code.

pub(crate) mod background;
pub(crate) mod contain;
pub(crate) mod epoch;
mod garbage;
pub(crate) mod line;
pub(crate) mod locks;
pub(crate) mod notify;
pub(crate) mod once_box;
mod pinning;
pub(crate) mod pool;
pub(crate) mod rcu_list;
mod shelf;
pub(crate) mod shim;
pub(crate) mod signal;
#[cfg(test)]
pub(crate) mod stepping;
pub(crate) mod timer;
pub(crate) mod wait;
