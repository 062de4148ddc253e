//! No lost wake-up: in each model a sleeper that is not woken leaves a deadlock.

use std::task::{Context, Waker};
use std::time::Duration;

use super::check;
use super::rig::{Rig, VISIBILITY};
use crate::api::Durability;
use crate::api::{Message, QueueSpec};
use crate::call::driver::{self, WaitLimit};
use crate::call::{Done, FirstNow};
use crate::error::ErrorKind;
use crate::queue::calls;

#[test]
fn enqueue_wakes_a_receiver() {
    for (preemptions, durability) in [(3, Durability::Process), (2, Durability::Disk)] {
        check(preemptions, move || {
            let rig = Rig::with(QueueSpec::new("q"), durability, 1024);
            let receiver = rig.spawn(Rig::await_one);
            rig.put("a");
            receiver.join().unwrap().unwrap();
        });
    }
}

#[test]
fn two_enqueues_wake_two_receivers() {
    check(1, || {
        let rig = Rig::new();
        let receivers = [(); 2].map(|()| rig.spawn(Rig::await_one));
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        for receiver in receivers {
            receiver.join().unwrap().unwrap();
        }
    });
}

#[test]
fn release_wakes_a_receiver() {
    check(2, || {
        let rig = Rig::new();
        rig.put("a");
        let receipt = rig.get().unwrap().receipt();
        let receiver = rig.spawn(Rig::await_one);
        assert!(rig.run(|| calls::release(&rig.queue, receipt, 0)));
        assert_eq!(receiver.join().unwrap().unwrap().attempt(), 1);
    });
}

#[test]
fn shortened_lease_wakes_a_receiver_when_it_lapses() {
    check(2, || {
        let rig = Rig::new();
        rig.put("a");
        let receipt = rig.get().unwrap().receipt();
        let receiver = rig.spawn(|rig| {
            rig.await_one().unwrap();
            rig.stop_alarms();
        });
        assert!(rig.extend(receipt, VISIBILITY / 2));
        rig.clock.advance(VISIBILITY / 2);
        rig.serve_alarms();
        receiver.join().unwrap();
    });
}

#[test]
fn ack_wakes_a_producer_at_the_cap() {
    check(3, || {
        let rig = Rig::with(QueueSpec::new("q").max_messages(1), Durability::Process, 1024);
        rig.put("a");
        let receipt = rig.get().unwrap().receipt();
        let producer = rig.spawn(|rig| rig.put_within(Message::new("b"), Duration::MAX));
        assert!(rig.ack(receipt));
        producer.join().unwrap().unwrap();
    });
}

#[test]
fn woken_producer_who_gives_up_hands_the_room_on() {
    check(3, || {
        let rig = Rig::with(QueueSpec::new("q").max_messages(1), Durability::Process, 1024);
        rig.put("a");
        let receipt = rig.get().unwrap().receipt();
        let (messages, first_now) = ([Message::new("b")], FirstNow::default());
        let step = || calls::enqueue(&rig.queue, &messages, &first_now, drop).map(Done::from);
        let limit = WaitLimit::on(&*rig.queue, Duration::MAX);
        let mut first = Box::pin(driver::run_async(&rig, limit, step));
        assert!(first.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = rig.spawn(|rig| rig.put_within(Message::new("c"), Duration::MAX));
        assert!(rig.ack(receipt));
        drop(first);
        second.join().unwrap().unwrap();
    });
}

#[test]
fn sync_that_finds_the_table_locked_wakes_a_receiver() {
    check(2, || {
        let rig = Rig::with(QueueSpec::new("q"), Durability::Disk, 1024);
        let receiver = rig.spawn(Rig::await_one);
        let holder = rig.spawn(Rig::stats);
        rig.put_within(Message::new("a").group("g"), Duration::ZERO).unwrap();
        holder.join().unwrap();
        receiver.join().unwrap().unwrap();
    });
}

#[test]
fn release_wakes_a_producer_who_may_discard_the_message() {
    check(2, || {
        let spec = QueueSpec::new("q").max_messages(1).discard_oldest_when_full(true);
        let rig = Rig::with(spec, Durability::Process, 1024);
        rig.put("a");
        let receipt = rig.get().unwrap().receipt();
        let producer = rig.spawn(|rig| rig.put_within(Message::new("b"), Duration::MAX));
        assert!(rig.run(|| calls::release(&rig.queue, receipt, 0)));
        producer.join().unwrap().unwrap();
    });
}

#[test]
fn resume_wakes_a_receiver() {
    check(3, || {
        let rig = Rig::new();
        rig.run(|| calls::set_paused(&rig.queue, true).map(Done::from));
        rig.put("a");
        let receiver = rig.spawn(Rig::await_one);
        rig.run(|| calls::set_paused(&rig.queue, false).map(Done::from));
        receiver.join().unwrap().unwrap();
    });
}

#[test]
fn close_wakes_a_receiver() {
    check(3, || {
        let rig = Rig::new();
        let receiver = rig.spawn(Rig::await_one);
        rig.log.refuse_calls();
        rig.queue.wake_all();
        assert_eq!(receiver.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
    });
}
