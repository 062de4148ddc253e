//! What is stored for a sink, as the payloads of its two queues. docs/forwarding.md has the layout.

use std::slice;

use crate::api::{Message, MessageId};
use crate::document::codec::{Reader, Writer};
use crate::document::message_codec::{has_flags, read_message, write_message};

const MAGIC: &[u8; 4] = b"LQFW";
/// Version 2 adds the flags of a message. A record says the lowest version that can read it.
pub(super) const VERSION: u8 = 2;

const SINGLE: u8 = 1;
const PAIR: u8 = 2;
const COMPENSATION: u8 = 3;
const OWED: u8 = 4;
const INTENT: u8 = 5;
const REPORTED: u8 = 6;
const RESENDING: u8 = 7;

/// The first three lie in the backlog, and the others in its state queue.
#[derive(Clone, Debug)]
pub(super) enum BacklogRecord<'a> {
    Single(Message<'a>),
    /// An original and its compensation.
    Pair([Message<'a>; 2]),
    /// The compensation of an original that the sink took, with that one's ordering key.
    Compensation {
        key: &'a str,
        message: Message<'a>,
    },
    /// A copy of the pair with this id, whose original is being resent.
    Resending {
        pair: MessageId,
        messages: [Message<'a>; 2],
    },
    /// What is left of the pair with this id, whose original has been resent.
    Owed {
        pair: MessageId,
        key: &'a str,
        message: Message<'a>,
    },
    /// A pair whose original is being sent to both sinks.
    Intent([Message<'a>; 2]),
    /// How many of the backlog's discards the user has been told of.
    Reported(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Newer(u8),
    Foreign,
}

/// A message's ordering key. No group is empty, so those without one share a key of their own.
pub(super) fn key_of<'a>(message: &'a Message<'_>) -> &'a str {
    message.parts().group.unwrap_or("")
}

impl<'a> BacklogRecord<'a> {
    pub(super) fn key(&self) -> &str {
        match self {
            Self::Compensation { key, .. } | Self::Owed { key, .. } => key,
            _ => self.messages().first().map_or("", key_of),
        }
    }

    /// In the order in which they are sent.
    pub(super) fn messages(&self) -> &[Message<'a>] {
        match self {
            Self::Single(message)
            | Self::Compensation { message, .. }
            | Self::Owed { message, .. } => slice::from_ref(message),
            Self::Pair(pair) | Self::Intent(pair) | Self::Resending { messages: pair, .. } => pair,
            Self::Reported(_) => &[],
        }
    }

    pub(super) fn is_of_backlog(&self) -> bool {
        matches!(self, Self::Single(_) | Self::Pair(_) | Self::Compensation { .. })
    }

    /// The messages must have passed their checks.
    pub(super) fn encode(&self) -> Vec<u8> {
        let room = self.messages().iter().map(|message| message.payload().len() + 96);
        let mut out = Writer(Vec::with_capacity(room.sum()));
        out.0.extend_from_slice(MAGIC);
        out.u8(self.version());
        match self {
            Self::Single(_) => out.u8(SINGLE),
            Self::Pair(_) => out.u8(PAIR),
            Self::Intent(_) => out.u8(INTENT),
            Self::Compensation { key, .. } => out.u8(COMPENSATION).bytes(key),
            Self::Owed { pair, key, .. } => write_id(out.u8(OWED), *pair).bytes(key),
            Self::Resending { pair, .. } => write_id(out.u8(RESENDING), *pair),
            Self::Reported(count) => out.u8(REPORTED).u64(*count),
        };
        self.messages().iter().for_each(|message| write_message(&mut out, message));
        out.0
    }

    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        match bytes.strip_prefix(MAGIC) {
            Some([version @ 1..=VERSION, rest @ ..]) => read_record(&mut Reader(rest))
                .filter(|it| it.version() == *version)
                .ok_or(Unreadable::Foreign),
            Some(&[version, ..]) if version > VERSION => Err(Unreadable::Newer(version)),
            _ => Err(Unreadable::Foreign),
        }
    }

    fn version(&self) -> u8 {
        if self.messages().iter().any(has_flags) { VERSION } else { 1 }
    }
}

fn write_id(out: &mut Writer, id: MessageId) -> &mut Writer {
    out.0.extend(id.to_u128().to_le_bytes());
    out
}

fn read_record<'a>(fields: &mut Reader<'a>) -> Option<BacklogRecord<'a>> {
    let id = |bytes| MessageId::from_u128(u128::from_le_bytes(bytes));
    let record = match fields.u8()? {
        SINGLE => BacklogRecord::Single(read_message(fields)?),
        PAIR => BacklogRecord::Pair([read_message(fields)?, read_message(fields)?]),
        INTENT => BacklogRecord::Intent([read_message(fields)?, read_message(fields)?]),
        COMPENSATION => {
            BacklogRecord::Compensation { key: fields.str()?, message: read_message(fields)? }
        }
        OWED => BacklogRecord::Owed {
            pair: id(fields.array()?),
            key: fields.str()?,
            message: read_message(fields)?,
        },
        RESENDING => BacklogRecord::Resending {
            pair: id(fields.array()?),
            messages: [read_message(fields)?, read_message(fields)?],
        },
        REPORTED => BacklogRecord::Reported(fields.u64()?),
        _ => return None,
    };
    fields.0.is_empty().then_some(record)
}
