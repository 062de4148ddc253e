//! Lock-free calls against compaction, which asks what is alive and moves records under them.

use std::sync::Arc;

use super::check;
use super::rig::{Rig, text};
use crate::api::{Durability, QueueSpec};
use crate::log::{ColdWriter, Position, Record, SpaceClass};
use crate::queue::{QueueState, record};
use crate::reclaim::{Family, Inventory, Need, Page, Pass, Reclaimer, Subject, Subjects, Urgency};
use crate::shim::pin;

pub(super) struct OneQueue(pub(super) Arc<QueueState>);

impl Subjects for OneQueue {
    fn need(record: &Record<'_>) -> Need {
        record::need(record)
    }

    fn version(record: &Record<'_>) -> u64 {
        record::version(record)
    }

    fn copy(record: &Record<'_>, key: u64, cold: &mut ColdWriter<'_>) -> Position {
        record::copy(record, key, cold).unwrap_or_else(|| cold.add(record))
    }

    fn numbered(&self, _: u32) -> Option<Arc<dyn Subject>> {
        Some(self.0.clone())
    }
}

/// Whether the queue says that it needs the record of message `seq`.
fn is_alive(rig: &Rig, seq: u64) -> bool {
    let mut pages = [Page::of(seq)];
    assert!(rig.queue.retain(Family::Numbered, &mut pages).is_ok());
    pages[0].bits != 0
}

/// How many records of `kind` have been published from `from` on.
fn published(rig: &Rig, mut from: Position, kind: u8) -> usize {
    let (end, guard, mut count) = (rig.log.published().unwrap(), pin(), 0);
    while from < end {
        let record = rig.log.read_unverified(from, &guard).unwrap();
        (from, count) = (record.after(), count + usize::from(record.kind() == kind));
    }
    count
}

/// If it were, the keep list would bring the message back once the ack's segment has gone (K2).
#[test]
fn message_is_never_alive_once_its_ack_has_been_published() {
    const REMOVED: u8 = 17;
    check(3, || {
        let rig = Rig::new();
        let start = rig.log.segments.tail(&pin());
        rig.put("a");
        let receipt = rig.get().unwrap().receipt();
        let acker = rig.spawn(move |rig| assert!(rig.ack(receipt)));
        assert!(published(&rig, start, REMOVED) == 0 || !is_alive(&rig, 0));
        acker.join().unwrap();
    });
}

/// Its record is published before its slot, or even its block, is there.
#[test]
fn message_is_alive_and_not_movable_while_its_enqueue_is_unfinished() {
    check(3, || {
        let rig = Rig::new();
        let start = rig.log.segments.tail(&pin());
        let producer = rig.spawn(|rig| rig.put("a"));
        if published(&rig, start, record::MESSAGE) == 1 {
            assert!(is_alive(&rig, 0));
            assert!(!rig.queue.can_move(&[Page::of(0)]) || rig.get().is_some());
        }
        producer.join().unwrap();
    });
}

#[test]
fn receiver_gets_a_message_whose_segment_is_emptied_and_deleted_meanwhile() {
    check(2, || {
        let rig = Rig::with(QueueSpec::new("q"), Durability::Process, 256);
        let first = rig.log.segments.active_number();
        rig.put("a");
        // Garbage, so that emptying the segment pays.
        drop(rig.log.allocate(SpaceClass::Grow, 96, &pin()).unwrap());
        rig.log.segments.get(first, &pin()).unwrap().seal();
        let subjects = Arc::new(OneQueue(rig.queue.clone()));
        let reclaimer = Reclaimer::new(rig.log.clone(), subjects, Some(Inventory::default()));
        let receiver = rig.spawn(|rig| text(&rig.get().unwrap()));
        reclaimer.reclaim(Pass::whole(Urgency::Desperate), &mut || {}).unwrap();
        assert_eq!(receiver.join().unwrap(), "a");
        assert!(rig.log.head() > first);
    });
}
