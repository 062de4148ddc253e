//! Enqueue against receive. Runs have two slots here, so a few messages cross runs and blocks.

use std::time::Duration;

use super::check;
use super::rig::{Rig, text};
use crate::api::Durability;
use crate::api::{Lease, Message, MessageState, Page, QueueSpec, Receive};
use crate::call::{Done, FirstNow};
use crate::queue::calls;

fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

#[test]
fn racing_producers_and_a_consumer_lose_nothing_and_keep_each_producers_order() {
    check(2, || {
        let rig = Rig::new();
        let first = rig.spawn(|rig| ["a1", "a2"].into_iter().for_each(|payload| rig.put(payload)));
        let second = rig.spawn(|rig| rig.put("b"));
        let mut got = Vec::from_iter(rig.get().as_ref().map(text));
        first.join().unwrap();
        second.join().unwrap();
        got.extend(rig.get_all());
        let place = |payload| got.iter().position(|text| text == payload);
        assert!(place("a1") < place("a2"), "{got:?}");
        assert_eq!(sorted(got), ["a1", "a2", "b"]);
    });
}

#[test]
fn racing_consumers_never_lease_one_message_twice() {
    check(2, || {
        let rig = Rig::new();
        ["a", "b", "c"].into_iter().for_each(|payload| rig.put(payload));
        let other = rig.spawn(Rig::get_all);
        let mut got = rig.get_all();
        got.extend(other.join().unwrap());
        assert_eq!(sorted(got), ["a", "b", "c"]);
        assert_eq!(rig.stats().leased, 3);
    });
}

#[test]
fn finished_enqueue_is_received_whatever_another_producer_is_doing() {
    check(3, || {
        let rig = Rig::new();
        let other = rig.spawn(|rig| rig.put("a"));
        rig.put("b");
        assert!(rig.get().is_some());
        other.join().unwrap();
    });
}

/// A receive reads a slot after its own swap. A peek has only the load of the word to order it.
#[test]
fn peek_shows_a_racing_enqueue_whole_or_not_at_all() {
    check(2, || {
        let rig = Rig::new();
        rig.put("a");
        let producer = rig.spawn(|rig| rig.put("b"));
        let mut listing = calls::Listing::new(Page::first(2));
        let peeked = rig.run(|| calls::peek(&rig.queue, &mut listing).map(Done::now));
        let payloads = Vec::from_iter(peeked.iter().flat_map(|one| one.payload().to_vec()));
        assert!(matches!(&payloads[..], b"a" | b"ab"), "{payloads:?}");
        assert_eq!(payloads.len(), peeked.len());
        producer.join().unwrap();
    });
}

#[test]
fn block_goes_with_its_last_ack_while_the_next_is_added() {
    check(2, || {
        let rig = Rig::new();
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        let ackers = [(); 2].map(|()| {
            let receipt = rig.get().unwrap().receipt();
            move |rig: &Rig| assert!(rig.ack(receipt))
        });
        let ackers = ackers.map(|acker| rig.spawn(acker));
        rig.put("c");
        ackers.into_iter().for_each(|acker| acker.join().unwrap());
        assert_eq!(rig.get_all(), ["c"]);
    });
}

#[test]
fn order_holds_between_the_ring_and_the_table() {
    for grouped_first in [false, true] {
        check(2, move || {
            let rig = Rig::new();
            let producer = rig.spawn(move |rig| {
                for (payload, is_grouped) in [("a", grouped_first), ("b", !grouped_first)] {
                    let message = Message::new(payload);
                    let message = if is_grouped { message.group("g") } else { message };
                    rig.put_within(message, Duration::ZERO).unwrap();
                }
            });
            let mut got = rig.get_all();
            producer.join().unwrap();
            got.extend(rig.get_all());
            assert_eq!(got, ["a", "b"]);
        });
    }
}

#[test]
fn purge_counts_exactly_the_racing_enqueue_that_it_removes() {
    check(3, || {
        let rig = Rig::new();
        let producer = rig.spawn(|rig| rig.put("a"));
        let purged = rig.purge();
        producer.join().unwrap();
        let stats = rig.stats();
        assert_eq!((stats.ready, stats.bytes), (1 - purged, 1 - purged));
        assert_eq!(rig.get_all().len() as u64, 1 - purged);
    });
}

#[test]
fn purge_of_whole_blocks_and_a_racing_ack_count_a_message_once() {
    check(3, || {
        let rig = Rig::new();
        (0..6).for_each(|_| rig.put("a"));
        let receipt = rig.get().unwrap().receipt();
        let acker = rig.spawn(move |rig| rig.ack(receipt));
        let (purged, acked) = (rig.purge(), u64::from(acker.join().unwrap()));
        let stats = rig.stats();
        assert_eq!((purged + acked, stats.acked, stats.discarded), (6, acked, purged));
        assert_eq!([stats.ready, stats.leased, stats.bytes], [0; 3]);
    });
}

#[test]
fn purge_of_a_whole_block_takes_a_racing_enqueue_or_lease_with_it() {
    check(2, || {
        let rig = Rig::new();
        rig.put("a");
        let other = rig.spawn(|rig| {
            rig.put("b");
            rig.get();
        });
        let purged = rig.purge();
        other.join().unwrap();
        let stats = rig.stats();
        assert_eq!([stats.ready + stats.leased, stats.bytes], [2 - purged; 2]);
    });
}

#[test]
fn leap_to_a_new_priority_keeps_a_producers_order() {
    check(3, || {
        let rig = Rig::new();
        // "a" may get the last slot of a block that the receiver leaps over, and "b" one in the next block.
        let urgent = |payload| Message::new(payload).priority(1);
        rig.put_within(urgent("first"), Duration::ZERO).unwrap();
        (0..4).for_each(|_| rig.put("low"));
        assert_eq!(text(&rig.get().unwrap()), "first");
        let producer = rig.spawn(move |rig| {
            ["a", "b"].map(|payload| rig.put_within(urgent(payload), Duration::ZERO).unwrap())
        });
        rig.put("low");
        let mut got = Vec::from_iter(rig.get().as_ref().map(text));
        producer.join().unwrap();
        got.extend(rig.get_all());
        got.retain(|payload| payload != "low");
        assert_eq!(got, ["a", "b"]);
    });
}

#[test]
fn racing_consumers_each_lease_under_their_own_name() {
    check(2, || {
        let rig = Rig::new();
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        let receive_as = |rig: &Rig, name: &str| {
            let (request, first_now) = (Receive::up_to(1).consumer(name), FirstNow::default());
            let mut id = None;
            let mut keep = |lease: Lease| id = Some(lease.id());
            rig.run(|| {
                calls::receive(&rig.queue, request.parts(), &first_now, &mut keep).map(Done::now)
            });
            id.unwrap()
        };
        let other = rig.spawn(move |rig| receive_as(rig, "ann"));
        let mut expected = [(receive_as(&rig, "bob"), "bob"), (other.join().unwrap(), "ann")];
        expected.sort();
        let mut listing = calls::Listing::new(Page::first(2));
        let peeked = rig.run(|| calls::peek(&rig.queue, &mut listing).map(Done::now));
        for (index, (_, name)) in expected.into_iter().enumerate() {
            let MessageState::Leased { consumer, .. } = peeked[index].state() else { panic!() };
            assert_eq!(consumer.as_deref(), Some(name));
        }
    });
}

#[test]
fn order_holds_when_a_sync_finds_the_table_locked() {
    check(2, || {
        let rig = Rig::with(QueueSpec::new("q"), Durability::Disk, 1024);
        let batch = [Message::new("a").group("g"), Message::new("b")];
        let ticket = rig
            .run(|| calls::enqueue(&rig.queue, &batch, &FirstNow::default(), drop).map(Done::now));
        let receiver = rig.spawn(Rig::get_all);
        rig.queue.with_table(|_| rig.log.wait(ticket.unwrap()).unwrap());
        let mut got = receiver.join().unwrap();
        got.extend(rig.get_all());
        assert_eq!(got, ["a", "b"]);
    });
}

#[test]
fn last_place_under_a_cap_goes_to_one_producer() {
    check(3, || {
        let rig = Rig::with(QueueSpec::new("q").max_messages(1), Durability::Process, 1024);
        let put = |rig: &Rig| rig.put_within(Message::new("a"), Duration::ZERO).is_ok();
        let other = rig.spawn(put);
        assert_ne!(put(&rig), other.join().unwrap());
    });
}

#[test]
fn nothing_is_received_before_its_sync_in_disk_mode() {
    check(2, || {
        let rig = Rig::with(QueueSpec::new("q"), Durability::Disk, 1024);
        let producer = rig.spawn(|rig| rig.put("a"));
        if rig.get().is_some() {
            assert_eq!(rig.disk.books().syncs, 1);
        }
        producer.join().unwrap();
    });
}
