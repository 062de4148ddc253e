//! The work that no caller waits for, and the threads that do it.

mod threads;

pub(crate) use threads::start;
