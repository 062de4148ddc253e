//! A queue's records in words, for `inspect`.

use super::{Counts, Decoded, Event, decode};
use crate::log::{Record, Summary, preview};

/// `None` if the record is not a queue's.
pub(crate) fn summarize(record: &Record<'_>) -> Option<Summary> {
    let event = match decode(record)? {
        Decoded::Event(event) => event,
        Decoded::Message(stored) => {
            let message = stored.share_if_intact(record)?;
            let mut text = format!("id {}, priority {}", message.id(), message.priority());
            text.extend(message.tenant().map(|tenant| format!(", tenant {tenant:?}")));
            text.extend(message.group().map(|group| format!(", group {group:?}")));
            text.extend(message.dedupe_key().map(|key| format!(", key {key:?}")));
            return Some(("message", format!("{text}, {}", preview(message.payload()))));
        }
    };
    Some(match event {
        Event::Removed { first, count } => ("removed", format!("{count} from seq {}", first.0)),
        Event::Leased { first, count, deadline, consumer } => {
            let to = if consumer.is_empty() { String::new() } else { format!(", to {consumer:?}") };
            ("leased", format!("{count} from seq {}, until {}{to}", first.0, deadline.0))
        }
        Event::Changed { seq, state } => {
            let phase = format!("{:?}", state.phase).to_lowercase();
            let note = state.note.map(|note| format!(", {note:?}")).unwrap_or_default();
            ("changed", format!("seq {} is {phase}, attempts {}{note}", seq.0, state.attempts))
        }
        Event::Declared { rules, next_seq, .. } => {
            let paused = if rules.is_paused { ", paused" } else { "" };
            ("declared", format!("queue, next seq {}{paused}", next_seq.0))
        }
        Event::Dropped => ("dropped", "queue".to_owned()),
        Event::Purged { below } => ("purged", format!("below seq {}", below.0)),
        Event::Window { key, until, .. } => ("window", format!("key {key:?}, until {}", until.0)),
        Event::ReliedOn { seq } => ("relied on", format!("seq {}", seq.0)),
        Event::Discarded { total } => ("discarded", format!("{total} in all")),
        Event::Counted(Counts { next_seq, discarded, .. }) => {
            ("counted", format!("next seq {}, {discarded} discarded in all", next_seq.0))
        }
    })
}

/// The name that the record declares, if it declares a queue.
pub(crate) fn declared_name(record: &Record<'_>) -> Option<String> {
    let Decoded::Event(Event::Declared { rules, .. }) = decode(record)? else { return None };
    Some(rules.settings().name.clone())
}
