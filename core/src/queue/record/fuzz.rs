//! What the fuzz target of records checks of a queue's.

use super::{Decoded, Event, QueueRecord, decode_body, decode_event};
use crate::log::Encode;

/// Panics unless an event that parses, written and parsed again, is the same event.
pub(crate) fn check_round_trip(kind: u8, flags: u8, body: &[u8]) {
    let event = match decode_body(kind, flags, 1, body) {
        Some(Decoded::Event(event)) => event,
        Some(Decoded::Message(stored)) => {
            let attributes = stored.attributes;
            let header_bytes: usize = attributes.headers().map(|(n, v)| n.len() + v.len()).sum();
            return assert!(
                header_bytes <= body.len() && (stored.is_plain() || !attributes.0.is_empty())
            );
        }
        None => return,
    };
    let owned;
    let borrowed = match event {
        Event::Changed { seq, ref state } => {
            owned = state.with_note(state.note.map(Into::into));
            Event::Changed { seq, state: &owned }
        }
        Event::Declared { ref rules, next_seq, discarded } => {
            Event::Declared { rules: &**rules, next_seq, discarded }
        }
        Event::Removed { first, count } => Event::Removed { first, count },
        Event::Leased { first, count, deadline, consumer } => {
            Event::Leased { first, count, deadline, consumer }
        }
        Event::Dropped => Event::Dropped,
        Event::Counted(counts) => Event::Counted(counts),
        Event::Purged { below } => Event::Purged { below },
        Event::Window { seq, epoch, until, key } => Event::Window { seq, epoch, until, key },
        Event::Discarded { total } => Event::Discarded { total },
        Event::ReliedOn { seq } => Event::ReliedOn { seq },
    };
    let record = QueueRecord(1, borrowed);
    let mut written = vec![0; record.body_bytes()];
    record.encode(&mut written);
    assert_eq!((record.tag().0, written.len()), (kind, body.len()));
    assert_eq!(format!("{:?}", decode_event(kind, &written)), format!("{:?}", Some(&event)));
}
