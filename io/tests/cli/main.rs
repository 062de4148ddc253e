//! The `leaseq` binary, run as a user would run it.

mod access;
#[path = "../certificates/mod.rs"]
mod certificates;
mod confirm;
mod declare;
mod flow;
mod forward;
mod input;
mod looking;
mod operators;
mod queues;
mod rescue;
mod rig;
mod secrets;
mod serve;
mod sharing;
mod stdio;
mod store;
mod tail;
mod usage;
mod work;
