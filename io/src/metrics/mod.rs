//! What a server counts, and its Prometheus text.

mod page;
mod render;
mod traffic;

pub(crate) use render::render;
pub(crate) use traffic::{Counted, Traffic};
