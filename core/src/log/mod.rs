//! The log: a sequence of checksummed records in memory-mapped segments.
//!
//! It knows nothing of queues. `docs/format.md` has the byte layouts and `docs/design.md` the reasons.
//! [`Log`] joins the parts, each of which builds on [`format`](mod@format) and [`append`] alone.
//!
//! # Invariants
//!
//! - **L1.** Any thread may take bytes from `Segment::tail` with one `fetch_add`, or from
//!   `Segment::side_chunk` with one swap. It then owns them as an [`Extent`](append::Extent), and
//!   alone writes them, once. It must publish or pad all of them.
//! - **L2.** The owner stores the second word of a record's header last, with release, and that word is
//!   never zero. Anyone else reads the first word and the body only after an acquire load has seen it.
//! - **L3.** `Segments::list` holds the cold segments, the kept ones, and consecutive numbers from the head
//!   on. Only the holder of `Space`'s lock changes it. Any pinned thread may read it.
//! - **L4.** Only the holder of `Space`'s lock sets the spare bit of `Segments::active`, once the spare is
//!   in the list. Any thread may then move on to the spare, after sealing the active segment, unless the
//!   lock's holder has cleared the bit first.
//! - **L5.** A record that changes or ends a message never lies in an older segment than that message, or
//!   than an earlier change. So what replay needs of a state is in its newest segment.
//! - **L6.** Only the holder of `Space`'s lock writes `Space::reserve_bytes`, `Space::other_bytes` and
//!   `Space::gate`. It raises the gate before it adds a spare made from the reserve.
//!
//! [`commit`] has the invariants of syncing.

mod append;
mod commit;
mod copy;
mod facade;
mod format;
mod keep;
mod recovery;
mod space;
mod trash;
mod unmap;

pub(crate) use append::{Batch, Encode, Filled, Writer};
pub use commit::LogStats;
pub(crate) use commit::{Completes, Completion, Ticket};
#[cfg(test)]
pub(crate) use copy::read_around_faults;
pub(crate) use copy::{CHUNK_BYTES, Overlay, Source, Target, correct_all};
pub(crate) use facade::Log;
pub(crate) use format::checkpoint::FILE_NAME as CHECKPOINT_FILE;
pub(crate) use format::frame::framed;
pub use format::is_log_file;
pub(crate) use format::keep_list::KeepList;
pub(crate) use format::marks::Mark;
pub(crate) use format::record::{Place, Record};
pub(crate) use format::segment::is_cold;
pub(crate) use format::{Position, Summary, preview};
pub(crate) use keep::ColdWriter;
pub use recovery::{OpenReport, Skipped};
pub(crate) use recovery::{Recovery, Scan};
pub(crate) use space::{BLOCK_BYTES, Config, Demand, STATE_BYTES, SpaceClass};
pub(crate) use unmap::unmap_closed;
