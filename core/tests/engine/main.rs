//! The engine through its public interface, one topic a file.

mod cpu;
mod crash;
mod damage;
mod full_disk;
mod limits;
mod restart;
mod rig;
mod space;
mod threads;
mod tour;
mod waking;
