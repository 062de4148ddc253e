//! The functions of `include/leaseq.h`, which documents them.
//!
//! 1. Every function runs inside [`status::call`], so no panic reaches C.
//! 2. Raw pointers are read and written only in [`pointers`]. Its types stand in the signatures, where they mean
//!    that the caller has kept the header's rules.
//! 3. A handle is a number that [`handles`] looks up, so a wrong one is an error.

#![allow(unsafe_code, reason = "each exported name is an unsafe attribute")]

mod buffer;
mod engine;
mod handles;
mod named;
mod options;
mod pointers;
mod queue;
mod status;
mod stream;
mod transaction;
mod values;
