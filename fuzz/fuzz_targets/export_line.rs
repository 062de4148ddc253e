//! No line of an import causes a panic, and the export of what it stands for is read back the same.

#![no_main]

use std::time::UNIX_EPOCH;

use leaseq::{MessageId, StoredMessage};
use leaseq_io::operator::json::{with_attributes, with_bytes};
use leaseq_io::operator::parse_line;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &[u8]| {
    let export = |text: &[u8]| {
        let stored =
            StoredMessage::new(MessageId::from_u128(1), parse_line(text, UNIX_EPOCH)?, UNIX_EPOCH);
        let attributes = with_attributes(&stored, serde_json::json!({}));
        Ok::<_, String>(with_bytes(attributes, "payload", stored.payload()).to_string())
    };
    if let Ok(line) = export(text) {
        assert_eq!(export(line.as_bytes()), Ok(line));
    }
});
