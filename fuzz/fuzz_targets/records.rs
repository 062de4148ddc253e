//! Any bytes as the bodies of log records or of a keep list, past their checksums. None makes a decoder or a replay
//! panic, and a record that parses survives being written back. The first byte picks whose they are.

#![no_main]

use leaseq::fuzz::{fuzz_claim_records, fuzz_keep_list, fuzz_queue_record, fuzz_stream_records};

libfuzzer_sys::fuzz_target!(|data: &[u8]| match data {
    [0, kind, flags, body @ ..] => fuzz_queue_record((*kind, *flags, 1, body)),
    [1, records @ ..] => fuzz_stream_records(records),
    [2, records @ ..] => fuzz_claim_records(records),
    [3, body @ ..] => fuzz_keep_list(body),
    _ => {}
});
