//! Streams and the relay, through the public interface.

mod calls;
mod rig;
