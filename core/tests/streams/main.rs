//! Streams and the relay, through the public interface.

mod calls;
mod crash;
mod followers;
mod keys;
mod model;
mod owners;
mod plain_follower;
mod relay;
mod retention;
mod rig;
mod stalled;
mod times;
