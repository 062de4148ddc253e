//! Any bytes as the file store's journal, or as one of its records past the checksum. Neither the
//! replay nor a `DocumentQueue` on the documents that it finds panics or hangs.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| leaseq::fuzz::fuzz_documents(data));
