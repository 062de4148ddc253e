//! Admission and workers, through their public interface.

mod channel;
mod channel_model;
mod policy;
mod rig;
mod worker;
mod worker_async;
mod worker_commit;
mod worker_flow;
mod worker_leases;
mod worker_outages;
mod worker_rig;
#[path = "../wrapped/mod.rs"]
mod wrapped;
