//! What carries a payload to a client: one row of a listing, or one push.

use leaseq::internal::state_of;
use leaseq::{DeadLetter, Lease, Peeked, Scheduled, StoredMessage, StreamEvent};

use super::call::Detail;
use super::outbox::{CHUNK_BYTES, Outbox};
use super::pace::{Pace, STEP_COST};
use super::reply::ReplyEncoder;

/// What the fields of a message's row take beside its texts, with the record of an unsent lease.
const MESSAGE_FIELDS_BYTES: usize = 440;
/// The same for an event, and for a name or a header.
const EVENT_FIELDS_BYTES: usize = 160;
const TEXT_FIELD_BYTES: usize = 24;
/// The same for a schedule, with all its texts but its error and its headers.
const SCHEDULE_FIELDS_BYTES: usize = 2048;

#[derive(Clone, Copy)]
pub(crate) enum Row<'a> {
    Lease(&'a Lease, Detail),
    /// With the name of its queue.
    LeaseOf(&'a str, &'a Lease, Detail),
    Schedule(&'a Scheduled),
    Peeked(&'a Peeked),
    DeadLetter(&'a DeadLetter),
    Event(&'a StreamEvent, Detail),
    /// The name of a queue or a stream, which is the row's payload.
    Name(&'a str),
    PushedEvent(&'a StreamEvent, Detail),
    PushedDelta(&'a [u8]),
}

impl<'a> Row<'a> {
    #[inline]
    pub(crate) fn payload(self) -> &'a [u8] {
        match self {
            Self::Lease(lease, _) | Self::LeaseOf(_, lease, _) => lease.payload(),
            Self::Schedule(scheduled) => scheduled.schedule.parts().message.payload(),
            Self::Peeked(peeked) => peeked.payload(),
            Self::DeadLetter(dead) => dead.payload(),
            Self::Event(event, _) | Self::PushedEvent(event, _) => event.payload(),
            Self::Name(name) => name.as_bytes(),
            Self::PushedDelta(payload) => payload,
        }
    }

    /// The most that it takes once it is encoded.
    #[inline]
    pub(super) fn bytes(self) -> usize {
        let fields = match self {
            Self::Lease(lease, _) => message_fields_bytes(lease),
            Self::LeaseOf(queue, lease, _) => {
                message_fields_bytes(lease) + queue.len() + EVENT_FIELDS_BYTES
            }
            Self::Peeked(peeked) => {
                let texts = state_of(peeked.state()).2.into_iter().chain(peeked.last_error());
                message_fields_bytes(peeked) + texts.map(str::len).sum::<usize>()
            }
            Self::Schedule(scheduled) => {
                let headers = scheduled.schedule.parts().message.parts().headers();
                SCHEDULE_FIELDS_BYTES
                    + scheduled.error.as_ref().map_or(0, String::len)
                    + headers_bytes(headers)
            }
            Self::DeadLetter(dead) => {
                message_fields_bytes(dead)
                    + dead.reason().len()
                    + dead.last_error().map_or(0, str::len)
            }
            Self::Event(event, _) | Self::PushedEvent(event, _) => {
                EVENT_FIELDS_BYTES + headers_bytes(event.headers())
            }
            Self::PushedDelta(_) => EVENT_FIELDS_BYTES,
            Self::Name(_) => TEXT_FIELD_BYTES,
        };
        self.payload().len() + fields
    }

    /// Copies it into `outbox`, in slices. A payload from the engine points into a segment of the log,
    /// which stays on disk while it is held, so none may be kept until a client chooses to read.
    #[inline]
    pub(super) async fn write<E: ReplyEncoder>(self, outbox: &mut Outbox<E>, pace: &mut Pace) {
        let before = outbox.end();
        outbox.encoder().row_start(self);
        for piece in self.payload().chunks(CHUNK_BYTES) {
            pace.spend(piece.len()).await;
            outbox.append(piece);
        }
        outbox.encoder().row_end(self);
        pace.spend(STEP_COST + (outbox.end() - before) as usize - self.payload().len()).await;
    }
}

#[inline]
fn message_fields_bytes(message: &StoredMessage) -> usize {
    let labels = [message.group(), message.dedupe_key(), message.tenant()].into_iter().flatten();
    MESSAGE_FIELDS_BYTES + labels.map(str::len).sum::<usize>() + headers_bytes(message.headers())
}

#[inline]
fn headers_bytes<'a>(headers: impl Iterator<Item = (&'a str, &'a [u8])>) -> usize {
    headers.map(|(name, value)| name.len() + value.len() + TEXT_FIELD_BYTES).sum()
}
