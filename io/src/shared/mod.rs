//! One directory for several processes.
//!
//! 1. Whoever holds the directory's lock is its *owner*, and only the holder of that lock makes or removes the socket.
//! 2. The owner listens from before it reads the log until after it has closed it. So a process that finds the
//!    directory locked and nobody listening has met an engine that does not share, or the instant between two owners.
//! 3. Each attached process keeps one silent connection, and tries for the lock when that ends.
//! 4. A process that has taken over serves its own calls that were under way through the socket, like anyone's.

mod handle;
mod member;
mod options;
mod owner;

pub use handle::SharedEngine;
pub(crate) use member::Member;
pub use options::{Reached, SharedOptions};
pub use owner::Owner;
