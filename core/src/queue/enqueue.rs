//! Enqueueing. Plain messages take no lock. Others go through a [`plan`], unless one comes alone and
//! meets no obstacle.

use super::QueueState;
use super::block::Slot;
use super::drive::{Stall, Step};
use super::order::Seq;
use super::plan::{self, Part};
use super::record::message::{New, is_plain};
use super::rules::Rules;
use super::tally::{Amount, Cap, Size};
use super::word::Word;
use crate::api::{Enqueued, Message, MessageId};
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
    #[inline(always)]
    pub(crate) fn enqueue(
        &self,
        messages: &[Message<'_>],
        mut answer: impl FnMut(Enqueued),
    ) -> Step<Option<Ticket>> {
        let guard = pin();
        let rules = self.check(&guard)?;
        if !messages.is_empty() && messages.iter().all(is_plain) {
            let may_expire = rules.ttl_ms.is_some() || messages.iter().any(Message::has_options);
            let now = if may_expire { self.log.time.now() } else { self.log.time.roughly_now() };
            let new = |message| New::of(self.number, message, now, rules);
            let stored = match messages {
                // Apart, so that the commonest call compiles to straight code.
                [message] => {
                    self.try_plain(std::iter::once(new(message)), rules, &guard, &mut answer)
                }
                _ => self.try_plain(messages.iter().map(new), rules, &guard, &mut answer),
            };
            if let Some(stored) = stored {
                return stored;
            }
        } else if let [message] = messages
            && !self.log.waits_for_disk()
            && let Some(id) = self.try_tabled(message, &guard)?
        {
            answer(Enqueued::new(id, false));
            return Ok(None);
        }
        plan::apply(&Part { queue: self, acks: &[], messages }, answer)
    }

    /// Stores one message for the table, in `Process` mode. `None` if its key is taken or a cap is in
    /// the way, which a plan settles.
    fn try_tabled(&self, message: &Message<'_>, guard: &Guard) -> Step<Option<MessageId>> {
        let (mut locked, now) = self.lock_now(guard)?;
        let new = New::of(self.number, message, now, locked.rules);
        let keys = &mut locked.table.keys;
        let key = new.attributes().dedupe_key.map(|key| keys.hashed(key));
        if key.is_some_and(|key| keys.holder(key, now.millis()).is_some())
            || self.enter(new.size().into(), Amount::default(), locked.rules).is_err()
        {
            return Ok(None);
        }
        let bytes = new.framed_bytes() + new.padding_bytes(false);
        let claim = self.log.claim(Need::Grow, bytes, guard);
        let mut claim = claim.inspect_err(|_| self.count_back(new.size().into()))?;
        let new = new.numbered(self.ring.take(1));
        let position = claim.write(&new);
        // The mark cannot pass its padding, and the table may take long to grow.
        drop(claim);
        locked.insert(&new, key, position);
        Ok(Some(self.new_id(new.seq)))
    }

    /// `None` if a cap is in the way, and the table may be able to make room.
    #[inline(always)]
    fn try_plain<'a>(
        &self,
        news: impl ExactSizeIterator<Item = New<'a>> + Clone,
        rules: &Rules,
        guard: &Guard,
        answer: impl FnMut(Enqueued),
    ) -> Option<Step<Option<Ticket>>> {
        let (mut amount, mut bytes) = (Amount::default(), Batch::overhead_bytes(news.len()));
        for new in news.clone() {
            amount += new.size();
            bytes += new.framed_bytes() + new.padding_bytes(true);
        }
        match self.enter(amount, Amount::default(), rules) {
            Ok(()) => Some(self.store_plain(news, amount, bytes, guard, answer)),
            Err(_) if self.may_free_room(rules) => None,
            Err(cap) => Some(Err(refusal(cap, amount, rules))),
        }
    }

    #[inline(always)]
    fn store_plain<'a>(
        &self,
        news: impl ExactSizeIterator<Item = New<'a>> + Clone,
        amount: Amount,
        bytes: usize,
        guard: &Guard,
        mut answer: impl FnMut(Enqueued),
    ) -> Step<Option<Ticket>> {
        let mut claim = match self.log.claim(Need::Grow, bytes, guard) {
            Ok(claim) => claim,
            Err(demand) => {
                self.count_back(amount);
                return Err(demand.into());
            }
        };
        let mut batch = claim.batch(news.len());
        let first = self.ring.take(news.len());
        let news = news.enumerate().map(move |(index, new)| new.numbered(first.plus(index)));
        let mut last = None;
        for new in news.clone() {
            last = self.fill_slot(&new, batch.add(&new), guard);
            answer(Enqueued::new(self.new_id(new.seq), false));
        }
        batch.publish();
        let arrivals = news.map(|new| Arrival::of(&new));
        if !self.log.waits_for_disk() {
            self.show(arrivals, last, guard);
            return Ok(None);
        }
        let (this, arrivals) = (self.this.clone(), arrivals.collect::<Vec<_>>());
        let show = move || {
            if let Some(queue) = this.upgrade() {
                queue.show(arrivals, None, &pin());
            }
        };
        Ok(Some(self.log.ticket(Some(Box::new(show)))))
    }

    #[inline(always)]
    pub(super) fn fill_slot<'g>(
        &'g self,
        new: &New<'_>,
        position: Position,
        guard: &'g Guard,
    ) -> Option<Slot<'g>> {
        self.ring.taken_slot(new.seq, guard).inspect(|slot| slot.fill(position, new.size()))
    }

    /// Publishes slots, and wakes as many receivers. A slot that is `known` need not be looked up.
    #[inline(always)]
    pub(super) fn show(
        &self,
        arrivals: impl IntoIterator<Item = Arrival>,
        known: Option<Slot<'_>>,
        guard: &Guard,
    ) {
        let mut count = 0;
        for Arrival { seq, word, size } in arrivals {
            let slot = known.filter(|slot| slot.seq == seq).or_else(|| self.ring.slot(seq, guard));
            match slot.filter(|&slot| self.ring.publish(slot, word)) {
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
        self.offer_victim(guard);
    }

    /// Wakes producers at the cap who could discard a message that has just begun to wait.
    #[inline]
    pub(super) fn offer_victim(&self, guard: &Guard) {
        if self.room.has_sleepers() && self.rules(guard).settings().discard_oldest_when_full {
            self.room.notify_all();
        }
    }

    /// Counts `amount` in, under the caps.
    #[inline(always)]
    pub(super) fn enter(&self, amount: Amount, credit: Amount, rules: &Rules) -> Result<(), Cap> {
        self.tally.enter(amount, credit, rules.caps(), || self.room.notify_all())
    }

    /// Whether a look at the table could find room under a cap.
    fn may_free_room(&self, rules: &Rules) -> bool {
        rules.settings().discard_oldest_when_full || self.due() <= self.log.time.now().millis()
    }
}

/// What to tell a caller whose `amount` a cap has refused.
#[cold]
pub(super) fn refusal(cap: Cap, amount: Amount, rules: &Rules) -> Stall {
    // Waiting cannot help what would not fit into an empty queue, whichever cap it has met first.
    let (max_messages, max_bytes) = rules.caps();
    let for_good = (max_messages.filter(|&limit| amount.messages > limit).map(Cap::Messages))
        .or(max_bytes.filter(|&limit| amount.payload_bytes > limit).map(Cap::Bytes));
    let name = rules.spec.name();
    let (setting, limit, more, unit) = match for_good.as_ref().unwrap_or(&cap) {
        Cap::Messages(limit) => ("max_messages", limit, amount.messages, "messages"),
        Cap::Bytes(limit) => ("max_bytes", limit, amount.payload_bytes, "bytes"),
    };
    if for_good.is_some() {
        let text = format!(
            "{more} {unit} would pass the {setting} of queue {name:?}, which is {limit}, even if it \
             were empty; send less at once, or raise the cap"
        );
        return Stall::Failed(Error::new(ErrorKind::TooLarge, text));
    }
    let text = format!(
        "queue {name:?} is full: {more} more {unit} would pass its {setting} of {limit}; let it \
         drain, clear its dead letters or raise the cap"
    );
    Stall::AtCap(Error::new(ErrorKind::Full, text))
}
