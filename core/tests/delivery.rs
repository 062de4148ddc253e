//! The delivery queue's rules, one at a time.

use std::thread;
use std::time::Duration;

use bytes::Bytes;
use futures_lite::future::{block_on, poll_once};
use leaseq::ErrorKind;
use leaseq::delivery::{self, Class, Receiver, Record, Refused, Sender};

fn queue_of(records: impl IntoIterator<Item = Record>) -> (Sender, Receiver) {
    let records = Vec::from_iter(records);
    let (tx, rx) = delivery::bounded(records.len()).unwrap();
    records.into_iter().for_each(|record| tx.enqueue(record).unwrap());
    (tx, rx)
}

fn drain(rx: &mut Receiver) -> Vec<Bytes> {
    std::iter::from_fn(|| rx.try_next()).map(Record::into_bytes).collect()
}

/// An update whose key is its first letter.
fn keyed(text: &'static str) -> Record {
    Record::ephemeral(text).coalesce_key(&text[..1])
}

#[test]
fn impossible_capacity_is_an_error_that_names_it() {
    for (capacity, kind) in [(0, ErrorKind::Invalid), (usize::MAX, ErrorKind::TooLarge)] {
        let error = delivery::bounded(capacity).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.to_string().contains(&format!("of {capacity}; choose 1 to 4194304")));
    }
}

#[test]
fn handles_and_futures_cross_threads() {
    fn shared(_: &(impl Send + Sync)) {}
    fn sent(_: impl Send) {}
    let (tx, mut rx) = delivery::bounded(1).unwrap();
    shared(&tx);
    shared(&rx);
    sent(rx.head());
    sent(rx.next_async());
    sent(rx.wait_async());
}

#[test]
fn only_enduring_has_a_sequence_and_only_ephemeral_a_key() {
    let records = [Record::enduring(7, "a"), Record::control("a"), Record::ephemeral("a")];
    let traits = records
        .map(|record| (record.class(), record.seq(), record.clone().coalesce_key("key") != record));
    assert_eq!(traits[0], (Class::Enduring, Some(7), false));
    assert_eq!(traits[1], (Class::Control, None, false));
    assert_eq!(traits[2], (Class::Ephemeral, None, true));
}

#[test]
fn superseded_records_go_first_and_then_the_oldest() {
    let (tx, mut rx) = queue_of(["a1", "b1", "c1", "c2", "d1"].map(keyed));
    tx.enqueue(keyed("b2")).unwrap();
    tx.enqueue(Record::control("x")).unwrap();
    tx.enqueue(Record::control("y")).unwrap();
    assert_eq!(drain(&mut rx), ["c2", "d1", "b2", "x", "y"]);
}

#[test]
fn full_queue_of_kept_records_hands_arrivals_back() {
    let (tx, mut rx) = queue_of([Record::enduring(1, "a"), Record::control("b")]);
    assert_eq!(tx.enqueue(keyed("k")), Err(Refused::Dropped(keyed("k"))));
    assert_eq!(tx.enqueue(keyed("k")).unwrap_err().into_record(), keyed("k"));
    for record in [Record::enduring(2, "c"), Record::control("d")] {
        assert_eq!(tx.enqueue(record.clone()), Err(Refused::Overflow(record)));
    }
    assert_eq!(drain(&mut rx), ["a", "b"]);
}

#[test]
fn evicted_head_stays_readable_and_removes_nothing() {
    let (tx, mut rx) = queue_of([keyed("a1")]);
    let head = rx.head().unwrap();
    tx.enqueue(keyed("a2")).unwrap();
    tx.enqueue(keyed("a3")).unwrap();
    assert_eq!(head.bytes(), "a1");
    assert!(!head.consume());
    assert_eq!(drain(&mut rx), ["a3"]);
}

#[test]
fn head_consumed_after_a_repair_counts_as_delivered() {
    let (tx, mut rx) = queue_of([Record::enduring(1, "a"), Record::enduring(2, "b")]);
    let head = rx.head().unwrap();
    tx.repair(Record::control("first")).unwrap();
    tx.repair(Record::control("second")).unwrap();
    assert!(!head.consume());
    assert_eq!(drain(&mut rx), ["second"]);
    assert_eq!(rx.delivered(), 1);
}

#[test]
fn dropping_the_receiver_closes_the_queue() {
    let (tx, rx) = queue_of([Record::control("a")]);
    drop(rx);
    assert!(tx.is_closed());
    assert_eq!(tx.enqueue(keyed("k")), Err(Refused::Closed(keyed("k"))));
}

#[test]
fn receiver_drains_and_finishes_after_the_last_sender() {
    let (tx, mut rx) = queue_of([Record::control("a")]);
    drop((tx.clone(), tx));
    assert!(!rx.is_finished());
    assert!(rx.wait());
    assert_eq!(rx.next_timeout(Duration::MAX), Some(Record::control("a")));
    assert!(rx.is_finished());
    assert_eq!((rx.next(), rx.next_timeout(Duration::MAX), rx.wait()), (None, None, false));
}

#[test]
fn timeout_takes_nothing_and_is_not_the_end() {
    let (_tx, mut rx) = delivery::bounded(1).unwrap();
    for timeout in [Duration::ZERO, Duration::from_millis(2)] {
        assert_eq!(rx.next_timeout(timeout), None);
        assert_eq!(block_on(rx.next_timeout_async(timeout)), None);
    }
    assert!(!rx.is_finished());
}

#[test]
fn future_dropped_after_its_wake_up_takes_nothing() {
    let (tx, mut rx) = delivery::bounded(1).unwrap();
    let mut future = Box::pin(rx.next_async());
    assert_eq!(block_on(poll_once(&mut future)), None);
    tx.enqueue(Record::control("a")).unwrap();
    drop(future);
    assert_eq!(drain(&mut rx), ["a"]);
}

#[test]
fn every_way_of_waiting_ends_on_a_record_and_on_close() {
    let ways: [fn(&mut Receiver) -> bool; 6] = [
        |rx| rx.next().is_some(),
        |rx| rx.next_timeout(Duration::from_secs(3600)).is_some(),
        |rx| block_on(rx.next_async()).is_some(),
        |rx| block_on(rx.next_timeout_async(Duration::from_secs(3600))).is_some(),
        |rx| rx.wait() && rx.head().unwrap().consume(),
        |rx| block_on(rx.wait_async()) && rx.head().unwrap().consume(),
    ];
    for (wait, close) in ways.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (tx, mut rx) = delivery::bounded(1).unwrap();
        let consumer = thread::spawn(move || wait(&mut rx));
        // Usually lets the consumer fall asleep. The outcome is the same if it has not.
        thread::sleep(Duration::from_millis(2));
        if close {
            tx.close()
        } else {
            tx.enqueue(Record::control("a")).unwrap()
        }
        assert_eq!(consumer.join().unwrap(), !close);
    }
}

#[test]
fn victim_whose_bytes_send_when_dropped_does_not_deadlock() {
    struct Sends(Sender);
    impl AsRef<[u8]> for Sends {
        fn as_ref(&self) -> &[u8] {
            b"victim"
        }
    }
    impl Drop for Sends {
        fn drop(&mut self) {
            self.0.enqueue(Record::control("last words")).unwrap();
        }
    }
    let (tx, mut rx) = delivery::bounded(1).unwrap();
    tx.enqueue(Record::ephemeral(Bytes::from_owner(Sends(tx.clone())))).unwrap();
    tx.enqueue(keyed("a1")).unwrap();
    assert_eq!(drain(&mut rx), ["last words"]);
}
