//! Tests that need the internals: an engine without threads, and compaction at chosen moments.

mod claims;
mod model;
