//! The engine through its public interface, one topic a file.

mod callbacks;
mod clock;
mod cpu;
mod crash;
mod damage;
mod directory;
mod flow;
mod fork;
mod full_disk;
mod in_memory;
mod large_table;
mod limits;
#[path = "../logged/mod.rs"]
mod logged;
mod restart;
mod restore;
mod rig;
mod routing;
mod schedules;
mod shared_blocks;
mod space;
mod threads;
mod tour;
mod transfer;
mod waking;
