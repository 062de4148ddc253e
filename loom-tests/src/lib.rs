//! Loom models of the shipped source.
//!
//! The modules below are the files of `core/`, compiled against this crate's [`shim`].

#![cfg(test)]
// The models call only a part of what they compile.
#![allow(dead_code, unused_imports, unreachable_pub)]

#[path = "../../core/src/api/mod.rs"]
mod api;
#[path = "../../core/src/call/mod.rs"]
mod call;
#[path = "../../core/src/clock/mod.rs"]
mod clock;
#[path = "../../core/src/collections/mod.rs"]
mod collections;
#[path = "../../core/src/error.rs"]
mod error;
#[path = "../../core/src/limits.rs"]
mod limits;
#[path = "../../core/src/log/mod.rs"]
mod log;
#[path = "../../core/src/queue/mod.rs"]
mod queue;
#[path = "../../core/src/reclaim/mod.rs"]
mod reclaim;
#[path = "../../core/src/storage/mod.rs"]
mod storage;

#[path = "../../core/src/sync"]
mod sync {
    pub(crate) use crate::shim;
    pub(crate) mod background;
    pub(crate) mod contain;
    pub(crate) mod epoch;
    pub(crate) mod garbage;
    pub(crate) mod line;
    pub(crate) mod locks;
    pub(crate) mod notify;
    pub(crate) mod once_box;
    pub(crate) mod rcu_list;
    pub(crate) mod shelf;
    pub(crate) mod signal;
    pub(crate) mod timer;
    pub(crate) mod wait;
}

#[path = "../../core/src/delivery/mod.rs"]
mod delivery;

#[path = "../../core/src/stream/follow"]
mod follow {
    pub(crate) mod audience;
    mod deltas;
    pub(crate) mod seat;
    pub(crate) mod tip;
}

#[path = "../../core/src/admission"]
mod admission {
    pub(crate) mod limiter;
}

mod event;
mod memory;
mod models;
mod pinning;
mod shim;
