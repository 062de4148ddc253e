//! Admission and workers, through their public interface.

mod channel;
mod channel_model;
mod policy;
mod rig;
mod worker;
mod worker_async;
mod worker_leases;
#[path = "../wrapped/mod.rs"]
mod wrapped;
