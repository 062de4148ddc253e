//! Every call of the delivery queue that does not wait for a record.

use super::{Scene, freeze_everywhere};
use crate::delivery::{self, Class, Receiver, Record, Refused, Sender};
use crate::sync::locks::Mutex;

const CAPACITY: usize = 4;

struct Ends {
    sender: Sender,
    /// The frozen thread has it, if that is the consumer.
    receiver: Mutex<Receiver>,
    /// How the other thread ends its calls.
    ending: fn(&Sender),
}

impl Ends {
    fn with_receiver(&self, call: impl FnOnce(&mut Receiver)) {
        call(&mut self.receiver.lock());
    }

    /// Sends enduring records until they overflow, and returns how many were taken.
    fn overflow(&self) -> u64 {
        let refused = |seq| Some((seq, self.sender.enqueue(Record::enduring(seq, "")).err()?));
        let (count, refusal) =
            (0..=CAPACITY as u64).find_map(refused).expect("the queue is bounded");
        assert!(matches!(refusal, Refused::Overflow(_)), "{refusal}");
        count
    }

    /// All but `places_held` of the queue can be filled, and comes out in order.
    fn fill_and_empty(&self, receiver: &mut Receiver, places_held: usize) {
        while receiver.head().map(|head| head.consume()).is_some() {}
        (0..2 * CAPACITY).for_each(|key| _ = self.sender.enqueue(delta(key % 3)));
        let count = self.overflow();
        assert!(count as usize >= CAPACITY - places_held, "only {count} places are left");
        let seqs = std::iter::from_fn(|| receiver.try_next()).filter_map(|record| record.seq());
        assert!(seqs.eq(0..count));
        assert!(receiver.len() <= places_held && !receiver.is_finished());
    }
}

impl Scene for Ends {
    fn others(&self) {
        if self.sender.is_closed() {
            return assert!(matches!(self.sender.enqueue(delta(0)), Err(Refused::Closed(_))));
        }
        (0..CAPACITY).for_each(|key| _ = self.sender.enqueue(delta(key)));
        match self.receiver.try_lock() {
            Some(mut receiver) => self.fill_and_empty(&mut receiver, 1),
            None => _ = self.overflow(),
        }
        (self.ending)(&self.sender);
    }

    fn check(&self) {
        self.with_receiver(|receiver| match self.sender.is_closed() {
            true => assert!(receiver.try_next().is_none() && receiver.is_finished()),
            false => self.fill_and_empty(receiver, 0),
        });
    }
}

fn delta(key: usize) -> Record {
    Record::ephemeral("").coalesce_key([key as u8])
}

fn repair(sender: &Sender) {
    let _closed = sender.repair(Record::control("reset"));
}

/// In a queue that is empty, half full and full, of either class.
fn freeze_in_each_state(call: impl Fn(&Ends)) -> usize {
    let endings: [fn(&Sender); 4] = [|_| {}, repair, |sender| _ = sender.clear(), Sender::close];
    let mut most_steps = 0;
    for count in [0, CAPACITY / 2, CAPACITY] {
        for (class, ending) in [Class::Enduring, Class::Ephemeral]
            .into_iter()
            .flat_map(|class| endings.map(|ending| (class, ending)))
        {
            let stage = || {
                let (sender, receiver) = delivery::bounded(CAPACITY).unwrap();
                let record = |key| {
                    if class == Class::Ephemeral { delta(key) } else { Record::enduring(0, "") }
                };
                (0..count).for_each(|key| sender.enqueue(record(key)).unwrap());
                Ends { sender, receiver: Mutex::new(receiver), ending }
            };
            most_steps = most_steps.max(freeze_everywhere(stage, &call));
        }
    }
    most_steps
}

#[test]
fn a_frozen_enqueue_holds_one_place_at_most() {
    freeze_in_each_state(|ends| _ = ends.sender.enqueue(Record::enduring(9, "")));
    freeze_in_each_state(|ends| _ = ends.sender.enqueue(delta(1)));
}

#[test]
fn a_frozen_repair_clear_or_close_holds_up_nobody() {
    freeze_in_each_state(|ends| repair(&ends.sender));
    freeze_in_each_state(|ends| _ = ends.sender.clear());
    freeze_in_each_state(|ends| ends.sender.close());
}

#[test]
fn a_frozen_look_at_the_length_holds_up_nobody() {
    freeze_in_each_state(|ends| assert!(ends.sender.is_closed() || ends.sender.len() <= CAPACITY));
    freeze_in_each_state(|ends| ends.with_receiver(|receiver| _ = receiver.is_finished()));
}

#[test]
fn a_frozen_consumer_holds_up_no_producer() {
    freeze_in_each_state(|ends| ends.with_receiver(|receiver| _ = receiver.try_next()));
    freeze_in_each_state(|ends| ends.with_receiver(|receiver| _ = receiver.head()));
    freeze_in_each_state(|ends| ends.with_receiver(|it| _ = it.head().map(|head| head.consume())));
}
