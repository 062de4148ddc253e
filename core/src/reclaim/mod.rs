//! Reclaiming: deleting segments in which nothing lives, and emptying those in which little does.
//!
//! It knows queues, streams and claims only as a [`Subject`], and records only by their [`Keys`]. A
//! survey notes the keys of new records in the [`Inventory`], unless they are dead by then. From then on the subject
//! is asked which keys are alive, so a segment that has grown cold is neither read nor written again.
//!
//! # Invariants
//!
//! - **K1.** Every record before the survey's cursor that replay needs has a key in the inventory, under
//!   its own segment or that of a copy.
//! - **K2.** A subject changes its memory before it publishes the record of that change, or does both
//!   under a lock that its side of [`Subject`] takes. So once the survey has passed the record that
//!   removes something, a refresh finds that gone.
//! - **K3.** A cut follows a refresh of every subject that the survey has met, and moves the head no
//!   further than the survey's cursor. So the keep list leaves out whatever a dropped record removed.
//! - **K4.** A cut first waits for every writer who has allocated, and syncs. So whatever made a key
//!   dead, or moved its record, is on disk before its segment goes, and no receiver still looks for it.

mod census;
mod cleaner;
mod evacuate;
mod glance;
mod inventory;
mod keys;
mod listing;
mod plan;
mod reclaimer;
mod refresh;
mod sheet;
mod sieve;
mod subject;
mod survey;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use cleaner::Pass;
pub(crate) use inventory::Inventory;
pub(crate) use keys::{Family, KeySet, Keys, Need, Page};
#[cfg(any(test, feature = "testing"))]
pub(crate) use listing::check_round_trip;
pub(crate) use plan::Urgency;
pub(crate) use reclaimer::{Cut, Reclaimer};
pub(crate) use sieve::Sieve;
pub(crate) use subject::{Move, Subject, Subjects};
pub(crate) use survey::Reach;
#[cfg(test)]
pub(crate) use walk::READ_RECORDS;
