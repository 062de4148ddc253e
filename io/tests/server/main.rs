//! The server, as a client on loopback sees it.

mod blocking;
mod frames;
mod greeting;
mod harness;
mod queues;
mod streams;
mod transactions;
