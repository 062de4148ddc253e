//! One open directory: its log, the catalog of its queues and streams, replay, and upkeep.
//!
//! [`Shared`] is what the handles and the threads have in common. Nothing here knows the handles.

mod cancellations;
mod catalog;
mod replay;
mod routing;
mod shared;
pub(crate) mod upkeep;

pub(crate) use cancellations::Cancelled;
pub(crate) use replay::{has_payload, is_well_formed};
pub(crate) use shared::{Settings, Shared};
