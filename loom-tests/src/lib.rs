//! Loom models of the shipped source.
//!
//! The modules below are the files of `core/`, compiled against this crate's [`shim`].

#![cfg(test)]
// The models call only a part of what they compile.
#![allow(dead_code, unused_imports, unreachable_pub)]

#[path = "../../core/src/error.rs"]
mod error;

#[path = "../../core/src/sync"]
mod sync {
    pub(crate) use crate::shim;
    pub(crate) mod signal;
}

#[path = "../../core/src/delivery/mod.rs"]
mod delivery;

mod event;
mod models;
mod shim;
