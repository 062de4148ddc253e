//! The calls that change a queue, each made on the engine and on the model.

use std::collections::BTreeMap;
use std::time::Duration;

use super::dice::Dice;
use super::listings::assert_same_message;
use super::plain::{Letter, Phase, Plain};
use super::world::{Issued, World};
use crate::{Enqueued, ErrorKind, MessageId, Receipt, Receive};

/// Checks an answer, and teaches the model the id of a new message.
fn learn(plain: &mut Plain, ids: &mut Issued<MessageId>, got: Enqueued, expected: (usize, bool)) {
    let (number, is_duplicate) = expected;
    if !is_duplicate {
        assert!(plain.ids.last() < Some(&got.id()), "{got:?} is not the greatest id");
        plain.ids.push(got.id());
        ids.add(got.id());
    }
    assert_eq!(got, Enqueued::new(plain.ids[number], is_duplicate));
}

impl World {
    pub(super) fn enqueue(&mut self, name: &str) {
        let is_single = self.dice.one_in(2);
        let count = if is_single { 1 } else { self.dice.count() - self.dice.one_in(30) as usize };
        let letters = self.dice.letters(count);
        let (queue, plain) = self.pair(name);
        let expected = plain.enqueue(&letters, plain.size());
        let got = match is_single {
            true => queue.enqueue(letters[0].message()).map(|answer| vec![answer]),
            false => queue.enqueue_batch(letters.iter().map(Letter::message)),
        };
        self.note(format_args!("enqueue {name} {letters:?}: {got:?}"));
        let got = got.map_err(|error| error.kind());
        assert_eq!(got.as_ref().map(Vec::len), expected.as_ref().map(Vec::len));
        let plain = self.queues.get_mut(name).unwrap();
        for (got, expected) in got.into_iter().flatten().zip(expected.into_iter().flatten()) {
            learn(plain, &mut self.ids, got, expected);
        }
    }

    pub(super) fn receive(&mut self, name: &str) {
        let count = if self.dice.one_in(2) { 1 } else { self.dice.count() };
        let visibility_ms = self.dice.one_in(3).then(|| self.dice.span_ms());
        let consumer = self.dice.one_in(3).then(|| format!("worker-{}", self.dice.below(3)));
        let request = |count| {
            let mut request = Receive::up_to(count);
            if let Some(visibility_ms) = visibility_ms {
                request = request.visibility(Duration::from_millis(visibility_ms));
            }
            consumer.iter().fold(request, Receive::consumer)
        };
        // A batch is "up to" its count: one that has messages ends early rather than wait for a segment.
        let (queue, mut leases) = (self.pair(name).0, Vec::new());
        while leases.len() < count
            && queue.receive_into(&request(count - leases.len()), &mut leases).unwrap() > 0
        {
        }
        let got: Vec<_> = leases.iter().map(|lease| (lease.id(), lease.attempt())).collect();
        self.note(format_args!("receive {name} {:?}: {got:?}", request(count)));

        let plain = self.queues.get_mut(name).unwrap();
        let places = plain.receive(count, visibility_ms, consumer.as_deref());
        let items = places.iter().map(|&place| &plain.items[place]);
        let expected: Vec<_> = items.map(|item| (plain.ids[item.number], item.attempts)).collect();
        assert_eq!(got, expected);
        for (lease, place) in leases.iter().zip(places) {
            assert_same_message(lease, &plain.items[place]);
            plain.items[place].receipt = Some(lease.receipt());
            self.receipts.add(lease.receipt());
        }
    }

    pub(super) fn ack(&mut self, name: &str) {
        let count = if self.dice.one_in(2) { 1 } else { 2 * self.dice.count() };
        let receipts = self.some_receipts(name, count);
        self.note(format_args!("ack {name} {receipts:?}"));
        let (queue, plain) = self.pair(name);
        let got = match receipts[..] {
            [receipt] => queue.ack(receipt).unwrap().into(),
            _ => queue.ack_batch(receipts.iter().copied()).unwrap(),
        };
        assert_eq!(got, receipts.iter().filter(|&&receipt| plain.ack(receipt)).count());
    }

    pub(super) fn give_back_or_extend(&mut self, name: &str) {
        let Some(receipt) = self.some_receipts(name, 1).pop() else { return };
        let (choice, nack, span_ms) = (self.dice.below(7), self.dice.nack(), self.dice.span_ms());
        // More extensions than a slot can count.
        let repeats = if self.dice.one_in(30) { 140 } else { 1 };
        self.note(format_args!("settle {name} {receipt}: way {choice}, {nack:?}, {span_ms} ms"));
        let (queue, plain) = self.pair(name);
        match choice {
            0..3 => {
                assert_eq!(queue.nack(receipt, nack.clone()).unwrap(), plain.nack(receipt, &nack))
            }
            3 => assert_eq!(queue.release(receipt).unwrap(), plain.release(receipt)),
            _ => (span_ms..span_ms + repeats).for_each(|span_ms| {
                let got = queue.extend(receipt, Duration::from_millis(span_ms)).unwrap();
                assert_eq!(got, plain.extend(receipt, span_ms));
            }),
        }
    }

    pub(super) fn transact(&mut self) {
        let (mut acks, mut puts) = (Vec::new(), Vec::new());
        for _ in 0..self.dice.below(3) {
            let (name, count) = (self.any_queue(), 1 + self.dice.below(3));
            acks.extend(self.some_receipts(name, count).into_iter().map(|receipt| (name, receipt)));
        }
        for _ in 0..self.dice.below(5) {
            puts.push((self.any_queue(), self.dice.letters(1).remove(0)));
        }
        let mut transaction = self.engine.transaction();
        for (name, letter) in &puts {
            transaction.enqueue(&self.pair(name).0, letter.message());
        }
        for (name, receipt) in &acks {
            transaction.ack(&self.pair(name).0, *receipt);
        }
        let got = transaction.commit().map(|committed| committed.enqueued);
        self.note(format_args!("transaction {acks:?} {puts:?}: {got:?}"));

        let (mut next, mut faults, mut answers) =
            (self.queues.clone(), Vec::new(), BTreeMap::new());
        for (&name, plain) in &mut next {
            if !acks.iter().filter(|ack| ack.0 == name).all(|ack| plain.ack(ack.1)) {
                faults.push(ErrorKind::StaleReceipt);
            }
            let letters = puts.iter().filter(|put| put.0 == name).map(|put| put.1.clone());
            match plain.enqueue(&letters.collect::<Vec<_>>(), self.queues[name].size()) {
                Ok(expected) => drop(answers.insert(name, expected.into_iter())),
                Err(fault) => faults.push(fault),
            }
        }
        let got = match got {
            Err(error) => return assert!(faults.contains(&error.kind()), "{error}; {faults:?}"),
            Ok(got) => got,
        };
        assert_eq!((got.len(), faults), (puts.len(), Vec::new()));
        for (got, (name, _)) in got.into_iter().zip(&puts) {
            let expected = answers.get_mut(name).unwrap().next().unwrap();
            learn(next.get_mut(name).unwrap(), &mut self.ids, got, expected);
        }
        self.queues = next;
    }

    pub(super) fn redrive_or_discard(&mut self, name: &str) {
        let choice = self.dice.below(7);
        let Some(id) = self.some_id(name, choice < 4) else { return };
        self.note(format_args!("redrive or discard {name} {id}: way {choice}"));
        let (queue, plain) = self.pair(name);
        match choice {
            0 => assert_eq!(queue.redrive_all().unwrap(), plain.redrive(None)),
            1..3 => assert_eq!(queue.redrive(id).unwrap(), plain.redrive(Some(id)) == 1),
            _ => assert_eq!(queue.discard(id).unwrap(), plain.discard(id)),
        }
    }

    pub(super) fn set_paused(&mut self, name: &str) {
        let is_paused = self.dice.one_in(4);
        self.note(format_args!("pause {name}: {is_paused}"));
        let (queue, plain) = self.pair(name);
        if is_paused { queue.pause() } else { queue.resume() }.unwrap();
        plain.is_paused = is_paused;
    }

    pub(super) fn purge(&mut self, name: &str) {
        self.note(format_args!("purge {name}"));
        let (queue, plain) = self.pair(name);
        assert_eq!(queue.purge().unwrap(), plain.purge());
    }

    /// Mostly good receipts, in id order, with now and then one that is stale, repeated or foreign.
    fn some_receipts(&mut self, name: &str, count: usize) -> Vec<Receipt> {
        let good: Vec<_> = self.queues[name].items.iter().filter_map(|item| item.receipt).collect();
        let from = if self.dice.one_in(2) { 0 } else { self.dice.below(good.len() + 1) };
        let mut receipts: Vec<_> = good.into_iter().skip(from).take(count).collect();
        if (receipts.is_empty() || self.dice.one_in(5))
            && let Some(other) = recent(&mut self.dice, &self.receipts.in_order)
        {
            receipts.insert(self.dice.below(receipts.len() + 1), other);
        }
        receipts.truncate(count);
        receipts
    }

    /// Mostly an id of this queue, and otherwise any that was ever given out.
    fn some_id(&mut self, name: &str, prefers_dead: bool) -> Option<MessageId> {
        let plain = &self.queues[name];
        let items = plain.items.iter();
        let items = items.filter(|item| !prefers_dead || matches!(item.phase, Phase::Dead { .. }));
        let ids: Vec<_> = items.map(|item| plain.ids[item.number]).collect();
        let is_own = !ids.is_empty() && !self.dice.one_in(4);
        recent(&mut self.dice, if is_own { &ids } else { &self.ids.in_order })
    }
}

/// Any of `all`, most often a late one.
fn recent<T: Copy>(dice: &mut Dice, all: &[T]) -> Option<T> {
    let from = all.len().saturating_sub(dice.pick(&[5, 30, usize::MAX]));
    (!all.is_empty()).then(|| dice.pick(&all[from..]))
}
