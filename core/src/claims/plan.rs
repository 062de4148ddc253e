//! The claims' share of a transaction.

use super::record::ClaimRecord;
use super::{Claims, Key, Ledger};
use crate::call::atomic_commit::Participant;
use crate::clock::Millis;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Completion, Position, SpaceClass, Ticket, Writer};
use crate::sync::locks::MutexGuard;

/// The locked ledger, and the claims to add to it.
pub(crate) struct Plan<'g> {
    claims: &'g Claims,
    ledger: MutexGuard<'g, Ledger>,
    time: Millis,
    keys: Vec<(&'g Key, Position)>,
}

impl<'g> Plan<'g> {
    /// No key comes twice. `None`, and no lock, if there are none.
    pub(crate) fn new(
        claims: &'g Claims,
        keys: impl IntoIterator<Item = &'g Key>,
    ) -> Result<Option<Self>> {
        let keys: Vec<_> = keys.into_iter().map(|key| (key, Position::default())).collect();
        if keys.is_empty() {
            return Ok(None);
        }
        let ledger = claims.lock()?;
        // After a restart the time may lie just before the floor, where a claim would be gone at once.
        let time = claims.log.time.now().millis().max(ledger.floor());
        Ok(Some(Self { claims, ledger, time, keys }))
    }

    /// Why the plan must not be committed, and the sync to wait for before anyone is told so.
    pub(crate) fn refusal(&self) -> Option<(Error, Option<Ticket>)> {
        let made = |&(key, _): &(&'g Key, _)| Some((key, self.ledger.position(key.as_str())?));
        let (key, position) = self.keys.iter().find_map(made)?;
        let text = format!(
            "{key} has already been made, so its work is done; the transaction changed nothing"
        );
        Some((Error::new(ErrorKind::AlreadyClaimed, text), self.claims.ticket_for(position)))
    }
}

impl Participant for Option<Plan<'_>> {
    fn space_class(&self) -> SpaceClass {
        if self.is_some() { SpaceClass::Grow } else { SpaceClass::Free }
    }

    fn write(&mut self, writer: &mut Writer<'_>) {
        let Some(Plan { keys, time, .. }) = self else { return };
        for (key, position) in keys {
            *position = writer.add(&ClaimRecord::Claimed {
                key: key.as_str(),
                time: *time,
                is_copy: false,
            });
        }
    }

    fn apply(&mut self, _: &mut Vec<Completion>) {
        let Some(Plan { ledger, time, keys, .. }) = self else { return };
        for &mut (key, position) in keys {
            ledger.insert(key.as_str(), *time, position);
        }
    }
}
