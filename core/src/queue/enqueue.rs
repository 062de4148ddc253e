//! Enqueueing. Plain messages take no lock; a batch with any other goes through a [`plan`].

use super::QueueState;
use super::drive::{Stall, Step};
use super::message_record::{New, is_plain};
use super::order::Seq;
use super::plan::{self, Part};
use super::rules::Rules;
use super::tally::{Amount, Cap, Size};
use super::word::Word;
use crate::api::{Enqueued, Message};
use crate::clock::Moment;
use crate::error::{Error, ErrorKind};
use crate::log::{Batch, Encode, Need, Position, Ticket};
use crate::sync::shim::{Guard, pin};

/// A message whose record is published, and whose slot is not yet.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    seq: Seq,
    word: Word,
    size: Size,
}

impl Arrival {
    #[inline]
    pub(super) fn of(new: &New<'_>) -> Self {
        Self { seq: new.seq, word: new.word(), size: new.size() }
    }
}

impl QueueState {
    /// Stores checked messages, all or none, and answers for each in order.
    #[inline]
    pub(crate) fn enqueue(
        &self,
        messages: &[Message<'_>],
        answer: impl FnMut(Enqueued),
    ) -> Step<Option<Ticket>> {
        let guard = pin();
        let rules = self.check(&guard)?;
        if !messages.is_empty() && messages.iter().all(is_plain) {
            let now = self.log.time.now();
            let news = messages.iter().map(|message| New::of(self.number, message, now, rules));
            let (mut amount, mut bytes) =
                (Amount::default(), Batch::overhead_bytes(messages.len()));
            for new in news.clone() {
                (amount, bytes) = (amount + new.size(), bytes + new.framed_bytes());
            }
            match self.enter(amount, Amount::default(), rules) {
                Ok(()) => return self.store_plain(news, amount, bytes, &guard, answer),
                Err(cap) if !self.may_free_room(rules, now) => {
                    return Err(refusal(cap, amount, rules));
                }
                Err(_) => {}
            }
        }
        plan::apply(&Part { queue: self, acks: &[], messages }, answer)
    }

    #[inline]
    fn store_plain<'a>(
        &self,
        news: impl ExactSizeIterator<Item = New<'a>> + Clone,
        amount: Amount,
        bytes: usize,
        guard: &Guard,
        mut answer: impl FnMut(Enqueued),
    ) -> Step<Option<Ticket>> {
        let claim = self.log.claim(Need::Grow, bytes, guard);
        let mut batch = claim.inspect_err(|_| self.count_back(amount))?.batch(news.len());
        let first = self.ring.take(news.len());
        let news = news.enumerate().map(move |(index, new)| new.numbered(first.plus(index)));
        for new in news.clone() {
            self.fill_slot(&new, batch.add(&new), guard);
            answer(Enqueued::new(self.new_id(new.seq), false));
        }
        batch.publish();
        let arrivals = news.map(|new| Arrival::of(&new));
        if !self.log.waits_for_disk() {
            self.show(arrivals, guard);
            return Ok(None);
        }
        let (this, arrivals) = (self.this.clone(), arrivals.collect::<Vec<_>>());
        let show = move || {
            if let Some(queue) = this.upgrade() {
                queue.show(arrivals, &pin());
            }
        };
        Ok(Some(self.log.ticket(Some(Box::new(show)))))
    }

    #[inline]
    pub(super) fn fill_slot(&self, new: &New<'_>, position: Position, guard: &Guard) {
        if let Some(slot) = self.ring.taken_slot(new.seq, guard) {
            slot.fill(position, new.size());
        }
    }

    /// Publishes slots, and wakes as many receivers.
    #[inline]
    pub(super) fn show(&self, arrivals: impl IntoIterator<Item = Arrival>, guard: &Guard) {
        let mut count = 0;
        for Arrival { seq, word, size } in arrivals {
            match self.ring.slot(seq, guard).filter(|&slot| self.ring.publish(slot, word)) {
                Some(slot) if word.expires() && self.ring.cover(slot, word.due()) => {
                    self.set_alarm()
                }
                Some(_) => {}
                // A purge has taken it, and could not know its size.
                None => self.count_out(size.into()),
            }
            count += 1;
        }
        self.deliverable.notify(count);
    }

    /// Counts `amount` in, under the caps.
    #[inline]
    pub(super) fn enter(&self, amount: Amount, credit: Amount, rules: &Rules) -> Result<(), Cap> {
        self.tally.enter(amount, credit, rules.caps(), || self.room.notify_all())
    }

    /// Whether a look at the table could find room under a cap.
    fn may_free_room(&self, rules: &Rules, now: Moment) -> bool {
        rules.settings().discard_oldest_when_full || self.due() <= now.millis()
    }
}

/// What to tell a caller whose `amount` a cap has refused.
#[cold]
pub(super) fn refusal(cap: Cap, amount: Amount, rules: &Rules) -> Stall {
    let (setting, limit, more, unit) = match cap {
        Cap::Messages(limit) => ("max_messages", limit, amount.messages, "messages"),
        Cap::Bytes(limit) => ("max_bytes", limit, amount.payload_bytes, "bytes"),
    };
    let text = format!(
        "queue {:?} is full: {more} more {unit} would pass its {setting} of {limit}; let it drain, \
         clear its dead letters or raise the cap",
        rules.spec.name()
    );
    let error = Error::new(ErrorKind::Full, text);
    // Waiting cannot help what would not fit into an empty queue.
    if more > limit { Stall::Failed(error) } else { Stall::AtCap(error) }
}
