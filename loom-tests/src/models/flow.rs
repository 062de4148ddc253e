//! Limits and sets of queues. A sleeper that is not woken leaves a deadlock.

use std::sync::Arc;
use std::time::Duration;

use loom::thread::JoinHandle;

use super::check;
use super::rig::{Rig, VISIBILITY, text};
use crate::api::{Durability, Lease, Message, QueueSpec, Receive};
use crate::call::Done;
use crate::call::driver::{self, WaitLimit};
use crate::queue::set::{self, Board, Rotation};

fn limited() -> QueueSpec {
    QueueSpec::new("q").max_leased_per_tenant(1)
}

fn board(rig: &Rig) -> Arc<Board> {
    Arc::new(Board::new(std::slice::from_ref(&rig.queue), Rotation::new([1].into_iter())))
}

fn await_any(rig: &Rig, board: &Arc<Board>) -> Lease {
    let (request, find) = (Receive::up_to(1), |_| Ok(rig.queue.clone()));
    let step = || {
        set::receive(board, request.parts(), &rig.log.time, |member| member, find).map(Done::now)
    };
    driver::run(rig, WaitLimit::on(&**board, Duration::MAX), step).unwrap().unwrap().remove(0).1
}

fn spawn_receiver(rig: &Rig, board: &Arc<Board>) -> JoinHandle<Lease> {
    let board = board.clone();
    rig.spawn(move |rig| await_any(rig, &board))
}

#[test]
fn two_receivers_never_pass_a_limit() {
    check(2, || {
        let rig = Rig::with(limited(), Durability::Process, 1024);
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        let other = rig.spawn(Rig::get);
        assert_eq!(rig.get().iter().chain(&other.join().unwrap()).count(), 1);
    });
}

#[test]
fn ack_wakes_a_receiver_at_the_limit() {
    let unnamed: fn(&'static str) -> Message<'static> = Message::new;
    for (message, is_limited_later) in
        [(unnamed, false), (unnamed, true), (|text| Message::new(text).tenant("t"), false)]
    {
        check(2, move || {
            let rig = Rig::with(
                if is_limited_later { QueueSpec::new("q") } else { limited() },
                Durability::Process,
                1024,
            );
            ["a", "b"]
                .into_iter()
                .for_each(|text| rig.put_within(message(text), Duration::ZERO).unwrap());
            let receipt = rig.get().unwrap().receipt();
            rig.redeclare(limited());
            let receiver = rig.spawn(Rig::await_one);
            assert!(rig.ack(receipt));
            assert_eq!(text(&receiver.join().unwrap().unwrap()), "b");
        });
    }
}

#[test]
fn lifting_a_limit_wakes_a_receiver() {
    check(2, || {
        let rig = Rig::with(limited(), Durability::Process, 1024);
        for text in ["a", "b"] {
            rig.put_within(Message::new(text).tenant("t"), Duration::ZERO).unwrap();
        }
        rig.get().unwrap();
        let receiver = rig.spawn(Rig::await_one);
        rig.redeclare(QueueSpec::new("q"));
        receiver.join().unwrap().unwrap();
    });
}

#[test]
fn enqueue_wakes_the_receiver_of_a_set() {
    for has_tenant in [false, true] {
        check(2, move || {
            let rig = Rig::new();
            let receiver = spawn_receiver(&rig, &board(&rig));
            let message =
                if has_tenant { Message::new("a").tenant("t") } else { Message::new("a") };
            rig.put_within(message, Duration::ZERO).unwrap();
            receiver.join().unwrap();
        });
    }
}

#[test]
fn two_enqueues_wake_two_receivers_of_a_set() {
    check(1, || {
        let rig = Rig::new();
        let board = board(&rig);
        let receivers = [(); 2].map(|()| spawn_receiver(&rig, &board));
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        receivers.into_iter().for_each(|receiver| drop(receiver.join().unwrap()));
    });
}

#[test]
fn shortened_lease_wakes_the_receiver_of_a_set_when_it_lapses() {
    check(1, || {
        let rig = Rig::new();
        rig.put("a");
        let (receipt, board) = (rig.get().unwrap().receipt(), board(&rig));
        let receiver = rig.spawn(move |rig| {
            await_any(rig, &board);
            rig.stop_alarms();
        });
        assert!(rig.extend(receipt, VISIBILITY / 2));
        rig.clock.advance(VISIBILITY / 2);
        rig.serve_alarms();
        receiver.join().unwrap();
    });
}
