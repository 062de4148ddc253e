//! What [`forward`](crate::forward) needs of an engine beyond its public calls.

use std::slice;
use std::sync::Arc;

use super::engine::Engine;
use super::queue::Queue;
use crate::api::{Message, MessageId};
use crate::call::atomic_commit::Participant;
use crate::call::{Done, FirstNow, atomic_commit};
use crate::clock::Timeline;
use crate::error::Result;
use crate::limits;
use crate::log::{Completion, SpaceClass, Writer};
use crate::queue::calls;
use crate::queue::calls::plan::{Caps, Part, Plan};
use crate::sync::shim::pin;

impl Engine {
    pub(crate) fn time(&self) -> &Timeline {
        &self.shared().log.time
    }

    /// Checks a message as an enqueue would.
    #[inline]
    pub(crate) fn check_message(&self, message: &Message<'_>) -> Result<()> {
        Message::check_batch(slice::from_ref(message), self.shared().max_payload_bytes())
    }

    /// Stores one message in each of some different queues, all or none, and answers in order. A
    /// payload may hold several messages, so only the limit of a batch applies. With
    /// [`SpaceClass::Settle`] it may use a full disk's reserve, so something as large must go right after.
    pub(crate) fn enqueue_each(
        &self,
        each: &[(&Queue, Message<'_>, Caps)],
        class: SpaceClass,
    ) -> Result<Vec<MessageId>> {
        Message::check_all(each.iter().map(|one| &one.1), each.len(), limits::BATCH_BYTES)?;
        let mut order: Vec<usize> = (0..each.len()).collect();
        order.sort_by_key(|&index| each[index].0.state.number);
        let first_nows: Vec<_> = each.iter().map(|_| FirstNow::default()).collect();
        self.shared().run(|| {
            let guard = pin();
            let plans = order.iter().map(|&index| {
                let (queue, message, caps) = &each[index];
                let messages = slice::from_ref(message);
                let part = Part {
                    queue: &queue.state,
                    acks: &[],
                    messages,
                    first_now: &first_nows[index],
                };
                Plan::under(*caps, &part, &guard).map(|plan| InClass(class, plan))
            });
            let mut plans = plans.collect::<Result<Vec<_>, _>>()?;
            let ticket = atomic_commit::commit(&self.shared().log, &guard, &mut plans)?;
            let mut ids = vec![MessageId::from_u128(0); each.len()];
            let answers = order.iter().zip(plans.iter().flat_map(|plan| plan.1.answers()));
            answers.for_each(|(&index, answer)| ids[index] = answer.id());
            Ok(Done(ids, ticket))
        })
    }
}

/// A plan whose caller knows better what it asks of the log.
struct InClass<'g>(SpaceClass, Plan<'g>);

impl Participant for InClass<'_> {
    fn space_class(&self) -> SpaceClass {
        self.0
    }

    fn write(&mut self, writer: &mut Writer<'_>) {
        self.1.write(writer);
    }

    fn apply(&mut self, after_sync: &mut Vec<Completion>) {
        self.1.apply(after_sync);
    }
}

impl Queue {
    /// Acknowledges messages that need not be leased, and returns how many were still there.
    pub(crate) fn ack_ids(&self, ids: &[MessageId]) -> Result<usize> {
        self.remove(ids, false)
    }

    /// Discards messages with one wait, and returns how many were still there.
    pub(crate) fn discard_ids(&self, ids: &[MessageId]) -> Result<usize> {
        self.remove(ids, true)
    }

    /// Tells this queue from every other in the process, for as long as the handle is held.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.state).addr()
    }

    fn remove(&self, ids: &[MessageId], is_discard: bool) -> Result<usize> {
        if ids.is_empty() {
            return Ok(0);
        }
        self.shared().run(|| calls::remove(&self.state, ids, is_discard))
    }
}
