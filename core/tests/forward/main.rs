//! The outbox and the replicator, through their public interface.

mod backlog;
mod model;
mod outbox;
mod plain;
mod replicator;
mod rig;
mod threads;
