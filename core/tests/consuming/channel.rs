//! Reserving and starting: room, order, the timeout and shutdown.

use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use leaseq::admission::{Admitted, Batch, Channel, FailurePolicy, Outcome, TryStartError};
use leaseq::{Error, ErrorKind};

use crate::rig::{AGES, eventually};

fn channel(pending: usize, in_flight: usize) -> Channel<u8> {
    Channel::options(pending, in_flight).open(|_, _| Ok(())).unwrap()
}

fn counts(channel: &Channel<u8>) -> (usize, usize) {
    (channel.stats().pending, channel.stats().in_flight)
}

fn admit(channel: &Channel<u8>, count: usize) -> Admitted<'_, u8> {
    channel.reserve(count).unwrap().start(vec![0; count]).unwrap()
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, text: &str) {
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[test]
fn start_frees_the_whole_reservation_and_takes_only_its_batch() {
    let channel = channel(10, 10);
    let reservation = channel.reserve(8).unwrap();
    assert_eq!((reservation.size(), counts(&channel)), (8, (8, 0)));
    let admitted = reservation.start(vec![1, 2, 3]).unwrap();
    assert_eq!(counts(&channel), (0, 3));
    assert!(admitted.dispatch().wait().is_complete());
    assert_eq!(counts(&channel), (0, 0));
    let empty = channel.reserve(1).unwrap().start(vec![]).unwrap();
    assert!(block_on(empty.dispatch().wait_async()).items().is_empty());
}

#[test]
fn settings_of_zero_are_refused() {
    let options = Channel::<u8>::options;
    for (options, kind, text) in [
        (options(0, 1), ErrorKind::Invalid, "a pending capacity of 0"),
        (options(1, 0), ErrorKind::Invalid, "an in-flight capacity of 0"),
        (options(1, 1).concurrency(0), ErrorKind::Invalid, "a concurrency of 0"),
        (options(1, 1).policy(FailurePolicy::max_attempts(0)), ErrorKind::Invalid, "attempts of 0"),
        (options(usize::MAX, 1), ErrorKind::TooLarge, "past the limit"),
    ] {
        assert_error(&options.open(|_, _| Ok(())).unwrap_err(), kind, text);
    }
}

#[test]
fn reservation_that_could_never_fit_is_rejected_at_once() {
    for channel in [channel(4, 9), channel(9, 4)] {
        assert_error(&channel.reserve(5).unwrap_err(), ErrorKind::TooLarge, "5 messages can never");
        assert_error(&channel.reserve(0).unwrap_err(), ErrorKind::Invalid, "of 0 messages");
        assert_eq!(counts(&channel), (0, 0));
    }
}

#[test]
fn oversized_batch_comes_back_and_frees_its_reservation() {
    let channel = channel(4, 4);
    let rejected = channel.reserve(2).unwrap().start(vec![1, 2, 3]).unwrap_err();
    assert_error(
        &rejected.error,
        ErrorKind::TooLarge,
        "3 messages is larger than its reservation of 2",
    );
    assert_eq!((&rejected.batch[..], counts(&channel)), (&[1, 2, 3][..], (0, 0)));
}

#[test]
fn failed_start_refuses_foreign_outcomes_and_unseen_successes() {
    let channel = channel(4, 4);
    let (batch, twin) = (Batch::from(vec![1]), Batch::from(vec![1]));
    let (foreign, success) = (twin.all(Outcome::NotAttempted), batch.all(Outcome::Succeeded));
    let start = |batch, outcomes| {
        channel.reserve(2).unwrap().start_failed(batch, &"bad".into(), Some(outcomes)).unwrap_err()
    };
    let rejected = start(batch, &foreign);
    assert_error(&rejected.error, ErrorKind::Invalid, "for another batch");
    let rejected = start(rejected.batch, &success);
    assert_error(&rejected.error, ErrorKind::Invalid, "no handler has seen it");
    assert_eq!((&rejected.batch[..], counts(&channel)), (&[1][..], (0, 0)));
    let error = twin.all(Outcome::NotAttempted).set(1, Ok(())).unwrap_err();
    assert_error(&error, ErrorKind::Invalid, "no item 1");
}

#[test]
fn tries_without_room_give_reservation_and_batch_back() {
    let channel = channel(2, 2);
    let running = admit(&channel, 2);
    let (batch, cause) = (Batch::from(vec![7]), "bad".into());
    let outcomes = batch.all(Outcome::NotAttempted);
    let Err(TryStartError::NoRoom(reservation, batch)) =
        channel.reserve(2).unwrap().try_start(batch)
    else {
        panic!("it had no room");
    };
    let Err(TryStartError::NoRoom(reservation, batch)) =
        reservation.try_start_failed(batch, &cause, Some(&outcomes))
    else {
        panic!("it had no room");
    };
    assert!(counts(&channel) == (2, 2) && channel.try_reserve(1).unwrap().is_none());
    running.settle();
    let admitted = reservation.try_start_failed(batch, &cause, Some(&outcomes)).unwrap();
    assert_eq!((&admitted.batch()[..], counts(&channel)), (&[7][..], (0, 1)));
}

#[test]
fn starts_are_served_in_order_even_if_a_later_one_fits() {
    let channel = channel(9, 3);
    let running = admit(&channel, 2);
    let mut large = Box::pin(channel.reserve(3).unwrap().start_async(vec![0; 3]));
    let mut small = Box::pin(channel.reserve(1).unwrap().start_async(vec![0]));
    assert!(block_on(poll_once(&mut large)).is_none() && block_on(poll_once(&mut small)).is_none());
    assert!(channel.reserve(1).unwrap().try_start(vec![0]).is_err());
    drop(running);
    assert!(block_on(poll_once(&mut small)).is_none());
    drop(block_on(large).unwrap());
    assert_eq!(block_on(small).unwrap().batch().len(), 1);
}

#[test]
fn timeout_frees_the_reservation_and_gives_the_batch_back() {
    let options = Channel::options(1, 1).timeout(Duration::from_millis(10));
    let channel = options.open(|_, _| Ok(())).unwrap();
    let _running = admit(&channel, 1);
    let reservation = channel.reserve(1).unwrap();
    assert_error(&channel.reserve(1).unwrap_err(), ErrorKind::Full, "no pending room within 10ms");
    assert_error(&block_on(channel.reserve_async(1)).unwrap_err(), ErrorKind::Full, "timed out");
    let rejected = reservation.start(vec![7]).unwrap_err();
    assert_error(&rejected.error, ErrorKind::Full, "no in-flight room");
    assert_eq!((&rejected.batch[..], counts(&channel)), (&[7][..], (0, 1)));
}

#[test]
fn one_timer_runs_across_both_waits_and_stands_still_between_them() {
    const TIMEOUT: Duration = Duration::from_millis(500);
    let channel = Channel::options(1, 1).timeout(TIMEOUT).open(|_, _| Ok(())).unwrap();
    let _running = admit(&channel, 1);

    let reading = channel.reserve(1).unwrap();
    let mut reserve = Box::pin(channel.reserve_async(1));
    assert!(block_on(poll_once(&mut reserve)).is_none());
    thread::sleep(TIMEOUT);
    let mut unspent = Box::pin(reading.start_async(vec![0]));
    assert!(block_on(poll_once(&mut unspent)).is_none(), "the read was counted");
    drop(unspent);

    let spent = block_on(reserve).unwrap().start_async(vec![0]);
    assert!(block_on(poll_once(spent)).is_some_and(|start| start.is_err()), "the timer began anew");
}

#[test]
fn shutdown_wakes_waiters_and_rejects_newcomers() {
    let channel = channel(2, 1);
    let (running, early) = (admit(&channel, 1), channel.reserve(1).unwrap());
    let reservation = channel.reserve(1).unwrap();
    thread::scope(|scope| {
        let starter = scope.spawn(|| reservation.start(vec![7]).unwrap_err());
        let reserver = scope.spawn(|| channel.reserve(1).unwrap_err());
        eventually(|| channel.stats().waiting == 2);
        channel.shutdown();
        assert_error(&reserver.join().unwrap(), ErrorKind::Closed, "shut down");
        assert_eq!(starter.join().unwrap().batch[..], [7]);
    });
    assert!(matches!(early.try_start(vec![1]), Err(TryStartError::Rejected(_))));
    assert!(channel.try_reserve(1).is_err() && !channel.wait_idle(Duration::ZERO));
    let delivery = running.dispatch();
    assert!(block_on(channel.wait_idle_async(AGES)) && delivery.wait().is_complete());
}
