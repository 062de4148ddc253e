//! Files, directories and mappings.
//!
//! The log reaches the file system only through [`Storage`] and [`File`], so that tests can put a
//! simulated disk behind it. [`Directory`] is the real one, and holds the platform calls.

mod directory;
mod file;
mod file_system;
mod lender;
mod lock;
mod mapping;
mod memory;
mod owner;
#[cfg(target_os = "linux")]
mod pages;
mod process;
mod seam;

pub(crate) use directory::Directory;
pub(crate) use file_system::Capacity;
pub(crate) use lender::{Lender, Loans};
pub(crate) use lock::{Access, ITSELF, Locks};
pub(crate) use mapping::{Frame, Mapping};
pub(crate) use memory::Memory;
pub(crate) use process::Lazy;
pub use process::{NotInherited, PerProcess, Process, ProcessBound, hold_forks};
pub(crate) use seam::{File, Purpose, Storage};
