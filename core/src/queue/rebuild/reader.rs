//! Reading the attributes of messages for the table, on a second thread if there are many.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{Builder, Scope};

use crate::clock::Millis;
use crate::collections::Hashed;
use crate::log::Place;
use crate::queue::record::Stored;

/// What the table needs from a message's record.
#[derive(Clone, Copy, Default)]
pub(super) struct Options<'g> {
    pub(super) deliver_at: Option<Millis>,
    pub(super) expires_at: Option<Millis>,
    pub(super) group: Option<Hashed<'g>>,
    pub(super) tenant: Option<Hashed<'g>>,
    /// With the epoch of the message's id.
    pub(super) key: Option<(Hashed<'g>, u32)>,
}

/// For each place of a request, `None` if its record is damaged.
pub(super) type Answer<'g> = Vec<Option<Options<'g>>>;
pub(super) type Request<'g> = Vec<Option<Place<'g>>>;

/// The second thread, which answers requests in order. It ends when this is dropped.
pub(super) struct Reader<'g> {
    requests: Sender<Request<'g>>,
    answers: Receiver<Answer<'g>>,
}

impl<'g> Reader<'g> {
    /// `None` if the system gives no thread.
    pub(super) fn start<'scope>(scope: &'scope Scope<'scope, '_>) -> Option<Self>
    where
        'g: 'scope,
    {
        let ((requests, inbox), (outbox, answers)) = (channel(), channel());
        let serve = move || inbox.into_iter().for_each(|request| _ = outbox.send(read(request)));
        Builder::new().name("leaseq-read".into()).spawn_scoped(scope, serve).ok()?;
        Some(Self { requests, answers })
    }

    pub(super) fn ask(&self, request: Request<'g>) {
        _ = self.requests.send(request);
    }

    /// Waits for the answer to the oldest request.
    pub(super) fn answer(&self) -> Answer<'g> {
        self.answers.recv().unwrap_or_default()
    }
}

pub(super) fn read(request: Request<'_>) -> Answer<'_> {
    // The headers first, in a loop so short that their cache misses overlap.
    request.iter().flatten().for_each(|place| _ = std::hint::black_box(place.read_unverified()));
    request.into_iter().map(|place| options(place?)).collect()
}

fn options(place: Place<'_>) -> Option<Options<'_>> {
    let Stored { attributes, epoch, .. } = Stored::read(&place.read_unverified()?)?;
    Some(Options {
        deliver_at: attributes.deliver_at(),
        expires_at: attributes.expires_at(),
        group: attributes.group().map(Hashed::new),
        tenant: attributes.tenant().map(Hashed::new),
        key: attributes.dedupe_key().map(|key| (Hashed::new(key), epoch)),
    })
}
