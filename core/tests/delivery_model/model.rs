//! A plain model of the delivery queue's rules, victims included. The fuzz target uses it too.

use std::collections::VecDeque;

use bytes::Bytes;
use leaseq::delivery::{self, Class, Receiver, Record, Refused, Sender};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Send {
    Enqueue(Class, Option<u8>),
    Repair,
    Clear,
    Close,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    Consume,
    Drop,
    Leak,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Send(Send),
    Next,
    /// Takes a head, and makes these calls while it is held.
    Head(Vec<Send>, Ending),
}

#[derive(Default)]
struct Model {
    capacity: usize,
    queued: VecDeque<(Record, Option<u8>)>,
    closed: bool,
    delivered: u64,
    /// The bytes of every record made so far, which tell whether anybody else holds them.
    made: Vec<Bytes>,
}

impl Model {
    fn make(&mut self, class: Class, key: Option<u8>) -> Record {
        let number = self.made.len() as u64 + 1;
        let bytes = Bytes::from(number.to_string());
        self.made.push(bytes.clone());
        let record = match class {
            Class::Enduring => Record::enduring(number, bytes),
            Class::Control => Record::control(bytes),
            _ => Record::ephemeral(bytes),
        };
        key.into_iter().fold(record, |record, key| record.coalesce_key([key]))
    }

    fn enqueue(&mut self, record: Record, key: Option<u8>) -> Result<(), Refused> {
        let ephemeral = record.class() == Class::Ephemeral;
        let key = key.filter(|_| ephemeral);
        if self.closed {
            return Err(Refused::Closed(record));
        }
        if self.queued.len() == self.capacity {
            match self.victim(key) {
                Some(at) => drop(self.queued.remove(at)),
                None if ephemeral => return Err(Refused::Dropped(record)),
                None => return Err(Refused::Overflow(record)),
            }
        }
        self.queued.push_back((record, key));
        Ok(())
    }

    fn victim(&self, arriving: Option<u8>) -> Option<usize> {
        let keys: Vec<_> = self.queued.iter().map(|entry| entry.1).chain([arriving]).collect();
        let superseded = |&at: &usize| keys[at].is_some() && keys[at + 1..].contains(&keys[at]);
        let oldest = || self.queued.iter().position(|entry| entry.0.class() == Class::Ephemeral);
        (0..self.queued.len()).find(superseded).or_else(oldest)
    }

    fn send(&mut self, tx: &Sender, send: Send) {
        match send {
            Send::Enqueue(class, key) => {
                let record = self.make(class, key);
                assert_eq!(tx.enqueue(record.clone()), self.enqueue(record, key));
            }
            Send::Repair => {
                let record = self.make(Class::Control, None);
                self.queued.clear();
                assert_eq!(tx.repair(record.clone()), self.enqueue(record, None));
            }
            Send::Clear => assert_eq!(tx.clear(), self.queued.drain(..).count()),
            Send::Close => {
                tx.close();
                self.queued.clear();
                self.closed = true;
            }
        }
        assert_eq!((tx.len(), tx.is_closed()), (self.queued.len(), self.closed));
    }

    /// Says whether `record` was still queued.
    fn consume(&mut self, record: &Record) -> bool {
        self.delivered = record.seq().unwrap_or(self.delivered);
        let queued = self.front().as_ref() == Some(record);
        self.queued.drain(..usize::from(queued));
        queued
    }

    fn front(&self) -> Option<Record> {
        self.queued.front().map(|entry| entry.0.clone())
    }

    fn step(&mut self, tx: &Sender, rx: &mut Receiver, step: &Step) {
        match step {
            Step::Send(send) => self.send(tx, *send),
            Step::Next => {
                assert_eq!(rx.try_next(), self.front().inspect(|front| _ = self.consume(front)));
            }
            Step::Head(sends, ending) => {
                let (head, front) = (rx.head(), self.front());
                sends.iter().for_each(|&send| self.send(tx, send));
                assert_eq!(head.as_deref(), front.as_ref());
                match (head.zip(front), ending) {
                    (Some((head, front)), Ending::Consume) => {
                        assert_eq!(head.consume(), self.consume(&front));
                    }
                    (head, Ending::Leak) => std::mem::forget(head.map(|(head, _)| head)),
                    _ => {}
                }
            }
        }
        assert_eq!((rx.delivered(), rx.len()), (self.delivered, self.queued.len()));
    }

    fn held(&self) -> usize {
        self.made.iter().filter(|bytes| !bytes.is_unique()).count()
    }
}

/// Takes the steps on a queue and on the model, and panics where they differ.
pub(crate) fn check(capacity: usize, steps: &[Step]) {
    let (tx, mut rx) = delivery::bounded(capacity).unwrap();
    let mut model = Model { capacity, ..Model::default() };
    let mut leaked = false;
    for step in steps {
        model.step(&tx, &mut rx, step);
        if !matches!(step, Step::Send(_)) {
            leaked = matches!(step, Step::Head(_, Ending::Leak));
        }
        // A leaked head keeps its record until the receiver's next call.
        assert!(model.held() <= model.queued.len() + usize::from(leaked));
    }
    for _ in 0..=capacity {
        model.step(&tx, &mut rx, &Step::Next);
    }
    assert_eq!(model.held(), 0);
}
