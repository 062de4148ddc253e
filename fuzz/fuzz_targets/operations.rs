//! The simulation, with the input in place of its dice: a byte for each choice of a call, an argument,
//! a move of the clock or a fault.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| leaseq::fuzz::fuzz_operations(data));
