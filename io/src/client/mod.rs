//! The blocking client of a [`Server`](crate::Server).

mod admin;
mod backup;
mod call;
mod connection;
mod follower;
mod handle;
mod options;
mod pool;
mod request;
mod rows;
mod store;
mod streams;

pub use follower::RemoteFollower;
pub use handle::Client;
pub use options::ClientOptions;
