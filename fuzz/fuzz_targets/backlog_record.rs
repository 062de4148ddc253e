//! No bytes make the parser of an outbox's or a replicator's records panic, and a record that parses
//! has one encoding.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| leaseq::fuzz::fuzz_backlog_record(bytes));
