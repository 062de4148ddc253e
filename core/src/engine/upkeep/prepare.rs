//! Having the next segment ready before the active one fills.

use std::time::Instant;

use super::duty::{Duty, Next, report};
use crate::engine::shared::Shared;
use crate::sync::notify::Notify;
use crate::sync::shim::pin;

pub(super) enum Prepare {
    Idle,
    /// The pool needs a file for the spare.
    Stock,
    /// That file, of this size, needs its pages.
    MakeReady(u64),
    /// The reserve is to be made whole, and the spare of what is there.
    Offer,
}

impl Duty for Prepare {
    fn name(&self) -> &'static str {
        "leaseq-prepare"
    }

    fn wakeup<'a>(&self, shared: &'a Shared) -> &'a Notify {
        &shared.log.status().prepare_wanted
    }

    fn next(&mut self, shared: &Shared, _: Instant) -> Next {
        match *self {
            Self::Idle if !self.wakeup(shared).take() => return Next::Idle(None),
            Self::Idle => *self = Self::Stock,
            Self::MakeReady(size) => match shared.log.space.deleted.pool.next_slice_syncs(size) {
                // A caller who could not wait may have made the spare.
                Some(false) if !shared.log.segments.has_spare() => return Next::Quick,
                Some(true) if !shared.log.segments.has_spare() => {}
                _ => *self = Self::Offer,
            },
            Self::Stock | Self::Offer => {}
        }
        Next::Disk
    }

    fn step(&mut self, shared: &Shared, _: &mut dyn FnMut()) {
        let log = &*shared.log;
        match *self {
            Self::Idle => {}
            Self::Stock => {
                log.space.deleted.release_unread(&log.segments);
                *self = log.allocator().stock().map_or(Self::Offer, Self::MakeReady);
            }
            Self::MakeReady(size) => report(log.space.deleted.pool.make_ready(size, &log.segments)),
            Self::Offer => {
                report(log.allocator().prepare());
                // Not at the roll, since by now the last messages of the old segment have mostly gone.
                shared.reclaimer.wanted.notify();
                *self = Self::Idle;
            }
        }
    }

    fn is_behind(&self, shared: &Shared) -> bool {
        let (segments, guard) = (&shared.log.segments, pin());
        let active = segments.get(segments.active_number(), &guard);
        active.is_none_or(|active| !active.has_room(active.size() / 2))
    }
}
