//! What callers do with a queue. Each call is a step, as [`call`](crate::call) describes, and uses the
//! ring and the table through their methods.
//!
//! A call about one message applies that message's timer. One that compares or counts messages applies all
//! that were due at its [`FirstNow`](crate::call::FirstNow), in slices.

mod admin;
mod arrival;
mod caps;
mod clear;
mod enqueue;
mod in_place;
mod inspect;
mod list;
pub(crate) mod plan;
mod receive;
mod route;
mod settle;
pub(crate) mod single;
mod tidy;
mod transfer;

pub(crate) use admin::{
    Redeclaring, Redriving, cancel, discard, discard_keyed, end_leases, redeclare, redrive,
    redrive_all, remove, set_paused, store,
};
pub(crate) use clear::{destroy, purge};
pub(crate) use enqueue::enqueue;
pub(crate) use in_place::enqueue_with;
#[cfg(any(test, feature = "testing"))]
pub(crate) use inspect::key_holder;
pub(crate) use inspect::{Counting, full_stats, held, is_settled, stats};
pub(crate) use list::{Listing, dead_letters, find, peek};
pub(crate) use receive::receive;
pub(crate) use route::{Routed, find_outbound, route};
pub(crate) use settle::{ack, extend, nack, release};
pub(crate) use tidy::tidy;
pub(crate) use transfer::{edit, transfer};
