//! Runs the programs of `leaseq work`, so that none outlives its lease or is blamed for its surroundings.
//!
//! ```text
//! worker ──socket── guard ── program ── whatever that starts
//!        ──socket── guard ── program
//! ```
//!
//! A *guard* is this binary again, in a session of its own. It runs one attempt at a time, and is used for
//! the next. It is a process, and not a thread of the worker, since it must act when the worker cannot:
//!
//! 1. It adopts the program's orphans, and reports [`Ending`](protocol::Ending) only once all of them are
//!    gone. The worker settles the message only after that.
//! 2. It knows when the lease lapses, and kills them all before then unless the worker has renewed it.
//! 3. It kills them all when its socket closes, which is how it learns of the worker's death.
//! 4. If it dies itself, the kernel kills the program's group (`lifeline`), and the worker the rest.
//!
//! | runs in | files |
//! |---|---|
//! | the worker | `attempt`, `guards`, `signals`, `secrets`, `descriptors` |
//! | a guard | `guard`, `program`, `watch`, `relay`, `lines`, `sink`, `lifeline` |
//! | both | `protocol`, `processes`, `dispositions` |

mod attempt;
mod descriptors;
mod dispositions;
mod guard;
mod guards;
mod lifeline;
mod lines;
mod processes;
mod program;
mod protocol;
mod relay;
mod secrets;
mod signals;
mod sink;
mod watch;
#[cfg(test)]
mod watch_tests;

pub(crate) use attempt::{Supervisor, Verdict};
pub(crate) use guard::run_if_guard;
pub(crate) use protocol::{HEADER_PREFIX, Invocation, Sharing};
pub(crate) use sink::WIPE_LINE;
