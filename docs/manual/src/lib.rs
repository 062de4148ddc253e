//! Each Rust block of the README and of `docs/` is a test of this crate.

#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
mod readme {}

#[doc = include_str!("../../benchmarks.md")]
mod benchmarks {}

#[doc = include_str!("../../client.md")]
mod client {}

#[doc = include_str!("../../commands.md")]
mod commands {}

#[doc = include_str!("../../consuming.md")]
mod consuming {}

#[doc = include_str!("../../delivery.md")]
mod delivery {}

#[doc = include_str!("../../design.md")]
mod design {}

#[doc = include_str!("../../faults.md")]
mod faults {}

#[doc = include_str!("../../flow.md")]
mod flow {}

#[doc = include_str!("../../format.md")]
mod format {}

#[doc = include_str!("../../forwarding.md")]
mod forwarding {}

#[doc = include_str!("../../guarantees.md")]
mod guarantees {}

#[cfg(feature = "drivers")]
#[doc = include_str!("../../inbox.md")]
mod inbox {}

#[doc = include_str!("../../latency.md")]
mod latency {}

#[doc = include_str!("../../manifest.md")]
mod manifest {}

#[cfg(feature = "drivers")]
#[doc = include_str!("../../mongodb.md")]
mod mongodb {}

#[doc = include_str!("../../operating.md")]
mod operating {}

#[doc = include_str!("../../payments.md")]
mod payments {}

#[doc = include_str!("../../queues.md")]
mod queues {}

#[doc = include_str!("../../rescue.md")]
mod rescue {}

#[doc = include_str!("../../security.md")]
mod security {}

#[doc = include_str!("../../sharing.md")]
mod sharing {}

#[cfg(feature = "drivers")]
#[doc = include_str!("../../sql.md")]
mod sql {}

#[doc = include_str!("../../stock-clients.md")]
mod stock_clients {}

#[doc = include_str!("../../stores.md")]
mod stores {}

#[doc = include_str!("../../streams.md")]
mod streams {}

#[doc = include_str!("../../tutorial.md")]
mod tutorial {}

#[doc = include_str!("../../urls.md")]
mod urls {}

#[doc = include_str!("../../wire.md")]
mod wire {}
