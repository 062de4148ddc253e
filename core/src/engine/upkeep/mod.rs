//! The work that no caller waits for, in short steps, and the two ways to run those.
//!
//! Each of five [duties](duty::Duty) says what its next step is, and does it. [`threads`] gives each duty a
//! thread, and [`Manual`] runs them all on the program's.

mod alarms;
mod breather;
mod duty;
mod flush;
mod manual;
mod prepare;
mod reclaim;
mod threads;
mod ticks;

pub(crate) use manual::Manual;
pub(crate) use threads::{ThreadHook, start};
