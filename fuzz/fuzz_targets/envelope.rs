//! `parse_enduring` never panics, and agrees with `serde_json` on every input.

#![no_main]

use std::collections::HashMap;

use bytes::Bytes;
use leaseq::delivery::{EnvelopeError, parse_enduring};
use serde_json::value::RawValue;

const COMMITTED: u64 = 1_000;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let answer = parse_enduring(Bytes::copy_from_slice(input), COMMITTED);
    let object = serde_json::from_slice::<&RawValue>(input).ok().map(RawValue::get);
    let Some(object) = object.filter(|json| json.starts_with('{')) else {
        return assert_eq!(answer, Err(EnvelopeError::Malformed));
    };
    // A name may hold half of a surrogate pair, which is JSON but no `String`.
    let Ok(members) = serde_json::from_str::<HashMap<String, &RawValue>>(object) else { return };
    let json = |name: &str| members.get(name).map_or("null", |value| value.get());
    let text = |name| serde_json::from_str::<String>(json(name)).unwrap_or_default();
    let number = |name| serde_json::from_str::<u64>(json(name)).ok();

    let ids = ["tenant_id", "session_id", "event_id"].map(text);
    let complete = !ids.contains(&String::new()) && json("body") != "null";
    let expected = match (number("journal_seq"), number("covered_through")) {
        _ if text("type") != "enduring_publication" => Err(EnvelopeError::NotEnduring),
        (Some(seq @ 1..), Some(watermark)) if complete => match seq {
            _ if seq != watermark => Err(EnvelopeError::WatermarkNotItsEventSequence),
            ..=COMMITTED => Ok(seq),
            _ => Err(EnvelopeError::WatermarkAboveCommitted),
        },
        _ => Err(EnvelopeError::Malformed),
    };
    match answer {
        Ok(event) => {
            assert_eq!(Ok(event.journal_seq()), expected);
            assert_eq!([event.tenant_id(), event.session_id(), event.event_id()], ids);
            assert_eq!(event.body(), json("body"));
            assert_eq!(event.encoded(), input);
        }
        // The map keeps only the last of a repeated member, so such an object is longer than it.
        Err(EnvelopeError::Malformed) if object.len() > compact_len(&members) => {}
        Err(error) => assert_eq!(Err(error), expected),
    }
});

/// The length of an object with these members, no white space and no escapes in its names.
fn compact_len(members: &HashMap<String, &RawValue>) -> usize {
    1 + members.iter().map(|(name, value)| name.len() + value.get().len() + 4).sum::<usize>()
}
