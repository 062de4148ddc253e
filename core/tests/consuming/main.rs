//! Admission and workers, through their public interface.

mod rig;
mod worker;
mod worker_async;
mod worker_leases;
#[path = "../wrapped/mod.rs"]
mod wrapped;
