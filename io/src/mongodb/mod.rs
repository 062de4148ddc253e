//! Queues on a MongoDB replica set.

mod abandoned;
mod address;
mod error;
mod layout;
mod read;
mod runtime;
mod store;
mod take;
mod write;

pub use store::MongoStore;
