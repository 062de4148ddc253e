//! No bytes make the claims' records or their replay panic. A record that parses has one encoding,
//! and replay holds the same claims as a plain map.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| leaseq::fuzz_claim_records(bytes));
