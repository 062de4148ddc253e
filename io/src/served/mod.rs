//! What a server serves: an engine of its own, or a store that any number of servers share.
//!
//! An engine's calls run on the thread that makes them. A store's run on the pool, so no loop waits for a database.

mod handle;
mod queue;

pub(crate) use handle::Served;
pub(crate) use queue::{ServedQueue, StoreQueue};
