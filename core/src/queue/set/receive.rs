//! One try at a receive from a set.

use std::sync::Arc;

use super::board::{Board, Look};
use crate::api::{Lease, ReceiveParts};
use crate::call::driver::Waitable;
use crate::call::{FirstNow, Slice, Stall, Step};
use crate::clock::Timeline;
use crate::error::Result;
use crate::queue::calls;
use crate::queue::state::QueueState;

/// What a receive from a set has got, and what it still wants.
pub(crate) struct Gathered<'a, Q> {
    pub(crate) rest: ReceiveParts<'a>,
    /// Each with what stands for its queue.
    pub(crate) leases: Vec<(Q, Lease)>,
}

impl<'a, Q> Gathered<'a, Q> {
    pub(crate) fn new(request: ReceiveParts<'a>) -> Self {
        Self { rest: request, leases: Vec::new() }
    }

    #[inline]
    pub(crate) fn wants_more(&self) -> bool {
        self.rest.count > 0 && self.rest.max_bytes != Some(0)
    }

    #[inline]
    pub(crate) fn add(&mut self, queue: Q, lease: Lease) {
        self.rest.count = self.rest.count.saturating_sub(1);
        if let Some(left) = &mut self.rest.max_bytes {
            *left = left.saturating_sub(
                lease.payload.len() + lease.attributes.as_ref().map_or(0, |it| it.len()),
            );
        }
        self.leases.push((queue, lease));
    }
}

/// Leases at least one message for a checked request. `find` looks a member's queue up by its `name`.
pub(crate) fn receive<Q: Copy>(
    board: &Arc<Board>,
    request: ReceiveParts<'_>,
    time: &Timeline,
    name: impl Fn(usize) -> Q,
    find: impl Fn(Q) -> Result<Arc<QueueState>>,
) -> Step<Vec<(Q, Lease)>> {
    let (mut gathered, mut slice) = (Gathered::new(request), Slice::new());
    let mut outcome = Ok(());
    while outcome.is_ok()
        && gathered.wants_more()
        && let Some(mut look) = board.next(gathered.rest.count, time)
    {
        let queue = match look.queue.take().filter(|queue| !queue.is_dropped()) {
            Some(queue) => Ok(queue),
            None => find(name(look.member))
                .inspect(|queue| board.replace(look.member, queue))
                .map_err(Stall::from),
        };
        outcome = queue
            .and_then(|queue| ask(board, &look, name(look.member), &queue, &mut gathered))
            .and_then(|()| slice.spend(1));
        // The leases hide this error, so the next receive has to meet it first.
        if matches!(outcome, Err(Stall::Failed(_))) && !gathered.leases.is_empty() {
            board.turn_to(look.member);
        }
    }
    if gathered.leases.is_empty() {
        return Err(outcome.err().unwrap_or(Stall::Empty));
    }
    board.hand_on();
    Ok(gathered.leases)
}

#[inline]
fn ask<Q: Copy>(
    board: &Arc<Board>,
    look: &Look,
    name: Q,
    queue: &QueueState,
    gathered: &mut Gathered<'_, Q>,
) -> Step<()> {
    let request = ReceiveParts { count: look.count, ..gathered.rest };
    if let ReceiveParts { count: 1, visibility: None, consumer: None, .. } = request
        && let Some(lease) = calls::single::receive(queue, Some, |_| Ok(None))?
    {
        gathered.add(name, lease);
        return Ok(());
    }
    let mut has_some = || match calls::receive(queue, request, &FirstNow::default(), |lease| {
        gathered.add(name, lease)
    }) {
        Err(Stall::Empty) => Ok(false),
        outcome => outcome.map(|_| true),
    };
    if !has_some()? {
        let due = queue.waiters.watchers.add(board, look.member, || queue.due());
        queue.set_alarm();
        if !has_some()? {
            board.rest(look, due);
        }
    }
    Ok(())
}
