//! The engine through its public interface, one topic a file.

mod crash;
mod damage;
mod limits;
mod restart;
mod rig;
mod space;
mod threads;
mod tour;
mod waking;
