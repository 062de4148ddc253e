//! Each Rust block of the README and of `docs/` is a test of this crate.

#![cfg(doctest)]

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/benchmarks.md")]
mod benchmarks {}

#[doc = include_str!("../../docs/client.md")]
mod client {}

#[doc = include_str!("../../docs/commands.md")]
mod commands {}

#[doc = include_str!("../../docs/consuming.md")]
mod consuming {}

#[doc = include_str!("../../docs/delivery.md")]
mod delivery {}

#[doc = include_str!("../../docs/design.md")]
mod design {}

#[doc = include_str!("../../docs/faults.md")]
mod faults {}

#[doc = include_str!("../../docs/format.md")]
mod format {}

#[doc = include_str!("../../docs/forwarding.md")]
mod forwarding {}

#[doc = include_str!("../../docs/guarantees.md")]
mod guarantees {}

#[cfg(feature = "drivers")]
#[doc = include_str!("../../docs/inbox.md")]
mod inbox {}

#[doc = include_str!("../../docs/manifest.md")]
mod manifest {}

#[cfg(feature = "drivers")]
#[doc = include_str!("../../docs/mongodb.md")]
mod mongodb {}

#[doc = include_str!("../../docs/operating.md")]
mod operating {}

#[doc = include_str!("../../docs/queues.md")]
mod queues {}

#[doc = include_str!("../../docs/rescue.md")]
mod rescue {}

#[cfg(feature = "drivers")]
#[doc = include_str!("../../docs/sql.md")]
mod sql {}

#[doc = include_str!("../../docs/stores.md")]
mod stores {}

#[doc = include_str!("../../docs/streams.md")]
mod streams {}

#[doc = include_str!("../../docs/urls.md")]
mod urls {}

#[doc = include_str!("../../docs/wire.md")]
mod wire {}
