//! Who moves dead letters between an engine's queues, and when.

use std::collections::BTreeSet;
use std::iter::successors;
use std::sync::Arc;

use super::shared::Shared;
use crate::api::{Nack, Receipt};
use crate::call::{Done, FirstNow, Stall, Step};
use crate::error::{Error, ErrorKind, Result};
use crate::log::Ticket;
use crate::queue::QueueState;
use crate::queue::calls::{self, Routed};

/// A slice ends with the dead letter that takes it past this, counting each as [`LEAST_BYTES`] or more.
const SLICE_BYTES: usize = 64 << 10;
const LEAST_BYTES: usize = 2 << 10;

impl Shared {
    /// A nack, which moves the dead letter that it makes. If that would have to wait, upkeep does it.
    pub(crate) fn nack(
        &self,
        queue: &QueueState,
        receipt: Receipt,
        nack: &Nack,
    ) -> Step<Done<bool>> {
        let Done(has_held, ticket) = calls::nack(queue, receipt, nack)?;
        if has_held && queue.route().is_some() {
            _ = calls::route(queue, Some(receipt.id), |name| self.target(queue, name));
            // Upkeep may have moved it first, under a later ticket than the nack's.
            return Ok(Done(true, self.log.commit()));
        }
        Ok(Done(has_held, ticket))
    }

    /// Moves a slice of a queue's outbound dead letters, and yields if more may be left. With `no_room`, the reason
    /// why the log has none for their copies, they stay instead.
    pub(crate) fn route_slice(&self, queue: &QueueState, no_room: Option<&Error>) -> Step<()> {
        let find = |name: &str| no_room.cloned().map_or_else(|| self.target(queue, name), Err);
        let (mut spent_bytes, mut ticket) = (0, None::<Ticket>);
        let outcome = loop {
            match calls::route(queue, None, find) {
                Ok(Routed::Nothing) => break Ok(()),
                Ok(Routed::One(bytes, moved)) => {
                    (spent_bytes, ticket) =
                        (spent_bytes + bytes.max(LEAST_BYTES), ticket.max(moved));
                }
                Err(stall) => break Err(stall),
            }
            if spent_bytes >= SLICE_BYTES {
                break Err(Stall::Yield);
            }
        };
        if ticket.is_some() {
            self.log.status().sync_wanted.notify();
        }
        outcome
    }

    /// The queue of this name, unless its routes lead back to `source`. No declaration makes such a circle, but power
    /// loss can keep a new route and lose the removal of an older one.
    fn target(&self, source: &QueueState, name: &str) -> Result<Arc<QueueState>> {
        let (target, mut seen) = (self.catalog.named(name)?, BTreeSet::new());
        let next = |name: &String| self.catalog.named(name).ok()?.route();
        let mut onward = successors(target.route(), next).take_while(|it| seen.insert(it.clone()));
        if onward.any(|it| *it == *source.name) {
            return Err(Error::invalid(format!("the dead letters of {name:?} would come back")));
        }
        Ok(target)
    }

    /// Moves all that has died up to now, so that a program which opens the engine for one call finds it.
    pub(crate) fn route_all(self: &Arc<Self>) -> Result<()> {
        for queue in &self.catalog.queues() {
            let (first_now, routes) = (FirstNow::default(), queue.route().is_some());
            let moved = self.run(|| {
                // One that no longer routes may still have dead letters that were outbound.
                routes.then(|| calls::find_outbound(queue, &first_now)).transpose()?;
                self.route_slice(queue, None)
                    .map(|()| Done((), self.log.commit().filter(|_| routes)))
            });
            match moved {
                // A full directory has to open, so that it can drain.
                Err(error) if matches!(error.kind(), ErrorKind::Full | ErrorKind::TooLarge) => {
                    queue.announce_outbound();
                }
                moved => moved?,
            }
        }
        Ok(())
    }
}
