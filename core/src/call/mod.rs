//! How a call on a queue, a stream or the claims runs.
//!
//! A call is a [`Step`] that never blocks on the disk and never sleeps. One that cannot go on says why
//! with a [`Stall`], having changed nothing that it does not report. The [`driver`] then waits, blocking
//! or async, and runs it again. Long work ends each [`Slice`] with a stall too. [`atomic_commit`] stores one
//! change to several subjects.

pub(crate) mod atomic_commit;
pub(crate) mod driver;
pub(crate) mod slice;
mod step;

pub(crate) use slice::{FirstNow, Slice};
pub(crate) use step::{Done, InPlace, Stall, Step};
