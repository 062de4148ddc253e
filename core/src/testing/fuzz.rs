//! Doors for the fuzz targets, which could not otherwise get past a checksum. Nothing here is promised.

pub use crate::claims::fuzz::fuzz_claim_records;
pub use crate::document::fuzz::fuzz_documents;
pub use crate::forward::fuzz::fuzz_backlog_record;
use crate::queue::record;
pub use crate::stream::fuzz::fuzz_stream_records;
pub use crate::testing::memory::{MemoryDirectory, fuzz_flush};
pub use crate::testing::simulation::fuzz_operations;

/// Any record at all: its kind, flags, subject and body.
pub type RawRecord<'a> = (u8, u8, u32, &'a [u8]);

/// Parses a queue's record, and checks that an event which parses survives being written back.
pub fn fuzz_queue_record((kind, flags, _, body): RawRecord<'_>) {
    record::fuzz::check_round_trip(kind, flags, body);
}

/// Parses the body of a keep list, and checks that shares which parse survive being written back.
pub fn fuzz_keep_list(body: &[u8]) {
    let list = crate::log::KeepList::decode_body(4, true, body);
    list.and_then(|list| list.live).inspect(|live| _ = crate::reclaim::check_round_trip(live));
}

/// Reads a stored schedule, and a cron text with a zone, and checks the ticks of what is accepted.
pub fn fuzz_schedule(input: &[u8]) {
    crate::schedule::fuzz::check(input);
}
