//! The locked half of a queue: every message that is not plain, or is past its first delivery.
//!
//! [`Table`] is a plain, single-threaded structure. It keeps its indexes, timers, groups, tenants and dedupe keys
//! in step with its entries, and nothing outside this folder touches those. No method's work grows with
//! the number of entries, beyond a search in a tree. [`SharedTable`] puts it behind the queue's lock, with
//! the two facts that lock-free calls need of it.

mod bounds;
mod directory;
mod entries;
mod entry;
mod facade;
mod few;
mod groups;
mod index;
mod keys;
mod line;
mod notes;
mod pages;
mod seq_set;
mod shared;
mod tenants;
#[cfg(test)]
mod tests;
#[cfg(test)]
pub(crate) mod touched;
mod turns;
mod windows;

pub(crate) use entry::{Entry, NewEntry};
pub(crate) use facade::Table;
pub(crate) use groups::GroupName;
pub(crate) use keys::{Holder, Key};
pub(crate) use shared::{SharedTable, TableGuard};
pub(crate) use turns::Turn;
