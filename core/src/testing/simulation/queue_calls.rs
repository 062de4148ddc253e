//! The calls that change a queue, each made on the model and on the engine.

use std::rc::Rc;
use std::time::Duration;

use super::coverage::{Activity, Kind};
use super::disk::Fault;
use super::listings::assert_same_message;
use super::model::{Name, Part, Serial, Subject, serial_of};
use super::plain_queue::{Letter, Phase, PlainQueue, ms};
use super::world::{Guarantee, Remark, Restarted, World};
use crate::call::{Done, FirstNow, Stall, Step};
use crate::queue::calls::{self, Redriving};
use crate::{
    Enqueued, ErrorKind, Lease, MessageId, QueueSettings, QueueSpec, Receipt, Receive, Result,
};

impl World {
    pub(super) fn any_queue(&mut self) -> Option<Name> {
        let name = self.dice.pick(&["a", "a", "a", "b", "b", "c"]);
        self.model.queues.contains_key(name).then_some(name)
    }

    pub(super) fn declare(&mut self, name: Name) -> Result<()> {
        let spec = self.dice.spec(name);
        self.note(format_args!("declare {spec:?}"));
        self.expect_settings(name, &spec);
        assert_eq!(self.engine().declare(spec.clone())?.spec(), spec);
        Ok(())
    }

    pub(super) fn expect_settings(&mut self, name: Name, spec: &QueueSpec) {
        let (settings, now) = (Rc::new(spec.0.clone()), self.model.now);
        let known = self.model.queues.entry(name);
        let old =
            known.or_insert_with(|| PlainQueue::new(settings.clone(), now).into()).settings.clone();
        let timing =
            |it: &QueueSettings| (it.max_attempts, it.discard_expired, it.discard_dead_after);
        if timing(&old) != timing(&settings) {
            self.model.queue(name).turns.keep_waiting_only(&[]);
            self.remarks.push(Remark::Restates(Subject::Queue(name)));
        }
        if old != settings {
            self.model.queue(name).settings = settings;
        }
    }

    pub(super) fn drop_queue(&mut self, name: Name) -> Result<()> {
        self.note(format_args!("drop {name}"));
        let (queue, count) = (self.queue(name), self.model.queue(name).purge());
        self.model.queues.remove(name);
        self.remarks.push(Remark::Restates(Subject::Queue(name)));
        assert_eq!(self.engine().drop_queue(name)?, count);
        assert_eq!(queue.enqueue("late").unwrap_err().kind(), ErrorKind::NoQueue);
        Ok(())
    }

    pub(super) fn enqueue(&mut self, name: Name) -> Result<()> {
        let (is_single, is_in_place) = (self.dice.one_in(2), self.dice.one_in(3));
        let count = if is_single { 1 } else { self.dice.count() - self.dice.one_in(30) as usize };
        let letters = self.dice.letters(count);
        self.note(format_args!("enqueue {name} {letters:?}"));
        let (size, hidden_from) = (self.model.queues[name].size(), self.model.hidden_from);
        let expected = self.model.queue(name).enqueue(&letters, size, hidden_from);
        let (queue, messages) = (self.queue(name), letters.iter().map(|letter| letter.message()));
        let got = match &letters[..] {
            _ if self.is_hasty => queue.enqueue_unawaited(&messages.collect::<Vec<_>>()),
            [letter]
                if is_in_place
                    && !letter.message().has_options()
                    && letter.message().priority == 0 =>
            {
                let message = letter.message();
                let fill = |payload: &mut [u8]| {
                    payload.copy_from_slice(message.payload());
                    Ok(())
                };
                queue.enqueue_with(message.payload().len(), fill).map(|answer| vec![answer])
            }
            [letter] if is_single => queue.enqueue(letter.message()).map(|answer| vec![answer]),
            _ => queue.enqueue_batch(messages),
        };
        match (got, expected) {
            (Err(error), Err(kind)) if error.kind() == kind => {}
            (got, expected) => {
                let (got, expected) = (got?, expected.expect("the queue is at its cap"));
                assert_eq!(got.len(), expected.len());
                for ((got, letter), first) in got.into_iter().zip(&letters).zip(expected) {
                    self.check_answer(name, got, letter, first);
                }
            }
        }
        Ok(())
    }

    /// `first` is the message that the answer must name: the letter itself, or the one with its key.
    pub(super) fn check_answer(&mut self, name: Name, got: Enqueued, sent: &Letter, first: Serial) {
        assert_eq!(got.is_duplicate(), first != sent.serial, "{sent:?} against number {first}");
        self.ids.learn(first, got.id());
        if got.is_duplicate() {
            self.remarks.push(Remark::Shows((Subject::Queue(name), Part::Message(first))));
        }
    }

    pub(super) fn receive(&mut self, name: Name) -> Result<()> {
        let count = if self.dice.one_in(2) { 1 } else { self.dice.count() };
        self.receive_up_to(name, count)
    }

    pub(super) fn receive_up_to(&mut self, name: Name, count: usize) -> Result<()> {
        let visibility_ms = self.dice.one_in(3).then(|| self.dice.span_ms());
        let consumer = self.dice.one_in(3).then(|| self.dice.pick(&["ann", "bob", "cy"]));
        let request = |count| {
            let visibility = visibility_ms.map(Duration::from_millis);
            let request = visibility.into_iter().fold(Receive::up_to(count), Receive::visibility);
            consumer.into_iter().fold(request, Receive::consumer)
        };
        // A batch is "up to" its count: one that has messages ends early rather than wait for a segment.
        let (queue, mut leases, mut outcome) = (self.queue(name), Vec::new(), Ok(1));
        while leases.len() < count && matches!(outcome, Ok(1..)) {
            outcome = queue.receive_into(&request(count - leases.len()), &mut leases);
        }
        self.note(format_args!("receive {name} {:?}", request(count)));
        let count = if outcome.is_ok() { count } else { leases.len() };
        self.compare_leases(name, &leases, count, visibility_ms, consumer);
        outcome.map(drop)
    }

    /// Has the model answer a request for `count` messages.
    pub(super) fn compare_leases(
        &mut self,
        name: Name,
        leases: &[Lease],
        count: usize,
        visibility_ms: Option<u64>,
        consumer: Option<Name>,
    ) {
        let got: Vec<_> = leases.iter().map(|lease| (lease.id(), lease.attempt())).collect();
        self.note(format_args!("leased from {name}: {got:?}"));
        let chosen: Vec<_> = leases.iter().map(|lease| serial_of(lease.payload())).collect();
        let (calibration, hidden_from) =
            (self.engine().time().calibration(), self.model.hidden_from);
        let plain = self.model.queue(name);
        let places = plain.receive(count, visibility_ms, consumer, hidden_from, &chosen);
        let items = places.iter().map(|&place| &plain.items[place]);
        let expected = items.map(|item| (self.ids.by_serial[&item.letter.serial], item.attempts));
        assert_eq!(got, expected.collect::<Vec<_>>());
        for (lease, place) in leases.iter().zip(places) {
            assert_same_message(lease, &plain.items[place], &calibration);
            plain.items[place].receipt = Some(lease.receipt());
            self.receipts.add(lease.receipt());
        }
    }

    pub(super) fn ack(&mut self, name: Name) -> Result<()> {
        let count = if self.dice.one_in(2) { 1 } else { 2 * self.dice.count() };
        self.ack_up_to(name, count)
    }

    pub(super) fn ack_up_to(&mut self, name: Name, count: usize) -> Result<()> {
        let receipts = self.some_receipts(name, count);
        self.note(format_args!("ack {name} {receipts:?}"));
        let (queue, plain) = (self.queue(name), self.model.queue(name));
        let each: Vec<_> = receipts.iter().map(|&receipt| plain.ack(receipt).is_some()).collect();
        match receipts[..] {
            [receipt] => assert_eq!([queue.ack(receipt)?], *each),
            _ if self.dice.one_in(2) => assert_eq!(queue.ack_each(receipts)?, each),
            _ => assert_eq!(queue.ack_batch(receipts)?, each.iter().filter(|&&held| held).count()),
        }
        Ok(())
    }

    pub(super) fn give_back(&mut self, name: Name) -> Result<()> {
        let Some(receipt) = self.some_receipts(name, 1).pop() else { return Ok(()) };
        let nack = (!self.dice.one_in(4)).then(|| self.dice.nack());
        let delay = if self.dice.one_in(2) { self.dice.span() } else { Duration::ZERO };
        self.note(format_args!("give back {name} {receipt}: {nack:?}, or after {delay:?}"));
        let (queue, plain) = (self.queue(name), self.model.queue(name));
        match nack {
            Some(nack) => assert_eq!(plain.nack(receipt, &nack), queue.nack(receipt, nack)?),
            None => {
                assert_eq!(plain.release(receipt, ms(delay)), queue.release_after(receipt, delay)?)
            }
        }
        Ok(())
    }

    pub(super) fn extend_once(&mut self, name: Name, receipt: Receipt, span_ms: u64) -> Result<()> {
        self.note(format_args!("extend {name} {receipt} by {span_ms} ms"));
        let got = self.queue(name).extend(receipt, Duration::from_millis(span_ms))?;
        assert_eq!(got, self.model.queue(name).extend(receipt, span_ms));
        Ok(())
    }

    pub(super) fn redrive_all(&mut self, name: Name) -> Result<()> {
        self.note(format_args!("redrive all of {name}"));
        assert_eq!(self.model.queue(name).redrive(|_| true), self.queue(name).redrive_all()?);
        Ok(())
    }

    /// Mostly of a message of this queue, and otherwise any id that was ever given out.
    pub(super) fn some_id(&mut self, name: Name, prefers_dead: bool) -> Option<MessageId> {
        let items = self.model.queues[name].items.iter();
        let items = items.filter(|item| !prefers_dead || matches!(item.phase, Phase::Dead { .. }));
        let own: Vec<_> = items.map(|item| self.ids.by_serial[&item.letter.serial]).collect();
        let is_own = !own.is_empty() && !self.dice.one_in(4);
        self.dice.recent(if is_own { &own } else { &self.ids.in_order })
    }

    pub(super) fn redrive_or_discard(&mut self, name: Name) -> Result<()> {
        let is_redrive = self.dice.one_in(2);
        let Some(id) = self.some_id(name, is_redrive) else { return Ok(()) };
        self.note(format_args!("redrive ({is_redrive}) or discard {name} {id}"));
        let (queue, plain) = (self.queue(name), self.model.queue(name));
        let is_named = |serial| self.ids.by_serial[&serial] == id;
        match is_redrive {
            true => assert_eq!(plain.redrive(is_named) == 1, queue.redrive(id)?),
            false => assert_eq!(plain.discard(is_named, false), queue.discard(id)?),
        }
        Ok(())
    }

    pub(super) fn set_paused(&mut self, name: Name) -> Result<()> {
        let is_paused = self.dice.one_in(4);
        self.note(format_args!("pause {name}: {is_paused}"));
        self.model.queue(name).is_paused = is_paused;
        if is_paused { self.queue(name).pause() } else { self.queue(name).resume() }
    }

    pub(super) fn purge(&mut self, name: Name) -> Result<()> {
        self.note(format_args!("purge {name}"));
        self.remarks.push(Remark::Restates(Subject::Queue(name)));
        assert_eq!(self.model.queue(name).purge(), self.queue(name).purge()?);
        Ok(())
    }

    /// Mostly good receipts, in id order, with now and then one that is stale, repeated or foreign.
    pub(super) fn some_receipts(&mut self, name: Name, count: usize) -> Vec<Receipt> {
        let items = self.model.queues[name].items.iter();
        let good: Vec<_> = items.filter_map(|item| item.receipt).collect();
        let from = if self.dice.one_in(2) { 0 } else { self.dice.below(good.len() + 1) };
        let mut receipts: Vec<_> = good.into_iter().skip(from).take(count).collect();
        if self.dice.one_in(4) {
            // An earlier delivery of the same message is the hardest to tell from the good one.
            for receipt in receipts.iter_mut().take(3) {
                let mut all = self.receipts.in_order.iter();
                *receipt =
                    *all.rfind(|it| it.id == receipt.id && *it != receipt).unwrap_or(receipt);
            }
        }
        if self.dice.one_in(if receipts.is_empty() { 2 } else { 6 })
            && let Some(other) = self.dice.recent(&self.receipts.in_order)
        {
            receipts.insert(self.dice.below(receipts.len() + 1), other);
        }
        receipts.truncate(count);
        receipts
    }
}

/// Long calls that are abandoned between two slices, as by a dropped future or a crash.
impl World {
    pub(super) fn abandon_a_long_call(&mut self, name: Name) -> Result<(), Restarted> {
        let (slices, is_redrive) = (1 + self.dice.below(4), self.dice.one_in(2));
        self.note(format_args!(
            "abandon a redrive ({is_redrive}) or stats of {name} after {slices}"
        ));
        let mut is_unfinished = false;
        if is_redrive {
            self.call(Guarantee::SomeUnawaited, |world| {
                let (queue, mut redriving) = (world.queue(name), Redriving::default());
                let outcome =
                    world.run_slices(slices, || calls::redrive_all(&queue.state, &mut redriving));
                let is_done = |serial| {
                    outcome.is_err() || world.ids.by_serial[&serial].seq < redriving.from.0
                };
                world.model.queue(name).redrive(is_done);
                outcome.map(|unfinished| is_unfinished = unfinished)
            })?;
        } else {
            let by_ms = self.dice.span_ms();
            self.move_clock(by_ms);
            self.call(Guarantee::Nothing(Activity::Call), |world| {
                let (queue, first_now) = (world.queue(name), FirstNow::default());
                let outcome = world.run_slices(slices, || calls::stats(&queue.state, &first_now));
                outcome.map(|unfinished| is_unfinished = unfinished)
            })?;
        }
        if !is_unfinished || self.dice.one_in(2) {
            return Ok(());
        }
        self.disk.count(|coverage| coverage.count(Kind::CrashBetweenSlices));
        let fault = self.dice.pick(&[Fault::PowerCut, Fault::Kill]);
        self.crash(fault);
        Err(Restarted)
    }

    /// Runs up to `count` slices of a call. True if it has more.
    fn run_slices<T>(&self, mut count: usize, mut step: impl FnMut() -> Step<T>) -> Result<bool> {
        self.engine().shared().run(|| match step() {
            Ok(_) => Ok(Done::now(false)),
            Err(Stall::Yield) => {
                count -= 1;
                if count == 0 { Ok(Done::now(true)) } else { Err(Stall::Yield) }
            }
            Err(stall) => Err(stall),
        })
    }
}
