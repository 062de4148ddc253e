//! The `leaseq` binary, run as a user would run it.

mod forward;
mod input;
mod queues;
mod rescue;
mod rig;
mod serve;
mod store;
mod tail;
mod usage;
mod work;
