//! The Rust client, against a server on loopback.

mod backup;
mod calls;
mod connecting;
mod lost_answers;
mod proxy;
mod rig;
mod streams;
