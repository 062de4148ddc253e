//! Tests that need the internals: an engine without threads, and compaction at chosen moments.

mod bad_blocks;
mod claims;
mod fixture;
mod frozen;
mod malformed;
mod power;
