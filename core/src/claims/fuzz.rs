//! The door for the fuzz target of claim records.

use std::collections::BTreeMap;

use super::Ledger;
use super::record::{ClaimRecord, SUBJECT, decode_body};
use crate::clock::Millis;
use crate::log::{Encode, Position};

/// Reads `bytes` as records, each a length byte and then a kind, flags and a body, and replays those
/// that parse and are supported.
///
/// # Panics
/// If a record parses and does not encode to the same bytes, or if the ledger and a plain map disagree.
pub fn fuzz_claim_records(mut bytes: &[u8]) {
    let (mut ledger, mut plain) = (Ledger::default(), BTreeMap::new());
    while let Some(&length) = bytes.split_off_first()
        && let Some([kind, flags, body @ ..]) = bytes.split_off(..usize::from(length))
    {
        let Some(change) = decode_body(*kind, *flags, body) else { continue };
        let mut encoded = vec![0; change.body_bytes()];
        change.encode(&mut encoded);
        assert_eq!((change.tag(), &encoded[..]), ((*kind, *flags, SUBJECT), body));
        let position = Position(bytes.len() as u64);
        if ledger.supports(change) {
            ledger.apply(change, position);
        }
        match change {
            ClaimRecord::Claimed { key, time, is_copy } => {
                if !is_copy || plain.get(key).is_some_and(|&(made, _)| made == time) {
                    plain.insert(key, (time, position));
                }
            }
            ClaimRecord::Pruned { before } => plain.retain(|_, &mut (time, _)| time >= before),
        }
    }
    assert!(plain.iter().all(|(key, entry)| ledger.position(key) == Some(entry.1)));
    assert_eq!(ledger.len(), plain.len());
    assert!(plain.values().all(|entry| entry.0 >= ledger.floor()));
    ledger.apply(ClaimRecord::Pruned { before: Millis::NEVER }, Position::default());
    assert_eq!(ledger.len(), 0);
}
