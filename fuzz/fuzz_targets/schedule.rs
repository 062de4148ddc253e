//! Stored schedules, cron texts and zones.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| leaseq::fuzz::fuzz_schedule(input));
