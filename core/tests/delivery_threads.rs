//! The delivery queue under real threads.

use std::thread;

use bytes::Bytes;
use leaseq::delivery::{self, Class, Receiver, Record, Refused, Sender};

const PRODUCERS: u8 = 4;
const EACH: u32 = 20_000;

fn stamp(producer: u8, number: u32) -> Bytes {
    [&[producer][..], &number.to_le_bytes()].concat().into()
}

fn read_stamp(record: &Record) -> (usize, u32) {
    let bytes = record.bytes();
    (bytes[0].into(), u32::from_le_bytes(bytes[1..].try_into().unwrap()))
}

/// The next record, by either way of taking one, and now and then after a stall.
fn receive(rx: &mut Receiver, random: &mut fastrand::Rng) -> Option<Record> {
    while random.bool() && rx.wait() {
        let Some(head) = rx.head() else { continue };
        if random.u8(..) == 0 {
            thread::yield_now();
        }
        if random.bool() {
            let record = head.clone();
            head.consume();
            return Some(record);
        }
    }
    rx.next()
}

/// Sends a mix of classes, and gives the numbers of those that must arrive.
fn produce(tx: &Sender, producer: u8) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(producer.into());
    let mut kept = Vec::new();
    for number in 0..EACH {
        let bytes = stamp(producer, number);
        let record = match random.u8(..10) {
            0 => Record::enduring(number.into(), bytes),
            1 => Record::control(bytes),
            2..5 => Record::ephemeral(bytes),
            key => Record::ephemeral(bytes).coalesce_key([key]),
        };
        let class = record.class();
        match tx.enqueue(record) {
            Ok(()) if class != Class::Ephemeral => kept.push(number),
            Ok(()) => {}
            Err(_) => thread::yield_now(),
        }
        assert!(tx.len() <= tx.capacity());
    }
    kept
}

#[test]
fn kept_records_arrive_once_and_all_in_each_producers_order() {
    for capacity in [1, 2, 7, 64, 1500] {
        let (tx, mut rx) = delivery::bounded(capacity).unwrap();
        let start = |(producer, tx)| thread::spawn(move || produce(&tx, producer));
        let producers: Vec<_> = (0..PRODUCERS).zip(std::iter::repeat(tx)).map(start).collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut last = [None; PRODUCERS as usize];
        let mut kept = vec![Vec::new(); PRODUCERS.into()];
        while let Some(record) = receive(&mut rx, &mut random) {
            let (producer, number) = read_stamp(&record);
            assert!(last[producer].replace(number) < Some(number));
            if record.class() != Class::Ephemeral {
                kept[producer].push(number);
            }
        }
        let sent: Vec<_> = producers.into_iter().map(|thread| thread.join().unwrap()).collect();
        assert_eq!(kept, sent);
    }
}

#[test]
fn nothing_is_refused_while_a_finished_ephemeral_record_or_room_is_left() {
    // Each of the other producers can hold one place with an unfinished enqueue.
    for producers in [1, PRODUCERS] {
        let (tx, mut rx) = delivery::bounded(producers.into()).unwrap();
        thread::scope(|scope| {
            for (producer, tx) in (0..producers).zip(std::iter::repeat(tx)) {
                scope.spawn(move || {
                    for number in 0..EACH * 4 {
                        tx.enqueue(Record::ephemeral(stamp(producer, number))).unwrap();
                    }
                });
            }
            let mut random = fastrand::Rng::with_seed(2);
            while receive(&mut rx, &mut random).is_some() {}
        });
    }
}

#[test]
fn consumer_that_resumes_from_delivered_sees_every_event_once() {
    let (tx, mut rx) = delivery::bounded(8).unwrap();
    let last = u64::from(EACH);
    let noise = thread::spawn({
        let tx = tx.clone();
        move || {
            while !matches!(tx.enqueue(Record::ephemeral("x")), Err(Refused::Closed(_))) {
                thread::yield_now();
            }
        }
    });
    let journal = thread::spawn(move || {
        for seq in 1..=last {
            if tx.enqueue(Record::enduring(seq, "")).is_err() {
                tx.repair(Record::control(seq.to_string())).unwrap();
                thread::yield_now();
            }
        }
    });
    let (mut seen, mut delivered, mut random) = (0, 0, fastrand::Rng::with_seed(3));
    while seen < last {
        let record = receive(&mut rx, &mut random).unwrap();
        if let Some(seq) = record.seq() {
            assert_eq!(seq, seen + 1);
            (seen, delivered) = (seq, seq);
        } else if record.class() == Class::Control {
            let tip = str::from_utf8(record.bytes()).unwrap().parse().unwrap();
            assert!(tip > seen);
            seen = tip;
        }
        assert_eq!(rx.delivered(), delivered);
    }
    drop(rx);
    journal.join().unwrap();
    noise.join().unwrap();
}

#[test]
fn racing_repairs_clears_and_close_release_every_record() {
    let bytes = Bytes::from(vec![1]);
    let (tx, mut rx) = delivery::bounded(5).unwrap();
    thread::scope(|scope| {
        for seed in 0..PRODUCERS {
            let (tx, bytes) = (&tx, &bytes);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed.into());
                for _ in 0..EACH {
                    match random.u8(..40) {
                        0 => _ = tx.repair(Record::control(bytes.clone())),
                        1 => _ = tx.clear(),
                        2..10 => _ = tx.enqueue(Record::enduring(1, bytes.clone())),
                        _ => _ = tx.enqueue(Record::ephemeral(bytes.clone())),
                    }
                }
                tx.close();
            });
        }
        let mut random = fastrand::Rng::with_seed(4);
        while receive(&mut rx, &mut random).is_some() {}
    });
    assert!(bytes.is_unique());
}
