//! Reuse: of unlinked memory, of ring blocks, and of segments that were never read. These models track pins.

use std::sync::Arc;

use loom::cell::UnsafeCell;

use super::reclaim::OneQueue;
use super::rig::{Rig, text};
use super::{check, spawn};
use crate::api::{Durability, Message, QueueSpec};
use crate::log::{Position, SpaceClass};
use crate::pinning::track_pins;
use crate::reclaim::{Inventory, Pass, Reach, Reclaimer, Urgency};
use crate::shim::{collect, pin};
use crate::sync::rcu_list::RcuList;
use crate::sync::shelf::Shelf;

/// Loom reports a write to it, as its drop is, that no read is ordered before.
struct Watched(UnsafeCell<u8>);

// SAFETY: loom checks every access.
#[allow(unsafe_code)]
unsafe impl Sync for Watched {}

impl Watched {
    fn new() -> Self {
        Self(UnsafeCell::new(0))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.0.with_mut(|_| ());
    }
}

fn read_while_removed(recycles: bool, after: fn(&RcuList<Watched>)) {
    check(3, move || {
        track_pins();
        let list = Arc::new(RcuList::new([Watched::new()]));
        if recycles {
            list.recycle();
        }
        let shared = list.clone();
        let reader = spawn(move || shared.load(&pin()).iter().for_each(|item| item.0.with(|_| ())));
        list.remove_with(&pin(), |_| Some(0));
        after(&list);
        reader.join().unwrap();
    });
}

#[test]
fn garbage_is_dropped_only_after_its_readers() {
    read_while_removed(false, |_| _ = collect(usize::MAX));
}

#[test]
fn spare_is_handed_out_only_after_its_readers() {
    read_while_removed(true, |list| drop(list.take_spare()));
}

#[test]
fn shelf_hands_a_value_to_one_taker_and_loses_none() {
    check(3, || {
        track_pins();
        let (shelf, values) = (Arc::new(Shelf::new()), [Arc::new(()), Arc::new(())]);
        shelf.put(values[0].clone());
        let (shared, second) = (shelf.clone(), values[1].clone());
        let other = spawn(move || (shared.take(), shared.put(second)).0);
        let taken = [shelf.take(), other.join().unwrap(), shelf.take()];
        let firsts = taken.iter().flatten().filter(|it| Arc::ptr_eq(it, &values[0]));
        assert_eq!(firsts.count(), 1);
        drop(taken);
        collect(usize::MAX);
        assert!(values.iter().all(|value| Arc::strong_count(value) == 1));
    });
}

/// A block has two slots here. The receiver may be looking at the first block when the producer wants it again.
#[test]
fn receiver_never_finds_a_stale_slot_in_a_reused_block() {
    check(2, || {
        track_pins();
        let rig = Rig::new();
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        let [a, b] = [(); 2].map(|()| rig.get().unwrap().receipt());
        assert!(rig.ack(a));
        let receiver = rig.spawn(move |rig| rig.get().map(|lease| text(&lease)));
        assert!(rig.ack(b));
        rig.put("c");
        let got: Vec<_> = receiver.join().unwrap().into_iter().chain(rig.get_all()).collect();
        assert_eq!(got, ["c"]);
        let stats = rig.stats();
        assert_eq!((stats.leased, stats.enqueued, stats.delivered, stats.acked), (1, 3, 3, 2));
    });
}

/// The stale ack may have found the first slot of the block, which "c" has once that is reused.
#[test]
fn stale_ack_never_takes_a_message_of_a_reused_block() {
    check(2, || {
        track_pins();
        let rig = Rig::new();
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        let [a, b] = [(); 2].map(|()| rig.get().unwrap().receipt());
        assert!(rig.ack(a));
        let stale = rig.spawn(move |rig| assert!(!rig.ack(a)));
        assert!(rig.ack(b));
        rig.put("c");
        let c = rig.get().unwrap().receipt();
        stale.join().unwrap();
        ["d", "e"].into_iter().for_each(|payload| rig.put(payload));
        assert!(rig.ack(c));
        assert_eq!(rig.get_all(), ["d", "e"]);
    });
}

/// The first message opens the lanes, so the second is counted in one.
#[test]
fn new_cap_counts_what_entered_and_left_through_lanes() {
    check(2, || {
        track_pins();
        let rig = Rig::new();
        ["a", "b"].into_iter().for_each(|payload| rig.put(payload));
        let receipt = rig.get().unwrap().receipt();
        let acker = rig.spawn(move |rig| assert!(rig.ack(receipt)));
        rig.redeclare(QueueSpec::new("q").max_messages(2));
        let put = || rig.put_within(Message::new("c"), Default::default()).is_ok();
        let is_early = put();
        acker.join().unwrap();
        assert_eq!([put(), put()], [!is_early, false]);
    });
}

/// Its writer may still hold an extent there, or have a side chunk to install, when the segment is left.
#[test]
fn segment_counts_as_published_unread_only_once_every_record_is_there() {
    check(2, || {
        track_pins();
        let rig = Rig::with(QueueSpec::new("q"), Durability::Process, 256);
        let first = rig.log.segments.active_number();
        rig.put("a");
        let receiver = rig.spawn(|rig| rig.get().is_some());
        roll(&rig);
        if rig.log.prefix.published_unread(&rig.log.segments).segment() > first {
            assert!(rig.log.segments.walk(Position::start_of(first), &pin()).all(|it| it.is_ok()));
        }
        assert!(receiver.join().unwrap());
    });
}

#[test]
fn segment_is_not_freed_unread_while_an_enqueue_lands_in_it() {
    check(2, || {
        track_pins();
        let rig = Rig::with(QueueSpec::new("q"), Durability::Process, 256);
        let subjects = Arc::new(OneQueue(rig.queue.clone()));
        let reclaimer = Reclaimer::new(rig.log.clone(), subjects, Some(Inventory::default()));
        drop(rig.log.allocate(SpaceClass::Grow, 32, &pin()).unwrap());
        let producer = rig.spawn(|rig| rig.put("a"));
        roll(&rig);
        let pass = Pass { urgency: Urgency::Routine, reach: Reach::Ended, is_resting: false };
        reclaimer.reclaim(pass, &mut || {}).unwrap();
        producer.join().unwrap();
        assert_eq!(rig.get_all(), ["a"]);
    });
}

/// Has the log move on from the segment that is active now.
fn roll(rig: &Rig) {
    let first = rig.log.segments.active_number();
    rig.log.allocator().prepare().unwrap();
    rig.log.segments.get(first, &pin()).unwrap().seal();
    drop(rig.log.allocate(SpaceClass::Free, 16, &pin()).unwrap());
}
