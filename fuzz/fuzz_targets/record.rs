//! Any bytes as the body of a queue's record: the first byte is the kind, the second the flags.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let [kind, flags, body @ ..] = data {
        leaseq::fuzz::fuzz_queue_record((*kind, *flags, 1, body));
    }
});
