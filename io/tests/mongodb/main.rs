//! Tests against a real MongoDB replica set. `.ci/mongodb` starts one, and runs them all.

mod connecting;
mod cost;
#[path = "../failover/mod.rs"]
mod failover;
mod faults;
mod layout;
mod queues;
mod rig;
