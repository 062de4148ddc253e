//! Ack and extend against a lapse.

use std::time::Duration;

use super::check;
use super::rig::{Rig, VISIBILITY};
use crate::api::{Lease, Message, QueueSpec};

fn lapsed_lease() -> (Rig, Lease) {
    let rig = Rig::new();
    rig.put("a");
    let lease = rig.get().unwrap();
    rig.clock.advance(VISIBILITY);
    (rig, lease)
}

#[test]
fn late_ack_and_redelivery_exclude_each_other() {
    check(3, || {
        let (rig, lease) = lapsed_lease();
        let acker = rig.spawn(move |rig| rig.ack(lease.receipt()));
        let again = rig.get();
        assert_eq!(acker.join().unwrap(), again.is_none());
        assert!(again.as_ref().is_none_or(|lease| lease.attempt() == 2));
        assert_eq!((rig.stats().ready, rig.stats().leased), (0, again.is_some().into()));
    });
}

#[test]
fn late_extension_and_redelivery_exclude_each_other() {
    check(3, || {
        let (rig, lease) = lapsed_lease();
        let extender = rig.spawn(move |rig| rig.extend(lease.receipt(), VISIBILITY));
        let again = rig.get();
        assert_eq!(extender.join().unwrap(), again.is_none());

        assert!(rig.get().is_none());
        rig.clock.advance(VISIBILITY);
        assert_eq!(rig.get().unwrap().attempt(), 2 + u32::from(again.is_some()));
    });
}

#[test]
fn lapsed_message_goes_to_exactly_one_of_two_receivers() {
    check(2, || {
        let (rig, _) = lapsed_lease();
        let other = rig.spawn(Rig::get);
        assert_ne!(rig.get().is_some(), other.join().unwrap().is_some());
    });
}

/// A slice is one timer here.
#[test]
fn receiver_between_two_slices_overtakes_no_lapsed_message() {
    check(2, || {
        let rig = Rig::new();
        for (payload, priority) in [("a", 0), ("b", 1)] {
            rig.put_within(Message::new(payload).priority(priority), Duration::ZERO).unwrap();
            rig.get().unwrap();
        }
        rig.clock.advance(VISIBILITY);
        let other = rig.spawn(Rig::stats);
        assert_eq!(rig.get().unwrap().payload(), "b");
        other.join().unwrap();
    });
}

#[test]
fn of_two_acks_one_holds_and_an_extension_stops_neither() {
    check(2, || {
        let rig = Rig::new();
        rig.put("a");
        let receipt = rig.get().unwrap().receipt();
        let extender = rig.spawn(move |rig| rig.extend(receipt, VISIBILITY));
        let acker = rig.spawn(move |rig| rig.ack(receipt));
        assert_ne!(rig.ack(receipt), acker.join().unwrap());
        extender.join().unwrap();
    });
}

#[test]
fn tightening_the_bounds_never_hides_a_new_deadline() {
    check(3, || {
        let rig = Rig::new();
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        assert!(rig.ack(rig.get().unwrap().receipt()));
        let receipt = rig.get().unwrap().receipt();
        assert!(rig.extend(receipt, 10 * VISIBILITY));
        // The bounds still hold the first deadlines, so the next receive tightens them.
        rig.clock.advance(VISIBILITY);
        let extender = rig.spawn(move |rig| rig.extend(receipt, Duration::from_secs(1)));
        assert!(rig.get().is_none());
        assert!(extender.join().unwrap());

        rig.clock.advance(Duration::from_secs(1));
        assert_eq!(rig.get_all(), ["b"]);
    });
}
