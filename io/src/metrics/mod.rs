//! What a server counts, and its Prometheus text.
//!
//! [`Traffic`] is counted on the loop's thread alone, so it needs no atomics. All else is read from the
//! engine or the store when [`render_named`] is called, and nothing is kept between two calls.

mod census;
mod families;
mod named;
mod render;
mod traffic;

pub(crate) use census::Census;
pub(crate) use render::{render_named, render_server};
pub(crate) use traffic::{Gauge, GaugeGuard, MemoryUse, Traffic};
