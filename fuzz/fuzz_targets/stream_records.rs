//! No bytes make a stream's records or their replay panic. A record that parses has one encoding,
//! and no subset of unsynced records leaves a gap.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| leaseq::fuzz_stream_records(bytes));
