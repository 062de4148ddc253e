//! Streams and the relay, through the public interface.

mod calls;
mod crash;
mod followers;
mod model;
mod owners;
mod relay;
mod retention;
mod rig;
