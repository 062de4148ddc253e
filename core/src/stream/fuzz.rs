//! The door for the fuzz target of stream records.

use super::Rebuild;
use super::record::{Addressed, decode_body};
use crate::log::{Encode, Position};

/// Reads `bytes` as records, each a kind, flags, a length byte and a body, and replays those that
/// parse and are supported, or have the high bit of their kind set to count as synced.
///
/// # Panics
/// If a record parses and does not encode to the same bytes, or if unsynced records leave a gap.
pub fn fuzz_stream_records(mut bytes: &[u8]) {
    let (mut rebuild, mut any_synced) = (Rebuild::default(), false);
    let mut position = Position::start_of(1);
    while let Some(&[kind, flags, length]) = bytes.split_off(..3)
        && let Some(body) = bytes.split_off(..usize::from(length))
    {
        let (is_synced, kind) = (kind >= 0x80, kind & 0x7f);
        let Some(change) = decode_body(kind, flags, body) else { continue };
        let record = Addressed(1, change);
        let mut encoded = vec![0; record.body_bytes()];
        record.encode(&mut encoded);
        assert_eq!((record.tag(), &encoded[..]), ((kind, flags, 1), body));
        if is_synced || rebuild.supports(change, 0) {
            any_synced |= is_synced;
            rebuild.apply(change, position);
            position = position.after(record.framed_bytes() + 16 * (bytes.len() % 3));
        }
    }
    let Some(contents) = rebuild.into_contents() else { return };
    let history = &contents.history;
    let held = history.index.after(history.floor.seq).flat_map(|walk| walk.seq..=walk.last_seq);
    assert!(
        history.floor.seq <= history.visible.seq && history.floor.bytes <= history.visible.bytes
    );
    assert!(any_synced || held.eq(history.floor.seq + 1..=history.visible.seq));
}
